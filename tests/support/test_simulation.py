"""The simulated drivers behave as the real ones are known to. Other tests rest on that."""

import pytest

from harness import GIB, MIB, amd_card, clinfo, h100, intel_card, need_program, simulated
from harness import try_buffers, wait_until


def figures(machine, **env):
    return [device[1:] for device in clinfo(machine, env)]


@pytest.mark.parametrize("value, percent", [
    ("50", 50), ("50%", 50), ("1", 1), ("250", 100), ("-1", 100), ("", 0), ("junk", 0),
])
def test_amd_reads_a_percentage_as_atoi_does(machine, value, percent):
    host = machine([simulated.rocr(amd_card(100 * GIB))])
    assert clinfo(host, {"GPU_MAX_HEAP_SIZE": value})[0].global_mem_size == percent * GIB


def test_rocr_gives_the_figures_of_a_real_rx_6700_xt(machine):
    host = machine([simulated.rocr_before_6_1(amd_card(12_868_124_672))])
    assert figures(host, GPU_MAX_HEAP_SIZE=50) == [(12_868_124_672, 10_937_905_968, 64)]


def test_catalyst_reads_one_name_of_the_renamed_variable(machine):
    old = machine([simulated.catalyst_before_rename(amd_card(2 * GIB))])
    new = machine([simulated.catalyst(amd_card(2 * GIB))])
    both = {"GPU_MAX_ALLOC_PERCENT": 50, "GPU_SINGLE_ALLOC_PERCENT": 25}
    assert figures(old, **both) == [(2 * GIB, GIB, 32)]
    assert figures(new, **both) == [(2 * GIB, 512 * MIB, 32)]


def test_catalyst_has_a_floor_and_caps_the_total_at_four_buffers(machine):
    host = machine([simulated.catalyst(amd_card(2 * GIB))])
    assert figures(host, GPU_SINGLE_ALLOC_PERCENT=1) == [(512 * MIB, 128 * MIB, 32)]


def test_rocr_filters_then_indexes_what_is_left(machine):
    cards = [amd_card(GIB, f"card {n}", f"0000:0{n + 1}:00.0") for n in range(3)]
    host = machine([simulated.rocr(*cards)])
    shown = clinfo(host, {"ROCR_VISIBLE_DEVICES": "2,0", "GPU_DEVICE_ORDINAL": "0,x,1"})
    assert [device.name for device in shown] == ["card 2"]
    assert clinfo(host, {"ROCR_VISIBLE_DEVICES": ""}) == []


def test_nvidia_filters_by_uuid(machine):
    first, second = h100(), h100("0000:02:00.0")
    host = machine([simulated.nvidia(first, second.seen(name="second"))])
    shown = clinfo(host, {"CUDA_VISIBLE_DEVICES": second.nvidia_uuid})
    assert shown == [("second", 85_017_493_504, 21_254_373_376, 64)]


def test_clinfo_lists_several_drivers_in_full(machine):
    drivers = [
        simulated.nvidia(h100()), simulated.rocr(amd_card(GIB)), simulated.intel(intel_card(GIB)),
    ]
    output = machine(drivers).run([need_program("clinfo")], foreign=True).stdout
    assert all(driver.traits["platform"] in output for driver in drivers)
    assert all(driver.reached("context") for driver in drivers)


def test_nvidia_accepts_any_buffer_and_fails_when_the_card_is_full(machine):
    card = h100()
    host = machine([simulated.nvidia(card)])
    assert try_buffers(host, card.capacity * 9 // 10) == 0
    assert try_buffers(host, card.capacity) == -4
    card.hold(70 * GIB, pid=1234)
    assert try_buffers(host, 15 * GIB) == -4


def test_amd_exempts_host_pointers_from_the_largest_buffer(machine):
    host = machine([simulated.catalyst(amd_card(GIB))])
    assert try_buffers(host, 2 * GIB) == -61
    assert try_buffers(host, 2 * GIB, host_pointer=True) == 0


def test_rocr_spills_where_pal_fails_and_memory_comes_back(machine):
    card = amd_card(4 * GIB)
    assert try_buffers(machine([simulated.pal(card)]), 3 * GIB, 3 * GIB) == -4
    host = machine([simulated.rocr(card)])
    assert try_buffers(host, 3 * GIB, 3 * GIB) == 0
    used = host.host.pci_devices / card.pci / "mem_info_vram_used"
    wait_until(lambda: used.read_text() == "0\n")
