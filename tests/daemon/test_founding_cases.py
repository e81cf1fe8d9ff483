"""Five complaints from AMD's developer forum, with the forum's figures, on simulated Catalyst.

Each test first shows the complaint through the real loader, then what gpumem makes of it.
"""

import pytest

from harness import GIB, KIB, MIB, amd_card, assert_limits_hold, clinfo, simulated, try_buffers

CL_INVALID_BUFFER_SIZE = -61


def radeon(name, size, bus=3, **options):
    return amd_card(size, name, f"0000:{bus:02x}:00.0", "fglrx", **options)


def obeyed(daemon):
    [driver] = daemon.explain()["drivers"]
    return {variable["name"] for variable in driver["variables"] if variable["obeyed"]}


class TestTheCeilingOf3GB:
    @pytest.mark.parametrize("name, size", [("R9 290", 4 * GIB), ("R9 290X", 8 * GIB)])
    def test_the_card_gives_all_its_memory(self, gpumemd, name, size):
        daemon = gpumemd(drivers=[simulated.catalyst(radeon(name, size))])
        assert clinfo(daemon)[0].global_mem_size == 3 * GIB
        assert clinfo(daemon, {"GPU_MAX_HEAP_SIZE": 100})[0].global_mem_size == 3 * GIB

        limits = assert_limits_hold(daemon)
        assert (limits["heap_size"], limits["address_bits"]) == (size, 64)
        assert daemon.handed_out()["GPU_FORCE_64BIT_PTR"] == "1"
        [device] = daemon.devices()
        assert device["size"] == size
        assert device["drivers"][0]["global_mem_size"] == 3 * GIB

    def test_half_the_heap_is_half_the_card_and_not_half_the_ceiling(self, gpumemd):
        driver = simulated.catalyst(radeon("R9 290", 4 * GIB))
        daemon = gpumemd("[defaults]\nheap_size = 50%\n", [driver])
        assert clinfo(daemon, {"GPU_MAX_HEAP_SIZE": 50})[0].global_mem_size == 2 * GIB
        assert assert_limits_hold(daemon)["heap_size"] == 2 * GIB

    def test_every_card_of_several_gives_all(self, gpumemd):
        first, *others = cards = [radeon("R9 290", 4 * GIB, bus) for bus in (1, 2, 3)]
        daemon = gpumemd(drivers=[simulated.catalyst(first.seen(address_bits=64), *others)])
        assert [shown.global_mem_size for shown in clinfo(daemon)] == [4 * GIB, 3 * GIB, 3 * GIB]
        for index, card in enumerate(cards):
            assert assert_limits_hold(daemon, card.pci, index)["heap_size"] == 4 * GIB

    def test_the_mode_in_force_is_told(self, gpumemd):
        driver = simulated.catalyst(radeon("R9 290X", 8 * GIB))
        daemon = gpumemd("[defaults]\npointer_mode = 32\n", [driver])
        limits = assert_limits_hold(daemon)
        assert (limits["heap_size"], limits["address_bits"]) == (3 * GIB, 32)
        assert daemon.devices()[0]["size"] == 8 * GIB

    def test_a_32_bit_program_gets_what_the_driver_would_give_it(self, gpumemd):
        daemon = gpumemd(drivers=[simulated.catalyst(radeon("R9 290X", 8 * GIB))])
        limits = daemon.limits(pointer_bits=32)
        assert (limits["heap_size"], limits["address_bits"]) == (3 * GIB, 32)
        assert 2 * GIB < limits["max_alloc_size"] <= 3 * GIB

    def test_a_program_without_the_environment_is_told_the_ceiling(self, gpumemd):
        daemon = gpumemd(drivers=[simulated.catalyst(radeon("R9 290", 4 * GIB))])
        limits = daemon.limits(untouched=True)
        assert (limits["heap_size"], limits["address_bits"]) == (3 * GIB, 32)
        assert try_buffers(daemon, limits["max_alloc_size"]) == 0


class TestLargeBuffers:
    def test_one_buffer_comes_near_the_size_of_the_card(self, gpumemd):
        driver = simulated.catalyst_without_vm(radeon("HD 6950", 2 * GIB), heap_percent=100)
        daemon = gpumemd(drivers=[driver])
        assert clinfo(daemon)[0].max_alloc_size == 512 * MIB
        assert try_buffers(daemon, GIB) == CL_INVALID_BUFFER_SIZE

        assert assert_limits_hold(daemon)["max_alloc_size"] >= 0.9 * 2 * GIB
        assert obeyed(daemon) == {"GPU_MAX_HEAP_SIZE", "GPU_MAX_ALLOC_PERCENT"}

    def test_the_variable_is_followed_through_its_rename(self, gpumemd):
        card = radeon("HD 7850", 2 * GIB)
        daemon = gpumemd(drivers=[simulated.catalyst_before_rename(card)])
        assert assert_limits_hold(daemon)["max_alloc_size"] >= 0.9 * card.size
        assert "GPU_SINGLE_ALLOC_PERCENT" not in obeyed(daemon)

        simulated.catalyst(card).install(daemon)
        daemon.call("Rescan")
        assert assert_limits_hold(daemon)["max_alloc_size"] >= 0.9 * card.size
        assert "GPU_SINGLE_ALLOC_PERCENT" in obeyed(daemon)
        assert "GPU_MAX_ALLOC_PERCENT" not in obeyed(daemon)

    def test_where_nothing_lifts_the_cap_the_data_is_split_safely(self, gpumemd):
        driver = simulated.catalyst(
            radeon("HD 6950", 2 * GIB),
            ceiling_32=512 * MIB, pointer_variable=None, alignment_bits=16 * KIB * 8,
        )
        daemon = gpumemd(drivers=[driver])
        assert assert_limits_hold(daemon)["max_alloc_size"] == 512 * MIB

        size = 1700 * MIB + 1
        fit = daemon.fit(size)
        assert (fit["verdict"], fit["passes"], fit["pieces"]) == ("pieces", 1, 4)
        assert fit["piece_size"] % (16 * KIB) == 0 and 4 * fit["piece_size"] >= size
        assert try_buffers(daemon, *[fit["piece_size"]] * 4, env=daemon.handed_out()) == 0


class TestTheApu:
    @pytest.mark.parametrize("kernel_driver", ["fglrx", "amdgpu"])
    def test_device_memory_and_host_memory_are_two_figures(self, gpumemd, kernel_driver):
        card = amd_card(512 * MIB, "A10-7850K", "0000:00:01.0", kernel_driver, gtt=8 * GIB)
        daemon = gpumemd(drivers=[simulated.catalyst(card, unified_memory=True)], start=False)
        daemon.host.set_memory(16 * GIB)
        daemon.start()
        assert clinfo(daemon)[0].global_mem_size == 512 * MIB
        assert try_buffers(daemon, 6 * GIB, host_pointer=True) == 0

        limits = assert_limits_hold(daemon)
        assert limits["heap_size"] == 512 * MIB
        assert 6 * GIB <= limits["host_memory_size"] <= 16 * GIB
        assert daemon.explain()["host_memory_size"] == limits["host_memory_size"]
        fit = daemon.fit(6 * GIB)
        assert (fit["verdict"], fit["fits_host_memory"]) == ("passes", True)
        assert not daemon.fit(17 * GIB)["fits_host_memory"]


class TestTheShrinkingHeap:
    SHRUNK = 838_860_800

    def catalyst_11_6(self, card):
        """It reports half of what it believes it has, and swaps the rest to the host."""
        return simulated.catalyst_without_vm(
            card, version="CAL 1.4.1417", memory=2 * self.SHRUNK, spills=True
        )

    @pytest.mark.parametrize("noticed_at", ["restart", "rescan"])
    def test_a_driver_update_that_changes_the_figures_is_told(self, gpumemd, noticed_at):
        card = radeon("HD 6950", 2 * GIB)
        daemon = gpumemd(drivers=[simulated.catalyst_without_vm(card, version="CAL 1.4.1385")])
        assert clinfo(daemon)[0][1:3] == (GIB, GIB // 4)

        self.catalyst_11_6(card).install(daemon)
        assert clinfo(daemon)[0][1:3] == (self.SHRUNK, self.SHRUNK // 4)
        if noticed_at == "restart":
            daemon.restart()
        else:
            daemon.call("Rescan")

        def tells(lines):
            facts = ("1.4.1385", "1.4.1417", "1 GiB", "800 MiB")
            return any(all(fact in line for fact in facts) for line in lines)

        assert tells(daemon.log.splitlines())
        daemon.restart()
        assert tells(daemon.explain()["drivers"][0]["notes"])

    def test_memory_that_is_swapped_to_the_host_does_not_count(self, gpumemd):
        card = radeon("HD 6950", 2 * GIB, reserved=2 * GIB - self.SHRUNK)
        daemon = gpumemd(drivers=[self.catalyst_11_6(card)])
        assert try_buffers(daemon, 1500 * MIB, env=daemon.handed_out()) == 0

        assert daemon.verify()["proof"]["spilled"]
        assert 0.95 * self.SHRUNK <= assert_limits_hold(daemon)["heap_size"] <= self.SHRUNK

    def test_only_a_small_reserve_is_kept_for_the_desktop(self, gpumemd):
        card = amd_card(2 * GIB, "HD 6950", kernel_driver="radeon", display=True)
        daemon = gpumemd(drivers=[simulated.catalyst_without_vm(card)])
        assert assert_limits_hold(daemon)["heap_size"] == 2 * GIB - 256 * MIB


class TestTheWrongTotal:
    @pytest.mark.parametrize("name, size", [
        ("HD 7970", 6 * GIB), ("R9 280X", 3 * GIB), ("HD 7950", 3 * GIB), ("R9 290X", 4 * GIB),
    ])
    def test_each_card_gets_its_own_total(self, gpumemd, name, size):
        daemon = gpumemd(drivers=[simulated.catalyst(radeon(name, size), ceiling_32=512 * MIB)])
        assert clinfo(daemon)[0].global_mem_size == 2_147_483_648
        assert assert_limits_hold(daemon)["heap_size"] == size

        [driver] = daemon.explain()["drivers"]
        assert driver["untouched"]["global_mem_size"] == 2_147_483_648
        assert driver["unlocked"]["global_mem_size"] == size
        assert "gpumemctl" in driver["next_step"]

    def test_the_total_is_one_to_plan_by(self, gpumemd):
        driver = simulated.catalyst(radeon("HD 7970", 6 * GIB), ceiling_32=512 * MIB)
        daemon = gpumemd(drivers=[driver])
        assert daemon.fit(5 * GIB)["passes"] == 1
        assert daemon.fit(10 * GIB)["passes"] == 2
        assert daemon.fit(5 * GIB, untouched=True)["passes"] == 3
