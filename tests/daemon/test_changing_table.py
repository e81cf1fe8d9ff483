"""Reservations and waiters, while drivers are slow, fail, or change what a card is called."""

import json

import pytest

from harness import GIB, Card, amd_card, nvidia_card, pocl, simulated, staged
from harness import Nvml, intel_card, wait_until
from harness.queries import KHRONOS_PCI, KHRONOS_UUID
from harness.reserving import (
    FIRST, HOUR_MS, NO_KNOWN_VENDOR, SECOND, available, enqueue, grants, plain_cards, reservations,
    reserve,
)
from jobs import open_job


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


class TestACardThatOnlyOneDriverNames:
    """One driver gives the card's UUID, and the other only its address."""

    @pytest.fixture
    def card(self):
        return plain_card(8)

    @pytest.fixture
    def namer(self, card):
        return simulated.unknown(
            card, icd="namer", platform="Namer", extensions=[KHRONOS_PCI, KHRONOS_UUID]
        )

    @pytest.fixture
    def daemon(self, gpumemd, card, namer):
        daemon = gpumemd(drivers=[simulated.unknown(card), namer])
        assert grants(reserve(daemon, 6 * GIB, name="job")) == {card.uuid: 6 * GIB}
        return daemon

    def test_it_is_not_booked_twice_while_that_driver_is_slow(self, daemon, card, namer):
        finish = restart_without(daemon, namer)
        assert daemon.error("Reserve", size=3 * GIB, devices=[FIRST]).name == "NotEnoughMemory"
        reserve(daemon, GIB, name="meanwhile", devices=[FIRST])
        finish()
        assert available(daemon, card.uuid) == GIB

    def test_it_is_not_booked_twice_when_that_driver_goes(self, daemon, namer):
        namer.uninstall()
        for update in (lambda: daemon.call("Rescan"), daemon.restart):
            update()
            assert available(daemon) == 2 * GIB

    def test_a_waiter_follows_it_to_its_other_id(self, daemon, card, namer):
        finish = restart_without(daemon, namer)
        waiter = enqueue(daemon, 4 * GIB, devices=[FIRST])
        finish()
        daemon.call("Release", name="job")
        assert grants(waiter.result()["reservation"]) == {card.uuid: 4 * GIB}

    def test_another_card_in_its_slot_starts_empty(self, daemon, namer):
        namer.cards[0].uuid = plain_card(8, SECOND).uuid
        namer.save()
        daemon.call("Rescan")
        assert available(daemon) == 8 * GIB


def test_a_double_is_not_booked_twice_while_the_card_it_doubles_is_missing(gpumemd):
    card, other = amd_card(8 * GIB, pci=FIRST), amd_card(8 * GIB, "Other", pci=SECOND)
    rocr = simulated.rocr(card, other)
    rule = f"[device double]\nmatch_id = clover-*\nsame_as = {FIRST}\n"
    daemon = gpumemd(rule, [rocr, simulated.clover_gpu(card)])
    reserve(daemon, 6 * GIB, name="job", devices=[FIRST])
    finish = restart_without(daemon, rocr)
    [double] = daemon.devices()
    assert available(daemon, double["id"]) == 2 * GIB
    finish()
    assert [grants(each) for each in reservations(daemon)] == [{FIRST: 6 * GIB}]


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


def test_a_client_that_waits_from_boot_keeps_to_the_cards_that_it_sees(gpumemd, workdir):
    emptier, seen = nvidia_card(16 * GIB, pci=FIRST), nvidia_card(8 * GIB, pci=SECOND)
    faults = {"load": {"hang": True, "until": workdir / "go"}}
    daemon = gpumemd(drivers=[simulated.nvidia(emptier, seen, faults=faults)], wait=False)
    client = daemon.spawn(
        [staged("bindir", "gpumemctl"), "reserve", "1G", "--wait"],
        env={"CUDA_VISIBLE_DEVICES": "1"},
    )
    assert "waiting" in client.stderr.readline()
    (workdir / "go").touch()
    assert seen.uuid in client.communicate()[0] and client.returncode == 0


def test_the_cpu_does_not_stand_in_for_a_gpu_whose_driver_fails(gpumemd):
    driver = plain_cards(2)
    daemon = gpumemd(drivers=[driver, pocl(gib=4)])
    reserve(daemon, 2 * GIB, name="job")
    waiter = enqueue(daemon, GIB)
    driver.set_faults(load={"crash": True})
    daemon.call("Rescan")
    assert waiter.receive()["error"] == "io.gpumem.NotEnoughMemory"
    assert daemon.error("Reserve", size=GIB).name == "NotEnoughMemory"


def strip_records(daemon):
    """Leaves what the first release stored."""
    for path in daemon.state_dir.glob("proofs/*.json"):
        record = json.loads(path.read_text())
        kept = record.keys() - {"pci", "boot", "plug"}
        path.write_text(json.dumps({key: record[key] for key in kept}))


class TestTheCpuAfterARestart:
    @pytest.fixture
    def card(self):
        return nvidia_card(8 * GIB)

    @pytest.fixture
    def daemon(self, gpumemd, card):
        """Its GPU has worked, and now both of its drivers fail."""
        opencl, nvml = simulated.nvidia(card), Nvml(card)
        daemon = gpumemd(drivers=[opencl, nvml, pocl(gib=4)])
        opencl.set_faults(platforms={"error": -1001})
        nvml.set_faults(init={"error": 18})
        return daemon

    def run(self, daemon):
        daemon.restart()
        return daemon.ctl("run", "--memory=1G", "--", "printenv", "GPUMEM_DEVICES", status=None)

    def assert_refused(self, daemon):
        result = self.run(daemon)
        assert result.returncode > 0 and "no GPU" in result.stderr

    def test_it_does_not_stand_in_for_a_broken_driver(self, daemon):
        self.assert_refused(daemon)
        daemon.host.reboot()
        self.assert_refused(daemon)
        strip_records(daemon)
        self.assert_refused(daemon)
        reserve(daemon, GIB, devices=["pocl-cpu"])

    def test_it_stands_in_for_a_card_that_left_only_from_the_next_boot(self, daemon, card):
        card.unplug()
        self.assert_refused(daemon)
        daemon.host.reboot()
        assert self.run(daemon).stdout == "pocl-cpu\n"

    def test_it_stands_in_for_a_card_that_a_virtual_machine_has(self, daemon, card):
        card.unplug()
        daemon.host.add_pci_device(card.pci, card.vendor, "vfio-pci")
        daemon.host.reboot()
        assert self.run(daemon).stdout == "pocl-cpu\n"

    @pytest.mark.parametrize("unused", [
        lambda: intel_card(GIB, "Iris Xe", "0000:00:02.0"),
        lambda: Card("ASPEED", GIB, 0x1A03, FIRST, "ast"),
    ], ids=["integrated", "management"])
    def test_it_is_chosen_beside_a_gpu_that_never_had_a_driver(self, gpumemd, unused):
        daemon = gpumemd(drivers=[unused(), pocl(gib=4)])
        assert self.run(daemon).stdout == "pocl-cpu\n"


class TestADriverThatReportsWhatIsFree:
    def start(self, gpumemd, family=simulated.catalyst, kernel_driver="fglrx"):
        card = amd_card(8 * GIB, kernel_driver=kernel_driver)
        return card, gpumemd(drivers=[family(card, reports_free=True)])

    def figures(self, daemon):
        [driver] = daemon.explain()["drivers"]
        heap = daemon.call("GetCapacity")["capacity"][0]["heap_size"]
        return heap, driver["untouched"], driver["unlocked"], driver["proof"]

    @pytest.mark.parametrize("family", [simulated.catalyst, simulated.unknown], ids=["amd", "any"])
    def test_a_probe_beside_a_job_changes_nothing(self, gpumemd, family):
        _, daemon = self.start(gpumemd, family)
        daemon.verify()
        daemon.stop()
        strip_records(daemon)
        daemon.start()
        idle = self.figures(daemon)
        assert idle[0] == 8 * GIB and idle[-1]

        job = open_job(daemon, 7 * GIB)
        for _ in range(6):
            assert job.buffer(GIB) == job.touch(1) == 0
        for update in (lambda: daemon.call("Rescan"), daemon.restart):
            update()
            assert self.figures(daemon) == idle
        assert job.buffer(GIB // 2) == 0
        job.finish()
        wait_until(lambda: not reservations(daemon), "the job to end")
        daemon.call("Reload")
        assert self.figures(daemon) == idle

    def test_nor_does_any_other_use_if_the_kernel_tells_the_size(self, gpumemd):
        card, daemon = self.start(gpumemd, kernel_driver="amdgpu")
        idle = self.figures(daemon)
        card.hold(5 * GIB)
        daemon.restart()
        assert (self.figures(daemon), available(daemon, card.pci)) == (idle, 3 * GIB)

    def test_nor_if_the_card_has_stayed_in_its_slot(self, gpumemd):
        card, daemon = self.start(gpumemd)
        daemon.verify()
        idle = self.figures(daemon)
        card.hold(5 * GIB)
        for update in (lambda: daemon.call("Rescan"), daemon.restart):
            update()
            assert self.figures(daemon) == idle

    def test_an_update_beside_a_job_shows_once_the_job_has_ended(self, gpumemd):
        card, daemon = self.start(gpumemd)
        job = open_job(daemon, 7 * GIB)
        for _ in range(6):
            assert job.buffer(GIB) == job.touch(1) == 0
        newer = {"reports_free": True, "version": "1912.5 (VM)", "memory": 7 * GIB + GIB // 2}
        simulated.catalyst(card, **newer).install(daemon)
        for update in (lambda: daemon.call("Rescan"), daemon.restart):
            update()
            assert self.figures(daemon)[0] == 8 * GIB
        assert job.buffer(GIB // 2) == 0
        job.finish()
        wait_until(lambda: self.figures(daemon)[0] == newer["memory"], "the new driver's size")

    @pytest.mark.parametrize("kernel_driver", ["fglrx", "amdgpu"])
    def test_a_smaller_card_in_the_slot_is_smaller(self, gpumemd, kernel_driver):
        card, daemon = self.start(gpumemd, kernel_driver=kernel_driver)
        reserve(daemon, 6 * GIB, name="unused")
        card.unplug()
        smaller = amd_card(3 * GIB, kernel_driver=kernel_driver, kfd=False)
        simulated.catalyst(smaller, reports_free=True).install(daemon)
        daemon.call("Rescan")
        assert self.figures(daemon)[0] == 3 * GIB
        daemon.call("Release", name="unused")
        job = open_job(daemon, 2 * GIB)
        assert job.buffer(GIB) == 0
        daemon.restart()
        assert self.figures(daemon)[0] == 3 * GIB
