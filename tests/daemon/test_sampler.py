"""gpumem-sampler by itself, on simulated sources. test_live_use.py has it behind the daemon."""

import json
import signal

import pytest

from harness import GIB, MIB, Nvml, amd_card, h100, helper, intel_card


def request(root, card, source, **changes):
    target = {
        "device": "card", "source": source, "uuid": card.uuid, "pci": card.pci,
        "partition": card.parent is not None, "size": card.capacity, **changes,
    }
    return json.dumps({"host_root": str(root), "targets": [target]}) + "\n"


def sample(machine, card, source, **changes):
    line = request(machine.host.root, card, source, **changes)
    (result,) = json.loads(machine.run([helper("gpumem-sampler")], input=line).stdout)["samples"]
    return {**result, "processes": sorted((p["pid"], p["used"]) for p in result["processes"])}


def test_nvml_starts_once_and_lists_any_number_of_processes(machine):
    card = h100()
    nvml = Nvml(card)
    here = machine([nvml])
    for pid in range(1, 101):
        card.hold(MIB, pid)
    lines = request("", card, "nvml") * 3
    replies = here.run([helper("gpumem-sampler")], input=lines).stdout.splitlines()
    assert [len(json.loads(reply)["samples"][0]["processes"]) for reply in replies] == [100] * 3
    assert len(nvml.reached("init")) == 1


def test_a_desktop_is_not_computing(machine):
    card = h100()
    here = machine([Nvml(card)])
    card.hold(GIB, 10, graphics=True)
    assert not sample(here, card, "nvml")["computing"]
    card.hold(GIB, 10)
    result = sample(here, card, "nvml")
    assert result["computing"] and [pid for pid, _ in result["processes"]] == [10]


def test_a_mig_instance_is_never_measured_as_its_card(machine):
    card = h100()
    part = card.partition("MIG 1g.10gb", 10 * GIB)
    here = machine([Nvml(card)])
    part.hold(GIB, 10)
    assert sample(here, part, "nvml")["free"] == 9 * GIB
    assert sample(here, part, "nvml", uuid=None)["free"] is None
    assert sample(here, part, "fdinfo")["free"] is None


def test_a_forked_client_goes_to_the_process_that_kfd_charges(machine):
    card = amd_card(8 * GIB)
    here = machine([card])
    card.hold(GIB, 200)
    for pid in (100, 200):
        here.host.set_fdinfo(pid, 5, "amdgpu", card.pci, 7, {"memory-vram": "1048576 KiB"})
    result = sample(here, card, "amdgpu")
    assert (result["free"], result["processes"]) == (7 * GIB, [(200, GIB)])
    assert result["computing"]


def test_a_shared_buffer_is_used_but_charged_to_nobody(machine):
    card = intel_card(8 * GIB)
    here = machine([card])
    usage = {"resident-local0": "1024 MiB", "shared-local0": "256 MiB"}
    here.host.set_fdinfo(100, 5, "i915", card.pci, 7, usage)
    result = sample(here, card, "fdinfo")
    assert (result["free"], result["processes"]) == (7 * GIB, [(100, 768 * MIB)])


@pytest.mark.parametrize("pci", [None, "03:00.0", "..", "0000:03:00.0/../0000:03:00.0"])
def test_an_address_cannot_name_another_file(machine, pci):
    card = amd_card(8 * GIB)
    result = sample(machine([card]), card, "amdgpu", pci=pci)
    assert (result["free"], result["problem"]) == (None, "the card's full PCI address is not known")


def test_the_privileged_instance_takes_no_other_root(machine):
    card = amd_card(8 * GIB)
    here = machine([card])
    line = request(here.host.root, card, "amdgpu")
    result = here.run([helper("gpumem-sampler"), "--privileged"], input=line, status=77)
    assert result.stdout == "" and "only the real /sys and /proc" in result.stderr


@pytest.mark.slow
def test_a_request_that_hangs_ends_it(machine):
    card = h100()
    here = machine([Nvml(card, faults={"memory": {"hang": True}})])
    here.run([helper("gpumem-sampler")], input=request("", card, "nvml"), status=-signal.SIGALRM)


def test_a_bad_request_ends_it(machine):
    result = machine().run([helper("gpumem-sampler")], input="{}\n", status=65)
    assert "bad request" in result.stderr
