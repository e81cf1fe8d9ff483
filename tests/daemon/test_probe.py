"""gpumem-probe by itself, on real and simulated drivers."""

import json
import struct
import uuid

import pytest

from harness import GIB, MIB, Nvml, amd_card, clover, h100, helper, pocl, rusticl, simulated
from harness.loader import clinfo
from harness.queries import KHRONOS_PCI, KHRONOS_UUID, NVIDIA_QUERIES


@pytest.fixture
def probe(machine):
    """Gives the devices and the problems of a probe that ends as it should."""
    def run(driver):
        here = machine([driver])
        arguments = ["nvml"] if isinstance(driver, Nvml) else ["opencl", driver.library]
        output = here.run([helper("gpumem-probe"), *arguments]).stdout
        *lines, last = map(json.loads, output.splitlines())
        assert last["done"]
        return (
            [line["device"] for line in lines if line["device"]],
            [line["problem"] for line in lines if line["problem"]],
        )

    return run


@pytest.mark.parametrize("driver, platform", [
    (pocl, "Portable Computing Language"), (rusticl, "rusticl"), (clover, "Clover"),
])
def test_real_drivers(probe, machine, driver, platform):
    (device,), problems = probe(driver())
    [(_, size, *_)] = clinfo(machine([driver()]))
    assert (device["platform"], device["figures"]["global_mem_size"]) == (platform, size)
    assert (device["type"], device["unified_memory"], device["pci"]) == ("cpu", True, None)
    assert problems == []


def test_twins_share_a_key(probe):
    (first, second), _ = probe(pocl(devices=2))
    assert first["key"] == second["key"]
    assert (first["ordinal"], second["ordinal"]) == (0, 1)


def test_opencl_and_nvml_agree_on_a_card(probe):
    card = h100("0001:c1:00.0", display=True)
    driver = simulated.nvidia(card)
    (opencl,), _ = probe(driver)
    (cuda,), _ = probe(Nvml(card))
    for device in (opencl, cuda):
        assert (device["key"], device["uuid"], device["pci"]) == (card.uuid, card.uuid, card.pci)
        assert device["figures"]["global_mem_size"] == card.capacity
    assert (opencl["alignment"], opencl["svm"]) == (512, True)
    assert (cuda["physical_size"], cuda["drives_display"]) == (card.size, True)
    assert cuda["nodes"] == ["/dev/nvidia0", "/dev/nvidiactl"]
    assert driver.reached("context") == driver.reached("unload") == []


@pytest.mark.parametrize("tells_domain, pci", [(True, "0002:41:03.0"), (False, "41:03.0")])
def test_old_nvidia_drivers_give_only_an_address(probe, tells_domain, pci):
    card = h100("0002:41:03.0")
    (device,), _ = probe(
        simulated.nvidia(card, extensions=[NVIDIA_QUERIES], tells_domain=tells_domain)
    )
    assert (device["uuid"], device["pci"], device["key"]) == (None, pci, pci)


@pytest.mark.parametrize("board, name", [
    ("Radeon RX 6700 XT", "Radeon RX 6700 XT"), ("Device 73df", "gfx1031"), ("", "gfx1031"),
])
def test_amd_gives_a_board_name_and_no_domain(probe, board, name):
    card = amd_card(12 * GIB, "gfx1031", "0001:c3:00.0")
    (device,), _ = probe(simulated.rocr(card, board_name=board))
    assert (device["name"], device["pci"]) == (name, "c3:00.0")


@pytest.mark.parametrize("placeholder", [
    bytes(16), b"\xff" * 16, b"mesa24.0.9".ljust(16, b"\0"), struct.pack("4I", 0, 3, 0, 0),
])
def test_placeholders_are_unknown(probe, placeholder):
    (device,), _ = probe(simulated.unknown(
        amd_card(GIB), extensions=[KHRONOS_UUID, KHRONOS_PCI],
        uuid=str(uuid.UUID(bytes=placeholder)), pci="0000:00:00.0",
    ))
    assert (device["uuid"], device["pci"], device["key"]) == (None, None, "Radeon")


def test_a_query_counts_only_with_its_extension(probe):
    answers = {0x410F: struct.pack("4I", 0, 3, 0, 0)}
    (device,), _ = probe(simulated.unknown(amd_card(GIB), extensions=[], answers=answers))
    assert device["pci"] is None


@pytest.mark.parametrize("raw, name", [
    (b"  Iris \0junk", "Iris"), (b"\xf8RTX\x1b[2J", "?RTX?[2J"), (b"x" * 5000, "x" * 255),
])
def test_names_are_cleaned(probe, raw, name):
    (device,), _ = probe(simulated.unknown(amd_card(GIB), name=raw))
    assert device["name"] == name


def test_a_mig_card_shows_only_its_instances(probe):
    card = h100()
    parts = [card.partition(f"{card.name} MIG 1g.10gb", 9984 * MIB) for _ in range(2)]
    devices, _ = probe(Nvml(card))
    assert [(d["uuid"], d["partition"], d["figures"]["global_mem_size"]) for d in devices] == [
        (part.uuid, True, part.size) for part in parts
    ]
    (device,), _ = probe(simulated.nvidia(parts[0]))
    assert device["partition"]


def test_compute_instances_name_the_gpu_instance_whose_memory_they_share(probe):
    first, second = h100(), h100("0000:02:00.0")
    first.compute_instances("H100 MIG 1c.3g.40gb", 40192 * MIB, 2)
    for card in (first, second):
        card.partition("H100 MIG 1g.10gb", 9984 * MIB)
    devices, _ = probe(Nvml(first, second, h100("0000:03:00.0")))
    assert [device.get("gpu_instance") for device in devices] == [
        f"{first.pci}/gi1", f"{first.pci}/gi1", f"{first.pci}/gi3", f"{second.pci}/gi1", None,
    ]


def test_what_a_driver_prints_stays_out_of_the_stream(probe):
    devices, problems = probe(simulated.nvidia(h100(), faults={"platforms": {"noise": "{oops"}}))
    assert (len(devices), problems) == (1, [])


def test_having_no_device_is_no_problem(probe):
    assert probe(simulated.nvidia()) == ([], [])
    assert probe(simulated.nvidia(h100(), faults={"platforms": {"error": -1001}})) == ([], [])
    assert probe(Nvml(h100(), faults={"init": {"error": 9}})) == ([], [])


def test_errors_keep_their_cause(probe):
    _, (problem,) = probe(simulated.nvidia(h100(), faults={"devices": {"error": -6}}))
    assert "CL_OUT_OF_HOST_MEMORY (-6)" in problem
    _, (problem,) = probe(Nvml(h100(), faults={"init": {"error": 18}}))
    assert "NVML error 18" in problem


@pytest.mark.parametrize("library, cause", [
    ("libgpumem-absent.so", "No such file"), ("libc.so.6", "not an OpenCL driver"),
])
def test_a_library_that_is_no_driver(machine, library, cause):
    output = machine().run([helper("gpumem-probe"), "opencl", library]).stdout
    assert cause in json.loads(output.splitlines()[0])["problem"]


def test_a_device_that_fails_hides_no_other(probe):
    cards = [amd_card(GIB).seen(memory=0), amd_card(GIB, pci="0000:04:00.0")]
    (device,), (problem,) = probe(simulated.unknown(*cards))
    assert device["ordinal"] == 1
    assert problem.startswith("device 0: reading its memory size gave 0 bytes")


def test_a_crash_on_the_second_card_leaves_the_first(machine):
    second = amd_card(GIB, pci="0000:04:00.0").seen(fault_point="second")
    driver = simulated.rocr(amd_card(GIB), second, faults={"second": {"crash": True}})
    result = machine([driver]).run([helper("gpumem-probe"), "opencl", driver.library], status=None)
    assert result.returncode != 0
    assert [json.loads(line)["device"]["pci"] for line in result.stdout.splitlines()] == ["03:00.0"]
