"""The environment that gpumemd hands out, and the limits that hold under it."""

import pytest

from harness import GIB, KIB, MIB, amd_card, assert_limits_hold, clinfo, h100, intel_card
from harness import nvidia_card, simulated

HEAP, OLD_ALLOC = "GPU_MAX_HEAP_SIZE", "GPU_MAX_ALLOC_PERCENT"
ALLOC, POINTERS = "GPU_SINGLE_ALLOC_PERCENT", "GPU_FORCE_64BIT_PTR"


@pytest.mark.parametrize("family, obeyed", [
    ("catalyst_without_vm", {HEAP, OLD_ALLOC}),
    ("catalyst_before_rename", {HEAP, OLD_ALLOC, POINTERS}),
    ("catalyst", {HEAP, ALLOC, POINTERS}),
    ("pal", {HEAP, ALLOC}),
    ("rocr_before_6_1", {ALLOC}),
    ("rocr", {HEAP, ALLOC}),
])
def test_each_amd_runtime_gives_all_and_its_variables_are_known(gpumemd, family, obeyed):
    daemon = gpumemd(drivers=[getattr(simulated, family)(amd_card(3 * GIB))])
    limits = assert_limits_hold(daemon)
    assert limits["heap_size"] == 3 * GIB and limits["max_alloc_size"] > 0.9 * 3 * GIB
    variables = daemon.explain()["drivers"][0]["variables"]
    assert {variable["name"]: variable["obeyed"] for variable in variables} == {
        name: name in obeyed for name in (HEAP, OLD_ALLOC, ALLOC, POINTERS)
    }


def test_what_a_variable_does_is_asked_and_not_read_from_the_version(gpumemd):
    daemon = gpumemd(drivers=[simulated.rocr(amd_card(8 * GIB), alloc_variable=OLD_ALLOC)])
    assert assert_limits_hold(daemon)["max_alloc_size"] > 0.95 * 8 * GIB


def test_an_unknown_driver_is_served_by_what_it_reports(gpumemd):
    daemon = gpumemd(drivers=[simulated.unknown(amd_card(8 * GIB), max_alloc=3 * GIB)])
    limits = assert_limits_hold(daemon)
    assert (limits["heap_size"], limits["max_alloc_size"]) == (8 * GIB, 3 * GIB)
    assert daemon.devices()[0]["drivers"][0]["family"] == "unknown"


def test_a_ceiling_that_no_variable_lifts_is_kept(gpumemd):
    daemon = gpumemd(drivers=[simulated.catalyst(amd_card(8 * GIB, "Ellesmere"))])
    assert assert_limits_hold(daemon)["max_alloc_size"] == 4_244_635_648
    assert daemon.fit(int(4.05 * GIB))["verdict"] == "pieces"


def test_amds_variables_are_not_handed_to_other_drivers(gpumemd):
    green, red = nvidia_card(4 * GIB, "GTX 760"), amd_card(4 * GIB)
    daemon = gpumemd(drivers=[simulated.nvidia(green, address_bits=32), simulated.catalyst(red)])
    assert daemon.handed_out(visible=[green.uuid]) == {}
    assert daemon.limits(green.uuid)["max_alloc_size"] == 1_073_741_824


def test_the_environment_serves_every_device_even_if_one_is_asked_about(gpumemd):
    old, new = amd_card(2 * GIB, "old"), amd_card(8 * GIB, "new", "0000:04:00.0")
    daemon = gpumemd(drivers=[simulated.catalyst_without_vm(old), simulated.rocr(new)])
    shown = clinfo(daemon, daemon.handed_out(device=old.pci))
    assert {device.name: device.max_alloc_size for device in shown} == {
        "old": 2 * GIB, "new": 8 * GIB,
    }


def test_one_cards_small_policy_does_not_shrink_another(gpumemd):
    small, large = amd_card(8 * GIB, "small"), amd_card(8 * GIB, "large", "0000:04:00.0")
    config = "[device it]\nmatch_name = small\nheap_size = 10%\nalloc_percent = 10\n"
    daemon = gpumemd(config, [simulated.rocr(small, large)])
    assert assert_limits_hold(daemon, small.pci, 0)["heap_size"] == 8 * GIB // 10
    assert assert_limits_hold(daemon, large.pci, 1)["heap_size"] == 8 * GIB
    assert daemon.call("GetLimits")["conflicts"] == []


class TestPointerModesInConflict:
    NARROW, WIDE = "0000:03:00.0", "0000:04:00.0"

    @pytest.fixture
    def daemon(self, gpumemd):
        cards = [amd_card(8 * GIB, pci=pci) for pci in (self.NARROW, self.WIDE)]
        config = f"[device narrow]\nmatch_id = {self.NARROW}\npointer_mode = 32\n"
        return gpumemd(config, [simulated.catalyst(*cards)])

    def test_the_conflict_is_named_and_the_limits_stay_true(self, daemon):
        [conflict] = daemon.call("GetLimits")["conflicts"]
        assert POINTERS in conflict and self.NARROW in conflict and self.WIDE in conflict
        assert assert_limits_hold(daemon, self.NARROW, 0)["heap_size"] < 4 * GIB
        assert_limits_hold(daemon, self.WIDE, 1)

    @pytest.mark.parametrize("visible, bits", [(NARROW, 32), (WIDE, 64)])
    def test_a_process_that_sees_one_card_has_none(self, daemon, visible, bits):
        reply = daemon.call("GetLimits", device=visible, visible=[visible])
        assert reply["conflicts"] == []
        assert reply["limits"][0]["address_bits"] == bits
        assert clinfo(daemon, reply["environment"])[0].address_bits == bits


@pytest.mark.parametrize("mode, driver", [
    (32, lambda: simulated.rocr(amd_card(8 * GIB))),
    (64, lambda: simulated.catalyst_without_vm(amd_card(2 * GIB))),
], ids=["32 on rocr", "64 before gcn"])
def test_a_pointer_mode_that_the_driver_ignores_is_said(gpumemd, mode, driver):
    daemon = gpumemd(f"[defaults]\npointer_mode = {mode}\n", [driver()])
    limits = assert_limits_hold(daemon)
    assert limits["address_bits"] != mode and limits["heap_size"] < 4 * GIB
    assert any("pointer_mode" in note for note in daemon.explain()["drivers"][0]["notes"])


@pytest.mark.parametrize("driver", [
    lambda: simulated.nvidia(h100()),
    lambda: simulated.rocr(amd_card(192 * GIB)),
    lambda: simulated.intel(intel_card(16 * GIB), unified_memory=True),
], ids=["nvidia", "rocr", "intel"])
def test_a_32_bit_programs_limits_fit_its_size_t(gpumemd, driver):
    limits = gpumemd(drivers=[driver()]).limits(pointer_bits=32)
    for size in ("heap_size", "max_alloc_size", "max_svm_alloc_size"):
        assert 2 * GIB < limits[size] < 2**32
    assert (limits["host_memory_size"] or 0) < 2**32


@pytest.mark.parametrize("size", [2 * GIB, 4 * GIB - KIB, 4 * GIB, 8 * GIB, 2**52])
def test_sizes_do_not_overflow(gpumemd, size):
    driver = simulated.unknown(amd_card(size), max_alloc=size)
    limits = gpumemd("[defaults]\nheap_size = 75%\nalloc_percent = 50\n", [driver]).limits()
    assert (limits["heap_size"], limits["max_alloc_size"]) == (size * 3 // 4, size * 3 // 8)


def test_a_largest_buffer_above_the_total_is_not_passed_on(gpumemd):
    assert_limits_hold(gpumemd(drivers=[simulated.unknown(amd_card(GIB), max_alloc=4 * GIB)]))


def test_the_largest_buffer_leaves_room_for_the_drivers_own_use(gpumemd):
    card = h100()
    driver = simulated.nvidia(card, max_alloc=card.capacity)
    assert assert_limits_hold(gpumemd(drivers=[driver]))["max_alloc_size"] > 0.98 * card.capacity


def test_a_percentage_refers_to_what_the_driver_can_give(gpumemd):
    driver = simulated.intel(intel_card(8 * GIB, "Arc A750"), memory=6_791_413_760)
    daemon = gpumemd("[defaults]\nheap_size = 50%\n", [driver])
    assert daemon.limits()["heap_size"] == 6_791_413_760 // 2


class TestSharedMemory:
    def start(self, gpumemd, card, host_memory, config="", **traits):
        daemon = gpumemd(config, [simulated.rocr(card, unified_memory=True, **traits)], start=False)
        daemon.host.set_memory(host_memory)
        daemon.start()
        return daemon

    def test_a_small_carve_out_is_shown_beside_the_gtt(self, gpumemd):
        limits = self.start(gpumemd, amd_card(256 * MIB, gtt=3 * GIB), 8 * GIB).limits()
        assert (limits["heap_size"], limits["host_memory_size"]) == (256 * MIB, 3 * GIB)

    def test_an_admin_can_say_how_much_host_memory_is_reached(self, gpumemd):
        config = "[defaults]\nhost_memory_size = 6G\n"
        daemon = self.start(gpumemd, amd_card(256 * MIB, gtt=3 * GIB), 8 * GIB, config)
        assert daemon.limits()["host_memory_size"] == 6 * GIB

    def test_two_pools_over_the_same_ram_do_not_add_up_to_more_than_it(self, gpumemd):
        card = amd_card(8 * GIB, "Strix Halo", gtt=124 * GIB)
        daemon = self.start(gpumemd, card, 120 * GIB, memory=132 * GIB)
        limits = daemon.limits()
        assert limits["heap_size"] <= 128 * GIB and limits["host_memory_size"] <= 120 * GIB

    def test_a_carve_out_larger_than_what_is_left_to_the_host_is_all_there(self, gpumemd):
        daemon = self.start(gpumemd, amd_card(96 * GIB, "Strix Halo", gtt=16 * GIB), 32 * GIB)
        assert daemon.limits()["heap_size"] == 96 * GIB
        assert daemon.call("GetCapacity")["capacity"][0]["available"] == 96 * GIB
