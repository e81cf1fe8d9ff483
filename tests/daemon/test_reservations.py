"""Reserve, Resize, Release and Join, on simulated cards."""

import concurrent.futures
import os
import subprocess

import pytest

from harness import GIB, MIB, other_user, pocl, wait_until
from harness.reserving import (
    FIRST, SECOND, available, capacity, end_process, grants, plain_cards, reservations, reserve,
)

DAY_MS = 24 * 3600 * 1000


@pytest.fixture
def daemon(gpumemd):
    return gpumemd(drivers=[plain_cards(8, 4)])


def test_the_whole_heap_can_be_reserved_and_no_byte_more(daemon):
    reserve(daemon, 8 * GIB, name="all", devices=[FIRST])
    assert capacity(daemon) == {
        "device": FIRST, "heap_size": 8 * GIB, "reserved": 8 * GIB, "other_use": None,
        "available": 0, "machine_available": 0, "source": "ledger", "age_ms": None,
    }
    refusal = daemon.error("Reserve", size=1, devices=[FIRST])
    assert refusal.name == "NotEnoughMemory"
    assert (refusal.parameters["requested"], refusal.parameters["available"]) == (1, 0)
    daemon.call("Release", name="all")
    assert available(daemon) == 8 * GIB


def test_the_emptiest_card_is_chosen(daemon):
    chosen = [grants(reserve(daemon, 3 * GIB)) for _ in range(3)]
    assert chosen == [{FIRST: 3 * GIB}, {FIRST: 3 * GIB}, {SECOND: 3 * GIB}]


def test_the_choice_keeps_to_the_devices_offered(daemon):
    assert grants(reserve(daemon, GIB, among=[SECOND, "gone"])) == {SECOND: GIB}
    assert daemon.error("Reserve", size=GIB, among=[]).name == "NotEnoughMemory"


def test_a_cpu_is_chosen_only_where_there_is_no_gpu(gpumemd):
    both = gpumemd(drivers=[plain_cards(1), pocl(gib=4)])
    assert both.error("Reserve", size=2 * GIB).name == "NotEnoughMemory"
    assert grants(reserve(both, 2 * GIB, devices=["pocl-cpu"])) == {"pocl-cpu": 2 * GIB}
    assert grants(reserve(gpumemd(drivers=[pocl(gib=4)]), GIB)) == {"pocl-cpu": GIB}


def test_devices_in_host_memory_share_what_the_host_has(gpumemd):
    daemon = gpumemd(drivers=[pocl(gib=4)], env={"POCL_DEVICES": "pthread basic"}, start=False)
    daemon.host.set_memory(16 * GIB, available=5 * GIB)
    daemon.start()
    one, other = (device["id"] for device in daemon.devices())
    assert daemon.error("Reserve", size=3 * GIB, devices=[one, other]).name == "NotEnoughMemory"
    reserve(daemon, 3 * GIB, devices=[one])
    assert (available(daemon, one), available(daemon, other)) == (GIB, 2 * GIB)


def test_several_devices_are_all_or_nothing(daemon):
    reserve(daemon, 2 * GIB, devices=[SECOND])
    assert daemon.error("Reserve", size=3 * GIB, devices=[FIRST, SECOND]).name == "NotEnoughMemory"
    assert available(daemon) == 8 * GIB
    both = reserve(daemon, GIB, devices=[FIRST, SECOND], take_all=True)
    assert grants(both) == {FIRST: 8 * GIB, SECOND: 2 * GIB}


def test_racing_clients_never_overbook(daemon):
    def grab(client):
        client.send_bytes(b'{"method":"io.gpumem.Reserve","parameters":{"size":%d}}\0' % size * 4)
        return sum("error" not in client.receive() for _ in range(4))

    size = 100 * MIB
    clients = [daemon.connect() for _ in range(64)]
    with concurrent.futures.ThreadPoolExecutor(64) as pool:
        granted = sum(pool.map(grab, clients))
    assert granted == 8 * GIB // size + 4 * GIB // size == len(reservations(daemon))
    assert available(daemon) == 8 * GIB % size


def test_an_unnamed_one_outlives_its_connection_but_not_its_process(daemon):
    client = daemon.connect(own_process=True)
    assert reserve(client, GIB)["pids"] == [client.process.pid]
    client.close()
    assert available(daemon) == 7 * GIB
    end_process(client)
    assert available(daemon) == 8 * GIB


def test_it_lasts_while_any_process_that_joined_it_lives(daemon):
    maker, member = daemon.connect(own_process=True), daemon.connect(own_process=True)
    member.call("Join", id=reserve(maker, GIB)["id"])
    end_process(maker)
    assert [each["pids"] for each in reservations(daemon)] == [[member.process.pid]]
    end_process(member)
    assert reservations(daemon) == []


def test_a_connection_whose_process_has_died_holds_nothing(daemon):
    client = daemon.connect(own_process=True)
    end_process(client)
    assert client.error("Reserve", size=GIB).name == "Conflict"
    assert available(daemon) == 8 * GIB


def test_a_process_in_a_pid_namespace_is_watched(daemon):
    if os.geteuid() != 0 or subprocess.run(["unshare", "--pid", "--fork", "true"]).returncode:
        pytest.skip("needs the right to make a pid namespace")
    job = daemon.spawn(["unshare", "--pid", "--fork", "socat", "-", f"UNIX:{daemon.socket_path}"])
    print('{"method":"io.gpumem.Reserve","parameters":{"size":1}}', file=job.stdin, flush=True)
    assert '"reservation"' in job.stdout.readline()
    assert reservations(daemon)[0]["pids"] != [1]
    job.communicate()
    assert reservations(daemon) == []


def test_a_named_one_outlives_its_process_and_is_not_made_twice(daemon):
    client = daemon.connect(own_process=True)
    name = "caf\u00e9 / run"
    first = reserve(client, GIB, name=name)
    end_process(client)
    assert reserve(daemon, GIB, name=name)["id"] == first["id"]
    assert daemon.error("Reserve", size=2 * GIB, name=name).name == "Conflict"
    assert daemon.error("Reserve", size=GIB, name=name, devices=[SECOND]).name == "Conflict"
    assert available(daemon) == 7 * GIB


def test_a_retry_with_the_same_token_is_granted_once(daemon):
    assert reserve(daemon, GIB, token="t")["id"] == reserve(daemon, GIB, token="t")["id"]
    assert available(daemon) == 7 * GIB


def test_each_ends_with_its_own_time_to_live(daemon):
    reserve(daemon, GIB, name="long", ttl_ms=DAY_MS)
    reserve(daemon, GIB, name="short", ttl_ms=50)
    assert reserve(daemon, GIB, name="endless")["expires_in_ms"] is None
    wait_until(lambda: [each["name"] for each in reservations(daemon)] == ["long", "endless"])


def test_a_user_gets_a_day_at_most(daemon):
    user = daemon.connect(user=other_user())
    assert reserve(user, GIB, name="mine")["expires_in_ms"] == DAY_MS
    refusal = user.error("Reserve", size=GIB, name="longer", ttl_ms=DAY_MS + 1)
    assert (refusal.name, refusal.parameters["limit"]) == ("LimitExceeded", "max_ttl")


def test_a_hook_can_join_its_ancestor(daemon):
    job = reserve(daemon, GIB, name="job")["id"]
    hook = daemon.connect(own_process=True)
    assert hook.call("Join", id=job, pid=os.getpid())["reservation"]["pids"] == [os.getpid()]
    end_process(hook)
    assert reserve(daemon, MIB, name="part")["parent"] == job


def test_nobody_can_join_a_stranger_or_another_users_ancestor(daemon):
    hook, sibling = (daemon.connect(user=other_user(2001)) for _ in range(2))
    job = reserve(hook, GIB, name="job")["id"]
    for pid in (sibling.process.pid, os.getpid(), 1, 0, 2**40):
        assert hook.error("Join", id=job, pid=pid).name == "PermissionDenied"
    assert reservations(daemon)[0]["pids"] == []


def test_only_the_owner_or_an_admin_may_touch_one(daemon):
    owner, stranger = (daemon.connect(user=other_user(uid)) for uid in (2001, 2002))
    made = reserve(daemon, GIB, name="job", uid=2001)
    assert made["uid"] == 2001
    for method, parameters in [
        ("Release", {"id": made["id"]}), ("Release", {"name": "job", "uid": 2001}),
        ("Resize", {"id": made["id"], "size": 1}), ("Join", {"id": made["id"]}),
        ("Resize", {"name": "job", "uid": 2001, "size": 1}),
        ("Reserve", {"size": 1, "parent": made["id"]}), ("Reserve", {"size": 1, "uid": 2001}),
    ]:
        assert stranger.error(method, **parameters).name == "PermissionDenied"
    assert reserve(stranger, 2 * GIB, name="job")["id"] != made["id"]
    assert owner.call("Resize", name="job", size=MIB)["reservation"]["id"] == made["id"]
    owner.call("Release", name="job")
    daemon.call("Release", name="job", uid=2002)
    assert reservations(daemon) == []


def test_a_cap_holds_for_each_member_of_a_group(gpumemd):
    daemon = gpumemd("[device class]\nmatch_group = 3000\nheap_size = 2G\n", [plain_cards(8)])
    one, other = (daemon.connect(user=other_user(uid, groups=[3000])) for uid in (2001, 2002))
    first = reserve(one, GIB)
    reserve(one, GIB, name="second")
    assert one.error("Reserve", size=1).name == "LimitExceeded"
    assert one.error("Resize", id=first["id"], size=GIB + 1).name == "LimitExceeded"
    assert other.error("Reserve", size=3 * GIB, wait_ms=DAY_MS).name == "LimitExceeded"
    reserve(other, 2 * GIB)
    reserve(daemon.connect(user=other_user(2003)), 4 * GIB)


def test_a_cap_holds_when_an_admin_reserves_for_the_user(gpumemd):
    other_user()
    daemon = gpumemd("[device few]\nmatch_group = nogroup\nheap_size = 1G\n", [plain_cards(8)])
    assert daemon.error("Reserve", size=2 * GIB, name="job", uid=65534).name == "LimitExceeded"
    reserve(daemon, 2 * GIB, name="job", uid=2001)


def test_a_site_can_leave_the_top_level_to_admins(gpumemd):
    daemon = gpumemd("[daemon]\nreservations = admins\n", [plain_cards(8)])
    user = daemon.connect(user=other_user(2001))
    job = reserve(daemon, 2 * GIB, name="job", uid=2001)
    assert user.error("Reserve", size=1).name == "PermissionDenied"
    assert user.error("Resize", id=job["id"], size=3 * GIB).name == "PermissionDenied"
    assert reserve(user, GIB, parent=job["id"])["parent"] == job["id"]


def test_resize(daemon):
    made = reserve(daemon, GIB, devices=[FIRST, SECOND])
    resized = daemon.call("Resize", id=made["id"], size=4 * GIB)["reservation"]
    assert grants(resized) == {FIRST: 4 * GIB, SECOND: 4 * GIB}
    assert daemon.error("Resize", id=made["id"], size=5 * GIB).name == "NotEnoughMemory"
    assert (available(daemon), available(daemon, SECOND)) == (4 * GIB, 0)
    daemon.call("Resize", id=made["id"], size=GIB)
    assert (available(daemon), available(daemon, SECOND)) == (7 * GIB, 3 * GIB)


def test_ranks_take_their_shares_out_of_the_job(daemon):
    job = reserve(daemon, 3 * GIB, name="job", devices=[SECOND])
    ranks = [daemon.connect(own_process=True) for _ in range(4)]
    for rank in ranks:
        rank.call("Join", id=job["id"])
    for rank in ranks[:3]:
        share = reserve(rank, GIB)
        assert (share["parent"], grants(share)) == (job["id"], {SECOND: GIB})
        assert [each["heap_size"] for each in rank.call("GetLimits")["limits"]] == [GIB]
    assert ranks[3].error("Reserve", size=1).name == "NotEnoughMemory"
    assert ranks[3].error("Reserve", size=1, devices=[FIRST]).name == "NotEnoughMemory"
    assert daemon.error("Resize", id=job["id"], size=2 * GIB).name == "Conflict"
    assert available(daemon, SECOND) == GIB

    end_process(ranks[0])
    reserve(ranks[3], GIB)
    daemon.call("Release", name="job")
    assert reservations(daemon) == []


def test_a_parent_lasts_while_a_process_lives_inside_its_child(daemon):
    launcher, worker = daemon.connect(own_process=True), daemon.connect(own_process=True)
    parent = reserve(launcher, 2 * GIB)
    worker.call("Join", id=reserve(launcher, GIB, parent=parent["id"])["id"])
    end_process(launcher)
    assert available(daemon) == 6 * GIB
    end_process(worker)
    assert available(daemon) == 8 * GIB


def test_limits_reflect_the_callers_reservations(daemon):
    client = daemon.connect(own_process=True)

    def heaps():
        return [each["heap_size"] for each in client.call("GetLimits")["limits"]]

    first = reserve(client, GIB, devices=[FIRST])
    assert heaps() == [GIB, 4 * GIB]
    reserve(client, 2 * GIB, devices=[FIRST])
    assert heaps() == [3 * GIB, 4 * GIB]
    client.call("Release", id=first["id"])
    assert heaps() == [2 * GIB, 4 * GIB]
    assert daemon.limits(FIRST)["heap_size"] == 6 * GIB


def test_a_descendant_is_inside_too(daemon):
    daemon.call("Join", id=reserve(daemon, 2 * GIB, name="job")["id"])
    child = daemon.connect(own_process=True)
    assert [each["heap_size"] for each in child.call("GetLimits")["limits"]] == [2 * GIB]
    assert child.error("Reserve", size=3 * GIB).name == "NotEnoughMemory"


def test_one_for_another_user_does_not_come_out_of_the_admins_own(daemon):
    admin = daemon.connect(own_process=True)
    admin.call("Join", id=reserve(daemon, GIB, name="own")["id"])
    assert reserve(admin, 2 * GIB, name="job", uid=os.geteuid() + 1)["parent"] is None


def test_a_watcher_is_told_of_each_change(daemon):
    changes = daemon.connect().stream("GetCapacity", device=FIRST)

    def next_available():
        return next(changes)["capacity"][0]["available"]

    assert next_available() == 8 * GIB
    reserve(daemon, GIB, devices=[SECOND])
    client = daemon.connect(own_process=True)
    reserve(client, GIB, devices=[FIRST])
    assert next_available() == 7 * GIB
    end_process(client)
    assert next_available() == 8 * GIB
