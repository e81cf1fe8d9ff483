"""gpumem-verify by itself, on real and simulated drivers."""

import json
import os
import signal

import pytest

from harness import GIB, MIB, Nvml, amd_card, clover, h100, helper, intel_card, pocl, rusticl
from harness import simulated, wait_until


def command(machine, driver, most_total, most_buffer=None, card=None, source=None, index=0):
    lines = machine.run([helper("gpumem-probe"), "opencl", driver.library]).stdout.splitlines()
    device = json.loads(lines[index])["device"]
    target = source and {
        "device": "card", "source": source, "uuid": card.uuid, "pci": card.pci,
        "partition": False, "size": card.capacity,
    }
    return [helper("gpumem-verify"), json.dumps({
        **{key: device[key] for key in ("platform", "key", "ordinal")},
        "host_root": str(machine.host.root), "library": str(driver.library), "target": target,
        "most_total": most_total, "most_buffer": most_buffer or most_total,
    })]


def verify(machine, *arguments, **options):
    """The last line's proof or problem, and the progress before it."""
    output = machine.run(command(machine, *arguments, **options)).stdout
    *lines, last = map(json.loads, output.splitlines())
    return last["proof"] or last["problem"], "\n".join(line["progress"] for line in lines)


def just_under(size, limit, bound):
    return limit - max(bound // 2048, MIB) <= size <= limit


@pytest.mark.parametrize("driver", [pocl, rusticl, clover])
def test_real_drivers(machine, driver):
    driver = driver()
    proof, _ = verify(machine([driver]), driver, 96 * MIB, 50 * MIB + 3)
    assert proof == {
        "max_alloc_size": 50 * MIB + 3, "total_size": 96 * MIB, "max_alloc_is_ceiling": False,
        "total_is_ceiling": False, "spilled": False, "overhead": None,
    }


def test_an_h100_gives_all_but_its_overhead(machine):
    card = h100()
    driver = simulated.nvidia(card)
    proof, _ = verify(machine([driver, Nvml(card)]), driver, card.capacity, None, card, "nvml")
    assert 518 * MIB <= proof["overhead"] <= 520 * MIB
    assert just_under(proof["max_alloc_size"], card.capacity - 518 * MIB, card.capacity)
    assert proof["total_size"] == proof["max_alloc_size"]
    assert not (proof["max_alloc_is_ceiling"] or proof["total_is_ceiling"] or proof["spilled"])


def test_the_overhead_leaves_a_size_that_works(machine):
    card = h100()
    driver = simulated.nvidia(card, largest_working_buffer=card.capacity - 560 * MIB)
    proof, _ = verify(machine([driver, Nvml(card)]), driver, card.capacity, None, card, "nvml")
    assert card.capacity - proof["overhead"] == proof["max_alloc_size"]
    assert not proof["max_alloc_is_ceiling"]


def test_a_driver_that_keeps_to_its_word_has_that_ceiling(machine):
    card = h100()
    driver = simulated.nvidia(card, accepts_any_buffer=False)
    proof, progress = verify(
        machine([driver, Nvml(card)]), driver, card.capacity, None, card, "nvml"
    )
    assert (proof["max_alloc_size"], proof["max_alloc_is_ceiling"]) == (card.capacity // 4, True)
    assert proof["total_size"] > card.capacity * 0.99
    assert "CL_INVALID_BUFFER_SIZE" in progress


@pytest.mark.parametrize("trait, cause", [
    ("kernel_offsets_wrap_at", "wrong data"), ("largest_working_buffer", "failed with"),
])
def test_a_limit_below_the_reported_one_is_found(machine, trait, cause):
    driver = simulated.unknown(intel_card(16 * GIB), max_alloc=15 * GIB, **{trait: 4 * GIB})
    proof, progress = verify(machine([driver]), driver, 15 * GIB)
    assert just_under(proof["max_alloc_size"], 4 * GIB, 15 * GIB)
    assert proof["max_alloc_is_ceiling"]
    assert proof["total_size"] == 15 * GIB
    assert cause in progress


@pytest.mark.parametrize("source", ["amdgpu", None], ids=["sysfs tells", "the driver tells"])
def test_a_spill_to_the_host_does_not_count(machine, source):
    card = amd_card(8 * GIB, reserved=2 * GIB)
    driver = simulated.rocr(card)
    proof, progress = verify(machine([driver]), driver, 8 * GIB, 4 * GIB, card, source)
    assert proof["spilled"] and proof["total_is_ceiling"]
    assert 6 * GIB - 16 * MIB <= proof["total_size"] <= 6 * GIB
    assert "is on the device" in progress


def test_a_source_that_sees_nothing_is_not_taken_for_a_spill(machine):
    card = intel_card(8 * GIB)
    driver = simulated.intel(card)
    proof, progress = verify(machine([driver]), driver, 4 * GIB, 2 * GIB, card, "fdinfo")
    assert (proof["total_size"], proof["spilled"], proof["overhead"]) == (4 * GIB, False, None)
    assert "a spill would go unseen" in progress


def test_the_right_twin_is_proved(machine):
    cards = [intel_card(size, pci=None) for size in (GIB, 4 * GIB)]
    driver = simulated.unknown(*cards)
    proof, _ = verify(machine([driver]), driver, 3 * GIB, 128 * MIB, index=1)
    assert proof["total_size"] == 3 * GIB


@pytest.mark.parametrize("point, fault, cause", [
    ("context", {"error": -5}, "creating a context failed with CL_OUT_OF_RESOURCES"),
    ("build", {"error": -11}, "building the kernels failed"),
    ("kernel", {"crash": True}, "the driver crashed"),
    ("kernel", {"exit": 0}, "the driver exited"),
])
def test_a_broken_driver_proves_nothing(machine, point, fault, cause):
    driver = simulated.unknown(amd_card(GIB), faults={point: fault})
    problem, _ = verify(machine([driver]), driver, GIB)
    assert cause in problem


def test_a_hung_trial_dies_with_the_verifier(machine):
    driver = simulated.unknown(amd_card(GIB), faults={"kernel": {"hang": True}})
    here = machine([driver])
    verifier = here.spawn(command(here, driver, GIB))
    (trial,) = wait_until(lambda: driver.reached("kernel"))
    os.kill(verifier.pid, signal.SIGKILL)
    # The trial shares the pipe, which ends only once both have gone.
    assert trial != verifier.pid and "proof\":{" not in verifier.communicate(timeout=60)[0]
