"""Why a device has the limits that it has, and how data fits them."""

import pytest

from harness import GIB, KIB, MIB, Nvml, amd_card, h100, nvidia_card, simulated, try_buffers
from harness.host import AMD, INTEL, NVIDIA

ASPEED = 0x1A03
AUDIO_CONTROLLER = 0x040300


def figures(total, largest, bits):
    return {"global_mem_size": total, "max_alloc_size": largest, "address_bits": bits}


class TestExplain:
    def test_each_figure_is_traced_to_its_source(self, gpumemd):
        daemon = gpumemd("[defaults]\nheap_size = 50%\n", [simulated.catalyst(amd_card(8 * GIB))])
        daemon.configure("\n[device it]\nmatch_name = Radeon\nalloc_percent = 25\n", "50-it.conf")
        daemon.call("Reload")
        explanation = daemon.explain()
        assert (explanation["physical_size"], explanation["size"]) == (8 * GIB, 8 * GIB)
        origins = {setting["key"]: setting["origin"] for setting in explanation["settings"]}
        assert origins["heap_size"].endswith("gpumem.conf:2")
        assert origins["alloc_percent"].endswith("50-it.conf:4")
        assert origins["pointer_mode"] is None

        [driver] = explanation["drivers"]
        assert driver["untouched"] == figures(3 * GIB, 3 * GIB, 32)
        assert driver["unlocked"] == figures(8 * GIB, 4048 * MIB, 64)
        assert driver["effective"] == figures(4 * GIB, GIB, 64)
        assert "gpumem.conf:2" in driver["heap_bound"] and "50-it.conf:4" in driver["alloc_bound"]
        handed = {item["name"]: item["value"] for item in driver["variables"] if item["value"]}
        assert handed == daemon.handed_out()

    def test_the_driver_is_named_where_it_gives_less_than_was_asked(self, gpumemd):
        config = "[defaults]\nheap_size = 100G\nalloc_percent = 95\n"
        [driver] = gpumemd(config, [simulated.nvidia(h100())]).explain()["drivers"]
        assert "driver" in driver["heap_bound"] and "driver" in driver["alloc_bound"]
        assert not any(variable["obeyed"] for variable in driver["variables"])

    def test_the_reserve_for_a_display_is_named(self, gpumemd):
        card = h100(display=True)
        daemon = gpumemd(drivers=[simulated.nvidia(card), Nvml(card)])
        assert daemon.limits()["heap_size"] == card.capacity - 256 * MIB
        assert "display" in daemon.explain()["drivers"][0]["heap_bound"]

    def test_the_next_step_on_nvidia_is_to_verify_until_that_is_done(self, gpumemd):
        driver = simulated.nvidia(nvidia_card(16 * GIB), largest_working_buffer=12 * GIB)
        daemon = gpumemd(drivers=[driver])
        assert "gpumemctl verify" in daemon.explain()["drivers"][0]["next_step"]
        proof = daemon.verify()["proof"]
        [driver] = daemon.explain()["drivers"]
        assert (driver["proof"], driver["next_step"]) == (proof, None)
        assert "proof" in driver["alloc_bound"]

    def test_an_update_that_changes_no_figure_is_not_mentioned(self, gpumemd):
        card = h100()
        daemon = gpumemd(drivers=[simulated.nvidia(card)])
        notes = daemon.explain()["drivers"][0]["notes"]
        simulated.nvidia(card, version="590.44.01").install(daemon)
        daemon.restart()
        assert daemon.explain()["drivers"][0]["notes"] == notes


class TestGpusThatNoDriverShows:
    def problems(self, gpumemd, *device):
        daemon = gpumemd(drivers=[simulated.unknown(amd_card(GIB))], start=False)
        daemon.host.add_pci_device("0000:65:00.0", *device)
        daemon.start()
        return daemon.call("Explain")["problems"]

    @pytest.mark.parametrize("vendor, kernel_driver, remedy", [
        (NVIDIA, "nvidia", "/etc/OpenCL/vendors/nvidia.icd"),
        (NVIDIA, None, "kernel driver"),
        (AMD, "amdgpu", "RUSTICL_ENABLE"),
        (INTEL, "i915", "intel-opencl-icd"),
    ])
    def test_it_is_noticed_with_a_remedy(self, gpumemd, vendor, kernel_driver, remedy):
        [problem] = self.problems(gpumemd, vendor, kernel_driver)
        assert problem["source"] == "0000:65:00.0" and remedy in problem["message"]

    @pytest.mark.parametrize("device", [
        (ASPEED, "ast"), (NVIDIA, "vfio-pci"), (NVIDIA, "snd_hda_intel", AUDIO_CONTROLLER),
    ], ids=str)
    def test_what_nobody_would_compute_on_is_passed_over(self, gpumemd, device):
        assert self.problems(gpumemd, *device) == []

    def test_a_card_that_only_nvml_shows_is_served_and_noticed(self, gpumemd, workdir):
        card = h100()
        env = {"OCL_ICD_VENDORS": None, "OPENCL_VENDOR_PATH": workdir}
        daemon = gpumemd(drivers=[Nvml(card)], env=env)
        assert daemon.limits(card.uuid)["heap_size"] == card.capacity
        assert any("nvidia.icd" in problem for problem in daemon.problems())


class TestFit:
    @pytest.fixture
    def daemon(self, gpumemd):
        return gpumemd(drivers=[simulated.rusticl_gpu(amd_card(12 * GIB, "RX 6700 XT"))])

    @pytest.mark.parametrize("size, verdict, passes, pieces", [
        (1, "one_buffer", 1, 1),
        (2_147_483_648, "one_buffer", 1, 1),
        (2_147_483_649, "pieces", 1, 2),
        (2_181_038_080, "pieces", 1, 2),
        (11 * GIB, "pieces", 1, 6),
        (13 * GIB, "passes", 2, 4),
        (100 * GIB, "passes", 9, 6),
    ])
    def test_the_plan_is_the_shortest_and_works(self, daemon, size, verdict, passes, pieces):
        fit = daemon.fit(size)
        assert (fit["verdict"], fit["passes"], fit["pieces"]) == (verdict, passes, pieces)
        assert passes * pieces * fit["piece_size"] >= size
        assert pieces == 1 or fit["piece_size"] % fit["alignment"] == 0
        assert try_buffers(daemon, *[fit["piece_size"]] * pieces) == 0

    def test_the_largest_size_does_not_overflow(self, daemon):
        fit = daemon.fit(2**53)
        assert fit["passes"] * fit["pieces"] * fit["piece_size"] >= 2**53
        assert fit["pieces"] * fit["piece_size"] <= 12 * GIB

    @pytest.mark.parametrize("size", [-1, 2**64 - 1, 1.5, "1G", None])
    def test_a_bad_size_is_refused(self, daemon, size):
        assert daemon.error("Fit", size=size).name == "InvalidParameter"

    def test_each_driver_of_a_card_has_its_own_answer(self, gpumemd):
        card = amd_card(12 * GIB)
        rocr = simulated.rocr(card)
        daemon = gpumemd(drivers=[rocr, simulated.rusticl_gpu(card)])
        assert daemon.fit(3 * GIB, platform=rocr.traits["platform"])["verdict"] == "one_buffer"
        assert daemon.fit(3 * GIB, platform="rusticl")["verdict"] == "pieces"
        assert daemon.fit(3 * GIB)["verdict"] == "pieces"

    def test_a_plan_for_the_whole_card_allows_for_the_context(self, gpumemd):
        card = h100()
        daemon = gpumemd(drivers=[simulated.nvidia(card)])
        for size in (card.capacity - KIB, card.capacity - GIB):
            fit = daemon.fit(size)
            assert try_buffers(daemon, *[fit["piece_size"]] * fit["pieces"]) == 0

    def test_a_32_bit_program_gets_a_plan_that_it_can_address(self, daemon):
        fit = daemon.fit(10 * GIB, pointer_bits=32)
        assert fit["passes"] == 3 and fit["pieces"] * fit["piece_size"] < 2**32
