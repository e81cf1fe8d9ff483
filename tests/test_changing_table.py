"""Reservations and waiters, while drivers are slow, fail, or change what a card is called."""

import pytest

from harness import GIB, Card, other_user, pocl, simulated, wait_until
from harness.reserving import (
    FIRST, HOUR_MS, NO_KNOWN_VENDOR, SECOND, enqueue, grants, plain_cards,
    reserve,
)


def plain_card(gib, pci=FIRST):
    return Card("Plain", gib * GIB, NO_KNOWN_VENDOR, pci)


def restart_without(daemon, driver):
    """Its probe hangs, until the function that is returned lets it finish."""
    go = daemon.directory / "go"
    driver.set_faults(load={"hang": True, "until": go})
    daemon.restart(wait=False)
    wait_until(
        lambda: sum("still being probed" in problem for problem in daemon.problems()) == 1,
        "the other probes to end",
    )

    def finish():
        go.touch()
        daemon.wait_for_probes()

    return finish


class TestALargeCardUnderASlowDriver:
    @pytest.fixture
    def slow(self):
        return simulated.unknown(plain_card(16, SECOND), icd="slow", platform="Slow")

    @pytest.fixture
    def daemon(self, gpumemd, slow):
        return gpumemd(drivers=[plain_cards(4), slow])

    def test_nothing_is_said_never_to_fit_too_early(self, daemon, slow):
        job = reserve(daemon, GIB, name="job", devices=[SECOND])
        finish = restart_without(daemon, slow)
        assert daemon.error("Reserve", size=8 * GIB).name == "NotReady"
        assert daemon.error("Resize", id=job["id"], size=2 * GIB).name == "NotReady"
        assert daemon.error("Reserve", size=8 * GIB, devices=[FIRST]).name == "NotEnoughMemory"
        fits, never = enqueue(daemon, 8 * GIB), enqueue(daemon, 32 * GIB)
        finish()
        assert grants(fits.result()["reservation"]) == {SECOND: 8 * GIB}
        assert "never" in never.receive()["parameters"]["message"]

    def test_a_waiter_for_any_card_takes_one_that_comes_later(self, daemon, slow):
        finish = restart_without(daemon, slow)
        reserve(daemon, 4 * GIB, name="job", ttl_ms=HOUR_MS)
        waiter = enqueue(daemon, GIB)
        finish()
        assert grants(waiter.result()["reservation"]) == {SECOND: GIB}

    def test_a_capped_users_early_jobs_share_the_cap(self, daemon, slow):
        daemon.configure(f"[device few]\nmatch_id = {SECOND}\nmatch_user = 2001\nheap_size = 1G\n")
        restart_without(daemon, slow)
        jobs = [daemon.connect(user=other_user(2001)).call("Join") for _ in range(2)]
        assert jobs[0]["reservation"]["id"] == jobs[1]["reservation"]["id"]


def test_the_cpu_does_not_stand_in_for_a_gpu_whose_driver_fails(gpumemd):
    driver = plain_cards(2)
    daemon = gpumemd(drivers=[driver, pocl(gib=4)])
    reserve(daemon, 2 * GIB, name="job")
    waiter = enqueue(daemon, GIB)
    driver.set_faults(load={"crash": True})
    daemon.call("Rescan")
    assert waiter.receive()["error"] == "io.gpumem.NotEnoughMemory"
    assert daemon.error("Reserve", size=GIB).name == "NotEnoughMemory"
