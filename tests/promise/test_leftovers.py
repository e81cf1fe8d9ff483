"""Memory counts until it is freed, whatever became of its reservation."""

import pytest

from harness import GIB, MIB, wait_until
from harness.reserving import capacity
from server import cap_rule, eventually, measured_card, unmeasured_card

ENDINGS = ["release", "shrink", "expire"]


def outlive(server, ending, size, holding, user=None, **parameters):
    """Returns a process that holds memory of a reservation which has since ended or shrunk."""
    ttl_ms = 150 if ending == "expire" else 3_600_000
    while True:
        job = server.program(user=user)
        reservation = server.reserve("outlived", size, user, ttl_ms=ttl_ms, **parameters)
        job.call("enter", reservation)
        if job.take(holding):
            break
        # On a busy machine the reservation can expire before the process has its memory.
        assert reservation not in server.reserved_ids(), "a member was refused its memory"
        job.kill()
        ttl_ms *= 2
    if ending == "shrink":
        server.call("Resize", id=reservation, size=GIB)
        return job
    if ending == "release":
        server.call("Release", id=reservation)
    server.await_end(reservation)
    return job


@pytest.mark.parametrize("how", [None, "stop", "kill"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_it_counts_against_the_device(server, gpu, ending, how):
    job = outlive(server, ending, 70 * GIB, holding=60 * GIB)
    server.interrupt(how)
    assert not server.grants(21 * GIB)
    assert server.grants(19 * GIB)
    server.await_available(20 * GIB, processes=1)
    assert gpu.is_about(80 * GIB - capacity(server)["reserved"], 20 * GIB)
    assert not job.take(64 * MIB)
    job.free()
    assert server.grants(79 * GIB)


@pytest.mark.parametrize("how", [None, "kill"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_it_counts_against_the_parent(server, gpu, ending, how):
    outer = server.reserve("outer", 40 * GIB)
    neighbour = server.job(40 * GIB)
    inner = outlive(server, ending, 30 * GIB, holding=28 * GIB, parent=outer)
    server.interrupt(how)
    member = server.job(inside=outer)
    assert gpu.is_about(member.fill(), 12 * GIB, processes=2)
    assert not server.grants(GIB, parent=outer)
    assert gpu.is_about(neighbour.fill(), 40 * GIB)
    inner.kill()
    assert gpu.is_about(member.fill(), 39 * GIB if ending == "shrink" else 40 * GIB)


@pytest.mark.parametrize("ending", ENDINGS)
def test_it_counts_against_the_owners_cap(serve, gpu, alice, ending):
    server = serve(gpu, config=cap_rule(alice, 20 * GIB))
    job = outlive(server, ending, 19 * GIB, holding=18 * GIB, user=alice)
    caller = server.connect(user=alice)
    assert not server.grants(19 * GIB, caller)
    assert gpu.is_about(server.job(user=alice).fill(), 2 * GIB, processes=2)
    job.kill()
    assert server.grants(17 * GIB, caller)


def test_it_counts_when_the_reservation_around_its_own_is_released(server):
    outer = server.reserve("outer", 70 * GIB)
    assert server.job(65 * GIB, inside=outer).take(60 * GIB, touch=False)
    server.call("Release", id=outer)
    assert server.reserved_ids() == set()
    assert server.grants(19 * GIB) and not server.grants(21 * GIB)


def test_it_is_not_in_the_pool(server, gpu):
    job = server.job(70 * GIB)
    assert job.take(60 * GIB, touch=False)
    server.call("Release", id=job.reservation)
    assert gpu.is_about(server.job().fill(touch=False), 20 * GIB, processes=2)


@pytest.mark.parametrize("how", [None, "kill"])
@pytest.mark.parametrize("make_gpu", [measured_card, unmeasured_card])
def test_it_is_listed_under_its_owners_name(serve, alice, make_gpu, how):
    server = serve(make_gpu(80))
    job = outlive(server, "release", 20 * GIB, holding=18 * GIB, user=alice)
    server.interrupt(how)

    def ended():
        return server.call("ListReservations").get("ended", [])

    def shows_the_use(records):
        uses = [grant["used"] or 0 for record in records for grant in record["grants"]]
        return server.gpu.is_about(80 * GIB - sum(uses), 62 * GIB)

    [record] = eventually(ended, shows_the_use, "18 GiB in use by a reservation that has ended")
    assert record["uid"] == alice.uid and job.pid in record["pids"]
    assert [grant["size"] for grant in record["grants"]] == [0]
    assert server.call("ListReservations")["reservations"] == []
    job.kill()
    wait_until(lambda: not ended(), "the record to go")
    server.await_available(80 * GIB)
