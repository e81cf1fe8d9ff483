"""Finding devices, whatever their drivers do, and whenever they come and go."""

import os

import pytest

from harness import GIB, MIB, Driver, Nvml, amd_card, assert_limits_hold, clinfo, clover, h100
from harness import intel_card, pocl, rusticl, simulated, wait_until

SHORT_DEADLINE = "[daemon]\nprobe_timeout = 3s\n"
CL_OUT_OF_HOST_MEMORY = -6
NVML_VERSION_MISMATCH = 18


def sound_driver():
    return simulated.intel(intel_card(16 * GIB, "sound"))


def faulty_driver(**faults):
    return simulated.rocr(amd_card(8 * GIB, "faulty"), icd="faulty", faults=faults)


def names(daemon):
    return sorted(device["name"] for device in daemon.devices())


def problem_with(daemon, source):
    return "\n".join(problem for problem in daemon.problems() if source in problem)


def is_running(pid):
    return os.path.exists(f"/proc/{pid}")


class TestRealDrivers:
    def test_pocl_rusticl_and_clover_work_side_by_side(self, gpumemd):
        daemon = gpumemd(drivers=[pocl(gib=1), rusticl(), clover()])
        reported = [driver for device in daemon.devices() for driver in device["drivers"]]
        assert sorted(driver["family"] for driver in reported) == ["clover", "pocl", "rusticl"]
        assert sorted(
            (driver["global_mem_size"], driver["max_alloc_size"], driver["address_bits"])
            for driver in reported
        ) == sorted(shown[1:] for shown in clinfo(daemon))
        assert daemon.problems() == []
        for driver in reported:
            limits = daemon.limits(platform=driver["platform"])
            assert 0 < limits["max_alloc_size"] <= driver["max_alloc_size"]
            assert limits["heap_size"] == driver["global_mem_size"]

    def test_pocl_gives_what_was_promised(self, gpumemd):
        assert assert_limits_hold(gpumemd(drivers=[pocl(gib=1)]))["heap_size"] == GIB


class TestHelpers:
    def test_no_context_is_made_and_no_helper_stays(self, gpumemd):
        card = h100()
        drivers = [simulated.nvidia(card), simulated.catalyst(amd_card(4 * GIB)), Nvml(card)]
        daemon = gpumemd(drivers=drivers)
        assert len(daemon.devices()) == 2
        assert not any(driver.reached("context") for driver in drivers)
        helpers = drivers[0].reached("load") + drivers[1].reached("load")
        assert helpers and daemon.process.pid not in helpers + drivers[2].reached("init")
        wait_until(lambda: not any(map(is_running, helpers)), "the helpers to leave")

    def test_each_driver_has_its_own_helper_and_all_run_at_once(self, gpumemd, workdir):
        held = {"load": {"hang": True, "until": workdir / "go"}}
        drivers = [
            simulated.nvidia(h100(f"0000:0{n}:00.0"), icd=f"driver-{n}", faults=held)
            for n in range(1, 5)
        ]
        daemon = gpumemd(drivers=drivers, wait=False)
        wait_until(lambda: all(driver.reached("load") for driver in drivers), "four helpers")
        assert len({driver.reached("load")[0] for driver in drivers}) == 4
        (workdir / "go").touch()
        daemon.wait_for_probes()
        assert len(daemon.devices()) == 4

    def test_variables_of_the_daemon_itself_change_nothing(self, gpumemd):
        env = {"GPU_MAX_HEAP_SIZE": 10, "GPU_FORCE_64BIT_PTR": 1, "GPU_SINGLE_ALLOC_PERCENT": 10}
        [device] = gpumemd(drivers=[simulated.catalyst(amd_card(4 * GIB))], env=env).devices()
        [driver] = device["drivers"]
        assert (driver["global_mem_size"], driver["address_bits"]) == (3 * GIB, 32)

    def test_ordinals_do_not_follow_the_daemons_own_visibility_variables(self, gpumemd):
        cards = amd_card(GIB), amd_card(GIB, pci="0000:04:00.0")
        daemon = gpumemd(drivers=[simulated.rocr(*cards)], env={"ROCR_VISIBLE_DEVICES": "1"})
        ordinals = {device["pci"]: device["drivers"][0]["ordinal"] for device in daemon.devices()}
        assert ordinals[cards[1].pci] == 1

    def test_only_the_chosen_drivers_devices_are_served(self, gpumemd):
        assert names(gpumemd(drivers=[sound_driver(), Nvml(h100())])) == ["sound"]


class TestFaults:
    @pytest.mark.parametrize("faults, cause", [
        ({"load": {"crash": True}}, "Segmentation fault"),
        ({"devices": {"crash": True}}, "Segmentation fault"),
        ({"load": {"hang": True}}, "timed out"),
        ({"platforms": {"exit": 0}}, "exit"),
        ({"platforms": {"exit": 42}}, "42"),
        ({"platforms": {"error": CL_OUT_OF_HOST_MEMORY}}, "-6"),
        ({"devices": {"error": CL_OUT_OF_HOST_MEMORY}}, "-6"),
    ], ids=str)
    def test_a_bad_driver_is_a_problem_with_its_cause(self, gpumemd, faults, cause):
        faulty = faulty_driver(**faults)
        daemon = gpumemd(SHORT_DEADLINE, [faulty, sound_driver()])
        assert names(daemon) == ["sound"]
        assert cause in problem_with(daemon, "faulty.icd")
        assert daemon.limits()["heap_size"] > 15 * GIB
        wait_until(lambda: not any(map(is_running, faulty.reached("load"))), "its helper's end")

    @pytest.mark.parametrize("library, cause", [
        ("libgone.so.1", "libgone.so.1"),
        ("libm.so.6", "not an OpenCL driver"),
        ("", "first line"),
    ])
    def test_a_bad_icd_file_is_a_problem_with_its_cause(self, gpumemd, library, cause):
        daemon = gpumemd(drivers=[Driver("left-over", library), sound_driver()])
        assert names(daemon) == ["sound"]
        assert cause in problem_with(daemon, "left-over.icd")

    @pytest.mark.parametrize("fault", [{"crash": True}, {"hang": True}, {"error": -5}], ids=str)
    def test_a_fault_on_the_second_card_spares_the_first(self, gpumemd, fault):
        second = amd_card(12 * GIB, "second", "0000:04:00.0").seen(fault_point="second")
        driver = simulated.rocr(amd_card(12 * GIB, "first"), second, faults={"second": fault})
        daemon = gpumemd(SHORT_DEADLINE, [driver])
        assert names(daemon) == ["first"]
        assert problem_with(daemon, "rocr.icd")
        assert daemon.limits()["max_alloc_size"] > 11 * GIB

    def test_a_variable_that_crashes_the_driver_is_not_handed_out(self, gpumemd):
        faults = {"platforms": {"crash": True, "if_set": "GPU_FORCE_64BIT_PTR"}}
        daemon = gpumemd(drivers=[simulated.catalyst(amd_card(4 * GIB), faults=faults)])
        assert assert_limits_hold(daemon)["heap_size"] == 3 * GIB
        assert problem_with(daemon, "catalyst.icd")

    @pytest.mark.parametrize("noise", ['{"done": true}\n', "no newline", "x" * 200_000],
                             ids=["json", "unended", "flood"])
    def test_what_a_driver_prints_does_no_harm(self, gpumemd, noise):
        daemon = gpumemd(drivers=[faulty_driver(load={"noise": noise}, devices={"noise": noise})])
        assert (names(daemon), daemon.problems()) == (["faulty"], [])

    def test_a_driver_that_hangs_on_its_way_out_is_served(self, gpumemd):
        daemon = gpumemd(drivers=[faulty_driver(unload={"hang": True})])
        assert (names(daemon), daemon.problems()) == (["faulty"], [])

    @pytest.mark.parametrize("memory", [0, 2**64 - 2048 * MIB])
    def test_an_impossible_size_is_a_problem_and_not_a_limit(self, gpumemd, memory):
        daemon = gpumemd(drivers=[simulated.unknown(amd_card(8 * GIB), memory=memory)])
        assert daemon.devices() == []
        assert str(memory) in problem_with(daemon, "unknown.icd")

    @pytest.mark.parametrize(
        "fault", [{"crash": True}, {"hang": True}, {"error": NVML_VERSION_MISMATCH}], ids=str
    )
    def test_a_card_is_served_when_nvml_fails(self, gpumemd, fault):
        card = h100()
        drivers = [simulated.nvidia(card), Nvml(card, faults={"init": fault})]
        daemon = gpumemd(SHORT_DEADLINE, drivers)
        assert daemon.limits()["heap_size"] == card.capacity
        assert daemon.devices()[0]["physical_size"] is None
        assert any("nvml" in problem.lower() for problem in daemon.problems())

    def test_no_driver_and_no_device_are_told_apart(self, gpumemd):
        [no_driver] = gpumemd().problems()
        [no_device] = gpumemd(drivers=[simulated.rocr()]).problems()
        assert "no OpenCL driver" in no_driver
        assert "rocr.icd" in no_device and "no device" in no_device

    def test_stopping_the_daemon_ends_a_helper_that_hangs(self, gpumemd):
        driver = faulty_driver(load={"hang": True})
        daemon = gpumemd(drivers=[driver], wait=False)
        helpers = wait_until(lambda: driver.reached("load"))
        daemon.stop()
        wait_until(lambda: not any(map(is_running, helpers)), "the helper's end")


class TestLateAndLostDevices:
    def test_a_slow_driver_does_not_hold_up_the_others(self, gpumemd, workdir):
        slow = faulty_driver(load={"hang": True, "until": workdir / "go"})
        daemon = gpumemd(drivers=[slow, sound_driver()], wait=False)
        wait_until(lambda: names(daemon) == ["sound"])
        assert problem_with(daemon, "faulty.icd")
        assert daemon.error("GetLimits", device="0000:03:00.0").name == "NotReady"

        (workdir / "go").touch()
        daemon.wait_for_probes()
        assert (names(daemon), daemon.problems()) == (["faulty", "sound"], [])

    def test_the_first_query_waits_for_the_probe(self, gpumemd):
        driver = simulated.nvidia(h100(), faults={"load": {"delay_ms": 200}})
        assert len(gpumemd(drivers=[driver], wait=False).devices()) == 1

    @pytest.mark.parametrize("error", [-1, CL_OUT_OF_HOST_MEMORY], ids=["no device", "error"])
    def test_a_driver_that_is_not_ready_at_boot_is_tried_again(self, gpumemd, workdir, error):
        late = faulty_driver(devices={"error": error, "until": workdir / "loaded"})
        daemon = gpumemd("[device late]\nmatch_name = faulty\nheap_size = 1G\n", [late])
        assert daemon.devices() == []
        (workdir / "loaded").touch()
        wait_until(daemon.devices, "a retry")
        assert daemon.limits()["heap_size"] == GIB

    def test_a_rescan_finds_what_came_and_went_and_keeps_its_clients(self, gpumemd):
        card = amd_card(8 * GIB)
        driver = simulated.rocr(card)
        daemon = gpumemd(f"[device it]\nmatch_id = {card.pci}\nheap_size = 1G\n", [driver])
        client = daemon.connect()

        card.unplug()
        simulated.rocr().install(daemon)
        daemon.call("Rescan")
        assert client.error("GetLimits", device=card.pci).name == "NoSuchDevice"
        assert "matches no device" in problem_with(daemon, "gpumem.conf:1")

        driver.install(daemon)
        sound_driver().install(daemon)
        daemon.call("Rescan")
        assert client.call("GetLimits", device=card.pci)["limits"][0]["heap_size"] == GIB
        assert (len(daemon.devices()), daemon.problems()) == (2, [])

    def test_a_removed_driver_takes_its_devices_along(self, gpumemd):
        driver = faulty_driver()
        daemon = gpumemd(drivers=[driver, sound_driver()])
        driver.uninstall()
        daemon.call("Rescan")
        assert names(daemon) == ["sound"]

    def test_devices_are_served_during_a_rescan(self, gpumemd, workdir):
        driver = simulated.nvidia(h100())
        daemon = gpumemd(drivers=[driver])
        before, loads = daemon.limits(), len(driver.reached("load"))
        driver.set_faults(load={"hang": True, "until": workdir / "go"})
        admin = daemon.connect()
        admin.send("Rescan")
        wait_until(lambda: len(driver.reached("load")) > loads, "the rescan to begin")
        assert daemon.limits() == before
        (workdir / "go").touch()
        assert admin.result() == {}
