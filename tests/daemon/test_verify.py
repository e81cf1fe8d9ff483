"""Proving limits by writing and reading back."""

import os

import pytest

from harness import GIB, KIB, MIB, Nvml, amd_card, assert_limits_hold, h100, intel_card
from harness import nvidia_card, other_user, pocl, simulated, try_buffers, wait_until


@pytest.fixture
def card():
    return nvidia_card(16 * GIB)


@pytest.fixture
def start(gpumemd, card):
    """Starts a daemon on that card, with NVML. The daemon's OpenCL driver is daemon.driver."""
    def make(config="", **traits):
        driver = simulated.nvidia(card, **traits)
        daemon = gpumemd(config, [driver, Nvml(card)])
        daemon.driver = driver
        return daemon

    return make


def near(value, expected):
    """Never more, and no more than 3 % less."""
    return 0.97 * expected <= value <= expected


class TestRaising:
    def test_an_h100_goes_from_a_quarter_to_over_nine_tenths_but_not_for_svm(self, gpumemd):
        card = h100()
        daemon = gpumemd(drivers=[simulated.nvidia(card), Nvml(card)])
        before = daemon.limits()
        assert (before["max_alloc_size"], before["proved"]) == (card.capacity // 4, False)

        verdict = daemon.verify()
        assert (verdict["outcome"], verdict["proof"]["spilled"]) == ("proved", False)
        limits = assert_limits_hold(daemon)
        assert limits["proved"] and limits["max_alloc_size"] >= 0.9 * card.capacity
        assert limits["max_svm_alloc_size"] == card.capacity // 4
        assert limits["heap_size"] == card.capacity

    def test_it_works_where_nothing_measures_the_card(self, gpumemd, card):
        daemon = gpumemd(drivers=[simulated.nvidia(card)])
        assert daemon.verify()["outcome"] == "proved"
        assert assert_limits_hold(daemon)["max_alloc_size"] >= 0.9 * card.size

    def test_the_policy_still_holds(self, start, card):
        daemon = start("[defaults]\nheap_size = 75%\nalloc_percent = 50\n")
        daemon.verify()
        assert daemon.limits()["max_alloc_size"] == 6 * GIB

    def test_a_proof_made_under_a_small_policy_serves_a_larger_one(self, start, card):
        daemon = start("[defaults]\nheap_size = 1G\n")
        daemon.verify()
        daemon.configure("")
        daemon.call("Reload")
        limits = daemon.limits()
        assert limits["heap_size"] == card.size and limits["max_alloc_size"] >= 0.9 * card.size

    def test_intels_limit_is_explained_and_never_raised(self, gpumemd):
        daemon = gpumemd(drivers=[simulated.intel(intel_card(16 * GIB), accepts_any_buffer=True)])
        assert daemon.verify()["outcome"] == "proved"
        assert daemon.limits()["max_alloc_size"] == 4 * GIB - 8 * KIB
        assert any("4 GiB" in note for note in daemon.explain()["drivers"][0]["notes"])

    def test_the_proof_is_made_unlocked(self, gpumemd):
        daemon = gpumemd(drivers=[simulated.catalyst(amd_card(8 * GIB))])
        assert near(daemon.verify()["proof"]["total_size"], 8 * GIB)
        assert assert_limits_hold(daemon)["proved"]
        assert daemon.limits(untouched=True)["heap_size"] == 3 * GIB


class TestLowering:
    def test_a_buffer_that_fails_late_lowers_the_limit(self, start):
        daemon = start(largest_working_buffer=3 * GIB)
        assert try_buffers(daemon, daemon.limits()["max_alloc_size"]) == -4
        assert daemon.verify()["proof"]["max_alloc_is_ceiling"]
        assert near(assert_limits_hold(daemon)["max_alloc_size"], 3 * GIB)

    def test_a_buffer_that_computes_garbage_does_not_count(self, start):
        daemon = start(kernel_offsets_wrap_at=8 * GIB)
        daemon.verify()
        assert near(daemon.limits()["max_alloc_size"], 8 * GIB)

    def test_a_total_that_is_not_there_lowers_the_heap(self, gpumemd):
        card = intel_card(32 * GIB, "Arc Pro B70", reserved=13 * GIB)
        daemon = gpumemd(drivers=[simulated.intel(card, max_alloc=30 * GIB,
                                                  kernel_offsets_wrap_at=None)])
        assert daemon.verify()["proof"]["total_is_ceiling"]
        assert near(assert_limits_hold(daemon)["heap_size"], 19 * GIB)
        assert near(daemon.call("GetCapacity")["capacity"][0]["heap_size"], 19 * GIB)

    def test_what_spills_to_the_host_does_not_count(self, gpumemd):
        card = amd_card(16 * GIB, reserved=4 * GIB)
        daemon = gpumemd(drivers=[simulated.rocr(card, memory=16 * GIB)])
        assert daemon.verify()["proof"]["spilled"]
        assert near(daemon.limits()["heap_size"], 12 * GIB)
        assert any("host" in note for note in daemon.explain()["drivers"][0]["notes"])


class TestCare:
    def test_only_an_admin_may_start_it(self, start):
        daemon = start()
        assert daemon.connect(other_user()).error("Verify").name == "PermissionDenied"
        assert not daemon.driver.reached("context")

    @pytest.mark.parametrize("vendor", ["nvidia", "amd"])
    def test_a_device_that_is_computing_is_declined(self, gpumemd, card, vendor):
        drivers = [simulated.nvidia(card), Nvml(card)]
        if vendor == "amd":
            card = amd_card(16 * GIB)
            drivers = [simulated.rocr(card)]
        daemon = gpumemd(drivers=drivers)
        card.hold(600 * MIB, pid=os.getpid())
        verdict = daemon.verify()
        assert verdict["outcome"] == "declined" and verdict["message"]
        assert not drivers[0].reached("context") and not daemon.limits()["proved"]

    def test_a_device_with_a_reservation_is_declined(self, start):
        daemon = start()
        daemon.call("Reserve", size=GIB, name="job")
        assert daemon.verify()["outcome"] == "declined"

    def test_beside_a_desktop_it_keeps_to_what_is_free_and_lowers_nothing(self, start, card):
        daemon = start()
        card.hold(3 * GIB, pid=os.getpid(), graphics=True)
        assert 12 * GIB < daemon.verify()["proof"]["total_size"] < 13 * GIB
        card.hold(0, pid=os.getpid(), graphics=True)
        wait_until(lambda: daemon.limits()["heap_size"] == card.size, "the whole card to be free")

    def test_it_is_bounded_where_memory_is_the_hosts(self, gpumemd):
        driver = simulated.intel(intel_card(30 * GIB, "Iris Xe"), unified_memory=True)
        daemon = gpumemd(drivers=[driver])
        daemon.host.set_memory(32 * GIB, available=2 * GIB)
        before = daemon.limits()
        assert daemon.verify()["proof"]["total_size"] < 2 * GIB
        after = daemon.limits()
        assert all(after[size] == before[size] for size in ("heap_size", "max_alloc_size"))

    def test_a_real_driver_is_proved(self, gpumemd):
        daemon = gpumemd(drivers=[pocl(gib=1)])
        daemon.host.set_memory(4 * GIB, available=600 * MIB)
        verdict = daemon.verify()
        assert verdict["outcome"] == "proved"
        assert 64 * MIB <= verdict["proof"]["total_size"] < 600 * MIB

    def test_progress_comes_before_the_verdicts(self, start, card):
        *steps, last = start().connect().stream("Verify")
        assert steps and all(step["progress"]["device"] == card.uuid for step in steps)
        assert [verdict["outcome"] for verdict in last["verdicts"]] == ["proved"]

    def test_a_device_that_is_named_is_the_only_one_touched(self, gpumemd, card):
        other = nvidia_card(16 * GIB, pci="0000:02:00.0")
        daemon = gpumemd(drivers=[simulated.nvidia(other, card), Nvml(other, card)])
        assert daemon.verify(card.pci)["device"] == card.uuid
        assert daemon.limits(card.pci)["proved"] and not daemon.limits(other.pci)["proved"]
        assert daemon.error("Verify", device="absent").name == "NoSuchDevice"

    @pytest.mark.parametrize("faults, cause", [
        ({"kernel": {"hang": True}}, "timed out"),
        ({"kernel": {"crash": True}}, "crash"),
        ({"context": {"error": -6}}, "-6"),
        ({"build": {"error": -11}}, "build"),
    ], ids=str)
    def test_a_failure_is_told_and_changes_nothing(self, start, faults, cause):
        daemon = start("[daemon]\nverify_timeout = 2s\n", faults=faults)
        before = daemon.limits()
        verdict = daemon.verify()
        assert verdict["outcome"] == "failed" and cause in verdict["message"]
        # The card shows a killed helper's context for a moment longer.
        wait_until(lambda: daemon.limits() == before, "the limits to be as they were")

    def test_memory_that_a_program_takes_meanwhile_lowers_nothing(self, start, card, workdir):
        daemon = start(faults={"kernel": {"hang": True, "until": workdir / "go"}})
        before = daemon.limits()
        admin = daemon.connect()
        admin.send("Verify")
        wait_until(lambda: daemon.driver.reached("kernel"), "the proof to begin")
        card.hold(13 * GIB, pid=os.getpid())
        (workdir / "go").touch()
        [verdict] = admin.result()["verdicts"]
        assert verdict["outcome"] == "declined"
        card.hold(0, pid=os.getpid())
        wait_until(lambda: daemon.limits() == before, "the limits to be as they were")

    def test_others_are_served_meanwhile_but_get_no_memory(self, start, workdir):
        daemon = start(faults={"kernel": {"hang": True, "until": workdir / "go"}})
        admin = daemon.connect()
        admin.send("Verify")
        wait_until(lambda: daemon.driver.reached("kernel"), "the proof to begin")
        assert not daemon.limits()["proved"]
        daemon.error("Reserve", size=GIB, name="job")
        (workdir / "go").touch()
        assert admin.result()["verdicts"][0]["outcome"] == "proved"
        daemon.call("Reserve", size=GIB, name="job")


class TestKeeping:
    def test_a_proof_outlasts_a_crash(self, start):
        daemon = start()
        daemon.verify()
        proved, contexts = daemon.limits(), daemon.driver.reached("context")
        daemon.kill()
        daemon.start()
        assert daemon.limits() == proved
        assert daemon.verify(only_new=True)["outcome"] == "kept"
        assert daemon.driver.reached("context") == contexts

    def test_a_driver_update_drops_it(self, start, card):
        daemon = start()
        unproved = daemon.limits()
        daemon.verify()
        simulated.nvidia(card, version="590.44.01").install(daemon)
        daemon.restart()
        assert daemon.limits() == unproved
        assert daemon.verify(only_new=True)["outcome"] == "proved"

    def test_another_card_in_the_same_slot_does_not_inherit_it(self, gpumemd):
        card = amd_card(4 * GIB, "Radeon RX 580 Series")
        daemon = gpumemd(drivers=[simulated.rocr(card)])
        daemon.verify()
        assert daemon.explain()["drivers"][0]["proof"]
        card.unplug()
        simulated.rocr(amd_card(8 * GIB, card.name, kfd=False)).install(daemon)
        daemon.restart()
        assert daemon.explain()["drivers"][0]["proof"] is None

    def test_a_damaged_proof_is_left_out(self, start):
        daemon = start()
        unproved = daemon.limits()
        daemon.verify()
        daemon.stop()
        files = [path for path in daemon.state_dir.rglob("*") if path.is_file()]
        for path in files:
            path.write_bytes(path.read_bytes()[:40])
        daemon.start()
        assert files and daemon.limits() == unproved


def test_two_versions_of_one_driver_each_keep_their_own_proof(gpumemd):
    card = amd_card(2 * GIB)
    drivers = [simulated.rocr(card, icd="new"), simulated.rocr_before_6_1(card, icd="old")]
    daemon = gpumemd(drivers=drivers)
    assert [each["outcome"] for each in daemon.call("Verify")["verdicts"]] == ["proved"] * 2
    for update in (lambda: daemon.call("Rescan"), daemon.restart):
        update()
        assert daemon.limits()["proved"]
    assert "does not hold" not in daemon.log
