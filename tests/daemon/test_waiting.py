"""The queue for memory."""

import socket

import pytest

from harness import GIB, Nvml, nvidia_card, simulated
from harness.reserving import (
    FIRST, HOUR_MS, SECOND, available, end_process, enqueue, grants, plain_cards, reservations,
    reserve, waiting_sizes,
)


@pytest.fixture
def daemon(gpumemd):
    return gpumemd(drivers=[plain_cards(8)])


def test_a_large_request_is_not_starved(daemon):
    earlier = reserve(daemon, 3 * GIB)
    large = enqueue(daemon, 7 * GIB)
    later = reserve(daemon, 3 * GIB)
    daemon.call("Release", id=earlier["id"])
    small = enqueue(daemon, 2 * GIB)
    assert "earlier waiters" in daemon.error("Reserve", size=GIB).parameters["message"]

    daemon.call("Release", id=later["id"])
    granted = large.result()["reservation"]
    assert waiting_sizes(daemon) == [2 * GIB]
    daemon.call("Release", id=granted["id"])
    assert grants(small.result()["reservation"]) == {FIRST: 2 * GIB}


def test_a_death_an_expiry_and_a_reload_each_wake_the_queue(gpumemd):
    daemon = gpumemd("[defaults]\nheap_size = 4G\n", [plain_cards(8)])
    holder = daemon.connect(own_process=True)
    reserve(holder, 4 * GIB)
    first = enqueue(daemon, 4 * GIB, name="brief", ttl_ms=50)
    second = enqueue(daemon, 4 * GIB)
    third = enqueue(daemon, 4 * GIB)
    end_process(holder)
    assert first.result() and second.result()
    daemon.configure("")
    daemon.call("Reload")
    assert third.result()


def test_what_can_never_fit_fails_at_once(daemon):
    refusal = daemon.error("Reserve", size=8 * GIB + 1, wait_ms=HOUR_MS)
    assert "never" in refusal.parameters["message"]


def test_a_waiter_gives_up_in_time(daemon):
    reserve(daemon, 7 * GIB)
    refusal = daemon.error("Reserve", size=2 * GIB, wait_ms=30)
    assert (refusal.name, refusal.parameters["available"]) == ("NotEnoughMemory", GIB)


def test_one_stuck_behind_an_endless_reservation_holds_nobody_up(daemon):
    reserve(daemon, 4 * GIB, name="endless")
    stuck = enqueue(daemon, 6 * GIB)
    reserve(daemon, 2 * GIB)
    daemon.call("Release", name="endless")
    assert stuck.result()


def test_one_stuck_behind_unmanaged_use_holds_nobody_up(gpumemd):
    card = nvidia_card(8 * GIB)
    daemon = gpumemd(drivers=[simulated.nvidia(card), Nvml(card)])
    card.hold(4 * GIB)
    stuck = enqueue(daemon, 6 * GIB)
    reserve(daemon, 2 * GIB)
    card.hold(0)
    assert stuck.result()


def test_a_waiter_for_any_card_blocks_only_one(gpumemd):
    daemon = gpumemd(drivers=[plain_cards(8, 8)])
    earlier = reserve(daemon, 3 * GIB, devices=[FIRST, SECOND])
    waiter = enqueue(daemon, 6 * GIB)
    reserve(daemon, 3 * GIB, devices=[FIRST])
    other = reserve(daemon, 5 * GIB, devices=[SECOND])
    daemon.call("Release", id=earlier["id"])
    assert grants(reserve(daemon, GIB)) == {SECOND: GIB}
    daemon.call("Release", id=other["id"])
    assert grants(waiter.result()["reservation"]) == {SECOND: 6 * GIB}


def test_a_waiter_that_goes_away_leaves_the_queue(daemon):
    earlier = reserve(daemon, GIB)
    leaver = enqueue(daemon, 8 * GIB)
    reserve(daemon, 4 * GIB)
    daemon.call("Release", id=earlier["id"])
    behind = enqueue(daemon, GIB)
    leaver.close()
    assert behind.result()
    assert available(daemon) == 3 * GIB


def test_a_waiter_that_has_only_finished_sending_stays(daemon):
    held = reserve(daemon, 8 * GIB)
    waiter = enqueue(daemon, GIB)
    waiter.socket.shutdown(socket.SHUT_WR)
    assert waiting_sizes(daemon) == [GIB]
    daemon.call("Release", id=held["id"])
    assert waiter.result()
    assert waiter.receive_bytes() is None


def test_two_waiters_with_one_name_get_one_reservation(daemon):
    held = reserve(daemon, 8 * GIB)
    waiters = [enqueue(daemon, GIB, name="job") for _ in range(2)]
    daemon.call("Release", id=held["id"])
    [only] = {waiter.result()["reservation"]["id"] for waiter in waiters}
    assert [each["id"] for each in reservations(daemon)] == [only]


def test_a_waiter_inside_a_reservation_ends_with_it(daemon):
    job = reserve(daemon, 2 * GIB, name="job")
    reserve(daemon, 2 * GIB, name="rank", parent=job["id"], ttl_ms=HOUR_MS)
    waiter = enqueue(daemon, GIB, parent=job["id"])
    daemon.call("Release", name="job")
    assert waiter.receive()["error"] == "io.gpumem.NoSuchReservation"
