"""Every local user can reach the socket. None may stall, starve or bloat the service for another.

docs/security.md states these limits.
"""

import contextlib
import fcntl
import json
import os
import re
import resource
import socket
import statistics
import struct
import sys
import time

import pytest

from faults.crowd import (
    assert_never_held, close_all, close_descriptors, connect_as, connect_many, descriptor_limit,
    hung_up, limit_in, need_descriptors, only_in_soak, open_descriptors, paused, pipeline, request,
    resident, tell_figure, unread_by_daemon, wait_until_asleep, with_news,
)
from harness import (
    GIB, KIB, MIB, Nvml, amd_card, built, h100, need_program, other_user, simulated, wait_until,
)
from harness.reserving import FIRST, available, capacity, plain_cards, reservations, reserve

REQUEST_MOST = 64 * KIB
BUFFERED_MOST = 64 * MIB
QUERY = request("GetLimits")


@pytest.fixture
def daemon(gpumemd):
    return gpumemd(drivers=[plain_cards(4)])


@pytest.fixture
def hog():
    return other_user(61001)


def assert_others_are_served(daemon):
    """An admin and, where the test can be one, another user."""
    for user in [None, other_user(61002)] if os.geteuid() == 0 else [None]:
        with contextlib.closing(connect_as(daemon, user)) as client:
            client.call("Release", id=reserve(client, MIB, name="served")["id"])


def reserve_many(client, count, name=str):
    requests = [request("Reserve", {"size": 1, "name": name(i)}) for i in range(count)]
    return pipeline(client, requests)


def ids_of(replies):
    return [reply["parameters"]["reservation"]["id"] for reply in replies]


# One request


def test_request_size(daemon):
    client = daemon.connect()
    for length, limit in [(REQUEST_MOST, None), (REQUEST_MOST + 1, "request size")]:
        client.send_bytes(QUERY[:-1].rjust(length) + b"\0")
        assert limit_in(client.receive()) == limit


def test_a_request_with_no_end_is_cut_off(daemon):
    client = daemon.connect()
    with pytest.raises(ConnectionError):
        client.send_bytes(b'{"method":"' + b"x" * (64 * MIB))
    assert limit_in(client.receive()) == "request size"
    assert_never_held(daemon, 16 * MIB)


@pytest.mark.parametrize("depth, error", [
    (16, "InvalidParameter"), (17, "InvalidRequest"), (30000, "InvalidRequest"),
])
def test_request_depth(daemon, depth, error):
    nest = b"[" * (depth - 2) + b"]" * (depth - 2)
    client = daemon.connect()
    client.send_bytes(request("GetLimits", {"visible": "X"}).replace(b'"X"', nest))
    assert client.receive()["error"].endswith(error)


@pytest.mark.parametrize("label", ["name", "token"])
def test_length_of_names_and_tokens(daemon, label):
    reserve(daemon, 1, **{label: "é" * 127 + "x"})
    assert daemon.error("Reserve", size=1, **{label: "é" * 128}).parameters == {"parameter": label}


def test_devices_in_one_reservation(gpumemd):
    cards = plain_cards(*[1] * 129).cards
    daemon = gpumemd(drivers=[simulated.unknown(*cards[i::3], icd=f"third{i}") for i in range(3)])
    ids = [device["id"] for device in daemon.devices()]
    assert len(reserve(daemon, 1, devices=ids[:128])["grants"]) == 128
    assert daemon.error("Reserve", size=1, devices=ids).parameters == {"parameter": "devices"}


def test_nesting(daemon):
    parent = None
    for level in range(8):
        parent = reserve(daemon, 1, name=str(level), parent=parent)["id"]
    assert daemon.error("Reserve", size=1, parent=parent).parameters["limit"] == "nesting"


def test_time_to_live(daemon, hog):
    client, day_ms = connect_as(daemon, hog), 24 * 60 * 60 * 1000
    reserve(client, 1, name="a", ttl_ms=day_ms)
    refusal = client.error("Reserve", size=1, name="b", ttl_ms=day_ms + 1)
    assert refusal.parameters["limit"] == "max_ttl"


def test_groups_of_a_caller(daemon):
    connect_as(daemon, other_user(groups=range(1024))).call("GetLimits")
    assert limit_in(connect_as(daemon, other_user(groups=range(1025))).receive()) == "groups"


# What one user may hold


def test_connections(daemon, hog):
    need_descriptors(17000)
    clients = connect_many(daemon, 8192, hog)
    clients[-1].call("GetLimits")
    assert limit_in(connect_as(daemon, hog).receive()) == "connections"
    assert_others_are_served(daemon)

    held = open_descriptors(daemon)
    close_all(clients)
    wait_until(lambda: open_descriptors(daemon) <= held - 8192)
    connect_as(daemon, hog).call("GetLimits")


def test_watchers(daemon, hog):
    need_descriptors(4096)
    *watchers, extra = connect_many(daemon, 1025, hog)
    for client in [*watchers, extra]:
        client.send("GetCapacity", more=True)
        assert limit_in(client.receive()) == ("watchers" if client is extra else None)

    assert next(daemon.connect().stream("GetCapacity"))
    reserve(daemon, GIB)
    assert all(client.result()["capacity"][0]["reserved"] == GIB for client in watchers)
    watchers[0].close()
    wait_until(lambda: extra.send("GetCapacity", more=True) or not limit_in(extra.receive()))


def test_waiters(daemon, hog):
    need_descriptors(4096)
    blocker = reserve(daemon, 4 * GIB, name="blocker")
    *waiters, extra = connect_many(daemon, 1025, hog)
    for client in waiters:
        client.send("Reserve", {"size": MIB, "wait_ms": 2**53})
    wait_until(lambda: len(daemon.call("GetStatistics")["waiters"]) == 1024)
    assert extra.error("Reserve", size=MIB, wait_ms=1).parameters["limit"] == "waiters"
    assert daemon.error("Reserve", size=MIB, wait_ms=1).name == "NotEnoughMemory"

    daemon.call("Release", id=blocker["id"])
    assert all(client.result() for client in waiters)
    reserve(extra, MIB, wait_ms=1)


@pytest.mark.slow
def test_reservations(daemon, hog):
    client = connect_as(daemon, hog)
    *granted, refused = reserve_many(client, 20001)
    assert len(set(ids_of(granted))) == 20000
    assert limit_in(refused) == "reservations"
    assert_others_are_served(daemon)
    client.call("Release", name="0")
    reserve(client, 1)


def attach(client, id=None):
    client.send("Attach", {"api": "opencl", "id": id})
    reply = client.receive()
    close_descriptors(client)
    return reply


@pytest.mark.slow
def test_jobs(daemon, hog):
    need_descriptors(8192)
    client = connect_as(daemon, hog)
    *ids, extra = ids_of(reserve_many(client, 1025))
    assert not any(limit_in(attach(client, id)) for id in ids)
    assert limit_in(attach(client, extra)) == "jobs"
    assert not limit_in(attach(daemon.connect(), reserve(daemon, 1, name="other")["id"]))
    client.call("Release", id=ids[0])
    assert not limit_in(attach(client, extra))


@only_in_soak
def test_memberships(daemon, hog):
    *members, extra = [daemon.connect(user=hog) for _ in range(9)]
    joins = [request("Join", {"id": id}) for id in ids_of(reserve_many(extra, 8192))]
    assert not any(limit_in(reply) for member in members for reply in pipeline(member, joins))
    assert limit_in(pipeline(extra, joins[:1])[0]) == "memberships"
    assert_others_are_served(daemon)


JOIN_UNTIL_REFUSED = """
import itertools, json, os, socket, sys
for members in itertools.count():
    with socket.socket(socket.AF_UNIX) as link:
        wait, connected = os.pipe()
        if os.fork() == 0:
            link.connect(os.environ["GPUMEM_SOCKET"])
            os.execvp("sleep", ["sleep", "600"])
        os.close(connected), os.read(wait, 1), os.close(wait)
        link.sendall(sys.argv[1].encode() + b"\\n")
        reply = json.loads(link.makefile().readline())
    if "error" in reply:
        sys.exit(print(members, reply["parameters"]["limit"], flush=True))
"""


@only_in_soak
def test_members_of_one_reservation(daemon):
    need_descriptors(8192)
    join = request("Join", {"id": reserve(daemon, 1, name="job")["id"]})[:-1]
    program = daemon.spawn([sys.executable, "-IS", "-c", JOIN_UNTIL_REFUSED, join])
    assert program.stdout.readline() == "4096 members\n"


# Descriptors


def connect_until_refused(daemon, user):
    clients = []
    while True:
        client = connect_as(daemon, user)
        with contextlib.suppress(BrokenPipeError):
            client.send_bytes(QUERY)
        if limit := limit_in(client.receive()):
            client.close()
            assert limit == "descriptors"
            return clients
        clients.append(client)


def test_each_greedy_user_leaves_descriptors_for_the_next_and_for_root(gpumemd):
    daemon = gpumemd(drivers=[plain_cards(4)], start=False)
    daemon.start(preexec_fn=descriptor_limit(512))
    shares = [len(connect_until_refused(daemon, other_user(61001 + i))) for i in range(12)]
    assert shares[0] >= 150 and shares[5] > 0 and shares[-1] == 0

    admins = connect_until_refused(daemon, None)
    assert len(admins) >= 64
    admins[0].call("Rescan")
    admins[0].call("Reload")
    reserve(admins[0], 1, name="still stored")
    assert not admins[0].call("ListDevices")["problems"]


def test_with_no_descriptor_left_it_sleeps_and_then_recovers(daemon):
    client = daemon.connect()
    client.call("GetLimits")
    limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    late = daemon.connect()
    late.send_bytes(QUERY)

    assert client.error("Reserve", size=1).name == "SystemFailure"
    assert not reservations(client)
    wait_until_asleep(daemon)
    assert not with_news([late])
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, limits)
    assert late.result()


def test_passed_descriptors_are_not_kept(daemon):
    client = daemon.connect()
    reader, writer = os.pipe2(os.O_NONBLOCK)
    # From Linux 6.16 on, the kernel refuses them on the daemon's behalf.
    with contextlib.suppress(PermissionError):
        for _ in range(100):
            socket.send_fds(client.socket, [QUERY], [writer] * 200)
            client.result()
    client.call("GetLimits")
    os.close(writer)
    assert os.read(reader, 1) == b""
    os.close(reader)


def test_a_passed_descriptor_that_is_slow_to_close_stalls_nobody(daemon):
    client = daemon.connect()
    try:
        client.socket.getsockopt(socket.SOL_SOCKET, 83)
    except OSError:
        pytest.skip("this kernel lacks SO_PASSRIGHTS")
    with socket.create_server(("127.0.0.1", 0)) as deaf, paused(daemon), \
            socket.create_connection(deaf.getsockname()) as lingering:
        lingering.setblocking(False)
        lingering.send(bytes(32 * MIB))
        lingering.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 1))
        with pytest.raises(PermissionError):
            socket.send_fds(client.socket, [QUERY], [lingering.fileno()])
    client.call("GetLimits")


def test_unread_attachments_stay_charged_after_the_connection_ends(gpumemd, hog):
    """The kernel lets the daemon have only so many descriptors in flight."""
    need_descriptors(8192)
    daemon = gpumemd(drivers=[plain_cards(4)], user=other_user(61000))
    before = open_descriptors(daemon)
    hoarders, probe = connect_many(daemon, 16, hog), connect_as(daemon, hog)
    for client in hoarders:
        client.send_bytes(request("Attach", {"api": "opencl"}) * 64)
        client.socket.shutdown(socket.SHUT_WR)
    wait_until(lambda: all(hung_up(client) for client in hoarders))
    assert limit_in(attach(probe)) == "unread attachments"
    assert not limit_in(attach(daemon.connect()))
    assert not any(limit_in(hoarders[0].receive()) for _ in range(64))

    close_descriptors(hoarders[0])
    close_all(hoarders)
    wait_until(lambda: open_descriptors(daemon) <= before + 6)
    assert not limit_in(attach(probe))


# Memory


def test_half_sent_requests(daemon, hog):
    need_descriptors(4096)
    clients = connect_many(daemon, 2 * BUFFERED_MOST // REQUEST_MOST, hog)
    for client in clients:
        with contextlib.suppress(ConnectionError):
            client.send_bytes(b"{".ljust(REQUEST_MOST))
    wait_until(lambda: len(with_news(clients)) >= len(clients) // 2)
    assert {limit_in(client.receive()) for client in with_news(clients)} == {"buffered bytes"}
    assert_others_are_served(daemon)
    assert_never_held(daemon, 2 * BUFFERED_MOST)


def test_buffered_bytes(daemon, hog):
    need_descriptors(4096)
    *clients, extra = connect_many(daemon, BUFFERED_MOST // REQUEST_MOST + 1, hog)
    for client in clients:
        client.send_bytes(QUERY[:-1].rjust(REQUEST_MOST))
    wait_until(lambda: not any(unread_by_daemon(client) for client in clients))
    assert not with_news(clients)
    extra.send_bytes(b"{")
    assert limit_in(extra.receive()) == "buffered bytes"


def test_a_client_that_never_reads_is_no_longer_read(daemon):
    client = daemon.connect()
    client.socket.settimeout(0.5)
    with pytest.raises(socket.timeout):
        client.send_bytes(QUERY * 1000000)
    wait_until_asleep(daemon)
    assert_others_are_served(daemon)
    assert_never_held(daemon, 16 * MIB)


@pytest.mark.slow
def test_long_replies_that_are_never_read(daemon, hog):
    reserve_many(daemon.connect(), 2000, name=lambda i: str(i).ljust(255, '"'))
    clients = connect_many(daemon, 100, hog)
    for client in clients:
        client.send("ListReservations")
    wait_until(lambda: len(with_news(clients)) == len(clients))
    assert 0 < sum(hung_up(client) for client in clients) < len(clients)
    assert len(reservations(daemon)) == 2000
    assert_never_held(daemon, 2 * BUFFERED_MOST)


@only_in_soak
def test_no_user_can_make_the_list_too_long_for_root(gpumemd, hog):
    daemon = gpumemd(drivers=[plain_cards(*[1] * 64)])
    everywhere = {"size": 10000, "devices": [device["id"] for device in daemon.devices()]}
    client = connect_as(daemon, hog)
    for _ in range(20000):
        client.call("Reserve", **everywhere)
    admin = daemon.connect()
    admin.send("ListReservations")
    admin.socket.shutdown(socket.SHUT_WR)
    reply = admin.socket.makefile("rb").read()
    assert len(reply) > BUFFERED_MOST and reply.endswith(b"]}}\0")


def test_requests_that_wait_are_charged_for_what_they_hold(daemon, hog):
    need_descriptors(4096)
    reserve(daemon, 4 * GIB, name="blocker")
    swollen = request("Reserve", {"size": 1, "wait_ms": 2**53, "among": [FIRST] + [""] * 21000})
    clients = connect_many(daemon, 200, hog)
    for waiting, client in enumerate(clients):
        client.send_bytes(swollen)
        wait_until(lambda: with_news([client])
                   or len(daemon.call("GetStatistics")["waiters"]) > waiting)
    assert {limit_in(client.receive()) for client in with_news(clients)} == {"buffered bytes"}
    assert_never_held(daemon, BUFFERED_MOST + 16 * MIB)


def test_a_call_carries_no_ballast(daemon):
    client = daemon.connect()
    client.send_bytes(request("GetCapacity", more=True, upgrade=[{}] * 20000))
    assert client.receive()["error"] == "io.gpumem.InvalidRequest"


# Turns. Reservations mark the order in which the daemon worked, so that no test needs a clock.


def granted(client):
    return client.call("GetStatistics")["granted"]


def test_a_flood_on_many_connections_gets_one_users_turns(daemon, hog):
    flooders, victim = connect_many(daemon, 100, hog), daemon.connect()
    victim.call("GetLimits")
    with paused(daemon):
        for client in flooders:
            client.send_bytes(request("Reserve", {"size": 1}, oneway=True) * 20)
        victim.send("GetStatistics")
    assert victim.result()["granted"] < len(flooders)
    wait_until(lambda: granted(victim) == 2000)


def test_slow_requests_and_a_full_backlog_do_not_keep_another_user_out(daemon, hog):
    need_descriptors(2048)
    flooder = connect_as(daemon, hog)
    reserve_many(flooder, 2000)
    slow = request("ListReservations", oneway=True) + request("Reserve", {"size": 1}, oneway=True)
    with paused(daemon):
        flooder.send_bytes(slow * 100)
        connect_many(daemon, 500, hog)
        victim = daemon.connect()
        victim.send("GetStatistics")
    assert victim.result()["granted"] < 2100


def test_calls_that_waited_for_one_sample_still_take_turns(gpumemd, hog):
    card = h100("0000:02:00.0")
    daemon = gpumemd(drivers=[plain_cards(4), simulated.nvidia(card), Nvml(card)])
    flooders, victim = connect_many(daemon, 100, hog), daemon.connect()
    pipeline(victim, [request("Reserve", {"size": 1, "devices": [FIRST]})] * 500)
    with paused(daemon):
        for client in flooders:
            client.send("ListReservations")
        victim.send("GetCapacity")
        victim.send("Reserve", {"size": 1, "devices": [FIRST]})
    assert any(len(client.result()["reservations"]) == 501 for client in flooders)


# A directory server that hangs


@pytest.fixture
def slow_directory(gpumemd, workdir):
    """A daemon whose look-ups of users and groups hang while the file that comes with it exists."""
    outage = workdir / "outage"
    environment = {"LD_PRELOAD": built("tests/support/faults/outage.so"), "OUTAGE": outage}
    config = "[device few]\nmatch_group = root\nheap_size = 1G\n"
    daemon = gpumemd(config, drivers=[plain_cards(4)], env=environment)
    outage.touch()
    return daemon, outage


@pytest.mark.parametrize("method, parameters", [
    ("Reload", {}), ("Reserve", {"size": 1, "name": "job", "uid": 61001}),
])
@pytest.mark.parametrize("ending", ["recovery", "departure", "shutdown"])
def test_a_slow_look_up_stalls_only_its_own_call(slow_directory, method, parameters, ending):
    daemon, outage = slow_directory
    admins = connect_many(daemon, 8)
    for admin in admins:
        admin.send(method, parameters)
    wait_until(outage.read_text, "a look-up to hang")
    assert_others_are_served(daemon)
    assert not with_news(admins)

    if ending == "shutdown":
        daemon.stop()
        return
    if ending == "departure":
        close_all(admins[1:])
        assert_others_are_served(daemon)
    outage.unlink()
    admins[0].result()


# Clients' text

HOSTILE_TEXT = ["a\ngpumemd: forged", "\x1b[2J", "\x9b2J", "a\rb", "\u202eevil", "a\u2028b"]


def is_harmless(text):
    return all(line.isprintable() for line in text.split("\n")) and "\ngpumemd: forged" not in text


@pytest.mark.parametrize("text", HOSTILE_TEXT)
def test_text_that_could_drive_a_terminal_is_neither_kept_nor_echoed(daemon, text):
    assert daemon.error("Reserve", size=1, name=text).parameters == {"parameter": "name"}
    refusals = [
        daemon.error("GetLimits", device=text),
        daemon.error("GetLimits", **{text: 1}),
        daemon.error(f"io.gpumem.{text}"),
        daemon.error(f"{text}.Method"),
    ]
    assert all(value.isprintable() for error in refusals for value in error.parameters.values())
    assert is_harmless(daemon.log)


@pytest.mark.parametrize("name", ["../../escaped", "/etc/passwd", ".", "%n%s%s", "$(id) `id`"])
def test_a_name_names_no_file(daemon, name):
    before = set(daemon.directory.rglob("*"))
    id = reserve(daemon, 1, name=name)["id"]
    assert "error" not in attach(daemon.connect(own_process=True), id)
    made = set(daemon.directory.rglob("*")) - before
    assert made and all(re.fullmatch(r"[0-9a-f-]+\.\w+", path.name) for path in made)
    assert daemon.error("Join", id=f"../ledger/{id}").name == "NoSuchReservation"
    daemon.restart()
    assert name in daemon.ctl("reservations").stdout


def test_refusals_do_not_flood_the_log(daemon):
    before = daemon.log
    for _ in range(100):
        client = daemon.connect()
        client.send_bytes(b"x" * (REQUEST_MOST + 1))
        assert limit_in(client.receive()) == "request size"
    pipeline(daemon.connect(), [b"nonsense\0"] * 1000)
    lines = daemon.log[len(before):].splitlines()
    assert len(lines) == 10 and all(f"refused user {os.geteuid()}" in line for line in lines)


# Other people's memory

COUNTERS_HEADER = struct.Struct("I128s60x")


def lock_bytes(descriptor, offsets):
    for offset in offsets:
        lock = struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, offset, 1, 0)
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, lock)


def claim(counters, size, rows=1):
    """Writes that the first row, which it takes, has charged that much on the first device."""
    lock_bytes(counters, [0])
    os.pwrite(counters, COUNTERS_HEADER.pack(rows, b"\1") + struct.pack("QQ", 0, size), 0)


@contextlib.contextmanager
def job_files(client, id=None):
    client.call("Attach", api="opencl", id=id)
    yield client.descriptors[-2:]
    close_descriptors(client)


@pytest.fixture
def guarded(gpumemd):
    """A daemon with a card that only jobs' tallies measure, and that only group 61100 can open."""
    other_user()
    card = amd_card(4 * GIB, pci=FIRST, kernel_driver="radeon")
    daemon = gpumemd(drivers=[simulated.clover_gpu(card, extensions=["cl_khr_pci_bus_info"])])
    os.chown(card.render_node, 0, 61100)
    card.render_node.chmod(0o660)
    return daemon


def test_a_user_who_cannot_open_a_card_cannot_reserve_it(guarded, hog):
    outsider = connect_as(guarded, hog)
    for placement in [{}, {"devices": [FIRST]}, {"among": [FIRST]}, {"wait_ms": 10000}]:
        assert outsider.error("Reserve", size=1, **placement).name == "PermissionDenied"

    id = reserve(connect_as(guarded, other_user(hog.uid, groups=[61100])), GIB, name="old")["id"]
    assert outsider.error("Resize", id=id, size=2 * GIB).name == "PermissionDenied"
    outsider.call("Resize", id=id, size=MIB)


def test_a_user_who_cannot_open_a_card_cannot_claim_to_use_it(guarded, hog):
    insider = guarded.connect(user=other_user(61002, groups=[61100]))
    with job_files(guarded.connect(user=hog)) as (_, false), job_files(insider) as (_, true):
        claim(false, 2 * GIB)
        claim(true, GIB)
        assert wait_until(lambda: capacity(guarded)["reserved"]) == GIB


def test_a_counters_file_is_believed_only_up_to_the_jobs_limits(daemon):
    client = daemon.connect(own_process=True)
    reserve(client, GIB)
    with job_files(client) as (_, counters):
        claim(counters, 2**53)
        assert wait_until(lambda: reservations(daemon)[0]["grants"][0]["used"]) == GIB
        assert available(daemon) == 3 * GIB


@pytest.mark.parametrize("damage", [
    lambda counters: os.ftruncate(counters, 0),
    lambda counters: os.ftruncate(counters, 2**40),
    lambda counters: os.pwrite(counters, b"\xff" * (5 * MIB), 0),
    lambda counters: os.pwrite(counters, bytes(range(256)) * (20 * KIB), 0),
], ids=["cut", "grown", "ones", "noise"])
def test_a_damaged_counters_file_harms_only_its_job(daemon, damage):
    client = daemon.connect(own_process=True)
    reserve(client, GIB)
    with job_files(client) as (_, counters):
        size = os.fstat(counters).st_size
        damage(counters)
        wait_until(lambda: reservations(daemon) and os.fstat(counters).st_size == size)
        assert available(daemon) == 3 * GIB
        assert_others_are_served(daemon)
        daemon.restart()
        assert available(daemon) == 3 * GIB


def test_counters_that_are_slow_to_read_take_turns(daemon, hog):
    client, neighbour = daemon.connect(user=hog), daemon.connect(own_process=True)
    for id in ids_of(reserve_many(client, 100)):
        client.call("Attach", api="opencl", id=id)
    for counters in client.descriptors[1::2]:
        claim(counters, 1, rows=1024)
    with job_files(neighbour) as (_, counters):
        claim(counters, 1)
        wait_until(lambda: all(each["grants"][0]["used"] == 1 for each in reservations(daemon)))
    close_descriptors(client)


def take_every_limit(daemon, hog):
    """Leaves 1 GiB of the first card. Returns a client of the user's, with jobs' descriptors."""
    client = daemon.connect(user=hog)
    jobs = ids_of(reserve_many(client, 1024))
    pipeline(client, [request("Reserve", {"size": 1, "devices": [FIRST]})] * 17950)
    for id in jobs:
        client.call("Join", id=id)
        reserve(client, 1)
        client.call("Attach", api="opencl")
    for counters in client.descriptors[1::2]:
        claim(counters, 1, rows=1024)
    lock_bytes(client.descriptors[-1], range(2000, 22000, 2))
    reserve(daemon, 3 * GIB, name="endless", devices=[FIRST])
    for waiter in connect_many(daemon, 1024, hog):
        waiter.send("Reserve", {"size": 2 * GIB, "devices": [FIRST], "wait_ms": 2**53})
    for watcher in connect_many(daemon, 1024, hog):
        watcher.send("GetCapacity", more=True)
    return client


@only_in_soak
@pytest.mark.parametrize("flood", ["Explain", "ListReservations"])
def test_beside_a_user_who_is_at_every_limit_and_floods(gpumemd, hog, flood, capsys):
    need_descriptors(16000)
    daemon = gpumemd(drivers=[plain_cards(*[4] * 8)])
    owner, victim = take_every_limit(daemon, hog), daemon.connect(user=other_user(61002))
    flooders = connect_many(daemon, 100, hog)
    for flooder in flooders:
        flooder.send_bytes(request(flood, oneway=True) * 2500)
    times = []
    for _ in range(200):
        began = time.monotonic()
        id = reserve(victim, MIB, devices=[FIRST])["id"]
        times.append(1000 * (time.monotonic() - began))
        victim.call("Release", id=id)
        time.sleep(0.02)
    assert all(unread_by_daemon(flooder) for flooder in flooders), "the flood ran dry"
    close_descriptors(owner)
    tell_figure(capsys, f"Reserve beside a flood of {flood}: median {statistics.median(times):.1f} "
                        f"ms, worst {max(times):.0f} ms; {resident(daemon) // MIB} MiB resident")


def test_a_job_cannot_rewrite_its_allowance(daemon, hog):
    with job_files(daemon.connect(user=hog)) as (allowance, _):
        with pytest.raises(OSError):
            os.pwrite(allowance, b"\xff", 16)
        reopen = daemon.run(["sh", "-c", ": > /dev/stdin"], user=hog, stdin=allowance, status=None)
        assert "Permission denied" in reopen.stderr


INHERIT_A_PID = """
import json, os, socket, subprocess, sys, time
def child(uid, link):
    pid = os.fork()
    if pid == 0:
        os.setuid(uid)
        link.connect(os.environ["GPUMEM_SOCKET"])
        os.kill(os.getpid(), 19)
    os.waitpid(pid, os.WUNTRACED)
    return pid
def call(link, method, **parameters):
    link.sendall(json.dumps({"method": "io.gpumem." + method, "parameters": parameters}).encode()
                 + b"\\n")
    return json.loads(link.makefile().readline())["parameters"]["reservation"]
subprocess.Popen(sys.argv[1:])
while socket.socket(socket.AF_UNIX).connect_ex(os.environ["GPUMEM_SOCKET"]):
    time.sleep(0.01)
thief, victim = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
pid = child(61001, thief)
call(thief, "Reserve", size=1, name="before")
os.kill(pid, 9), os.waitpid(pid, 0), time.sleep(0.03)
with open("/proc/sys/kernel/ns_last_pid", "w") as last:
    last.write(str(pid - 1))
assert child(61002, victim) == pid
call(victim, "Join", id=call(victim, "Reserve", size=100, name="job")["id"])
print(json.dumps(call(thief, "Reserve", size=100, name="after")))
"""


def test_an_old_connection_gains_nothing_from_its_pids_next_owner(gpumemd, hog):
    daemon = gpumemd(drivers=[plain_cards(4)], start=False)
    private = [need_program("unshare"), "--pid", "--kill-child", "--mount-proc"]
    if daemon.run([*private, "tee", "/proc/sys/kernel/ns_last_pid"], status=None).returncode:
        pytest.skip("cannot choose pids in a namespace of its own")
    result = daemon.run([*private, sys.executable, "-IS", "-c", INHERIT_A_PID, *daemon.command])
    assert json.loads(result.stdout)["parent"] is None
