"""What programs really use, as GetCapacity counts it. Every GPU here is simulated."""

import os
import signal
import sys

import pytest

from harness import GIB, MIB, Nvml, amd_card, h100, intel_card, pocl, simulated, wait_until

# Reserves, then starts a child that does nothing, and prints the child's pid.
PARENT = """
import json, os, socket, subprocess, sys
connection = socket.socket(socket.AF_UNIX)
connection.connect(os.environ["GPUMEM_SOCKET"])
call = {"method": "io.gpumem.Reserve", "parameters": {"size": int(sys.argv[1])}}
connection.sendall(json.dumps(call).encode() + b"\\n")
assert "error" not in json.loads(connection.makefile().readline())
child = subprocess.Popen(["cat"])
print(child.pid, flush=True)
child.wait()
"""


def capacity(daemon):
    (only,) = daemon.call("GetCapacity")["capacity"]
    return only


def settles(daemon, **expected):
    """Waits for those figures: a query may be answered from a sample that is 100 ms old."""
    seen = {}

    def matches():
        seen.update(capacity(daemon))
        return expected.items() <= seen.items()

    try:
        wait_until(matches, timeout=20)
    except AssertionError:
        pytest.fail(f"expected {expected}, but the capacity stayed {seen}")
    return seen


def holder(daemon, size):
    """The pid of a new process that has reserved that much."""
    client = daemon.connect(own_process=True)
    client.call("Reserve", size=size)
    return client.process.pid


def stranger(daemon):
    return daemon.spawn(["cat"]).pid


class Rig:
    """A daemon with one card, and a way to say how much of it a process uses."""

    def __init__(self, gpumemd, source):
        self.source = source
        if source == "nvml":
            self.card = h100()
            self.nvml = Nvml(self.card)
            drivers = [simulated.nvidia(self.card), self.nvml]
        elif source == "amdgpu":
            self.card = amd_card(16 * GIB)
            drivers = [simulated.rocr(self.card)]
        else:
            self.card = intel_card(16 * GIB)
            drivers = [simulated.intel(self.card)]
        self.daemon = gpumemd(drivers=drivers)
        self.heap = capacity(self.daemon)["heap_size"]

    def use(self, pid, size):
        """On amdgpu, KFD and fdinfo both show the memory, as they do on a real card."""
        if self.source != "fdinfo":
            self.card.hold(size, pid)
        if self.source != "nvml":
            key = "resident-vram" if self.source == "amdgpu" else "resident-local0"
            self.daemon.host.set_fdinfo(
                pid, 5, self.card.kernel_driver, self.card.pci, pid, {key: f"{size // MIB} MiB"}
            )


@pytest.fixture(params=["nvml", "amdgpu", "fdinfo"])
def rig(gpumemd, request):
    return Rig(gpumemd, request.param)


@pytest.fixture
def nvidia(gpumemd):
    return Rig(gpumemd, "nvml")


def test_the_whole_heap_of_an_idle_card_can_be_reserved(rig):
    settles(rig.daemon, source=rig.source, other_use=0, available=rig.heap)
    holder(rig.daemon, rig.heap)
    settles(rig.daemon, reserved=rig.heap, available=0)


def test_the_kernels_own_use_of_an_idle_card_blocks_nothing(gpumemd):
    rig = Rig(gpumemd, "amdgpu")
    rig.card.hold(11 * MIB)
    holder(rig.daemon, rig.heap)
    settles(rig.daemon, reserved=rig.heap, available=0)


def test_a_program_that_never_heard_of_gpumem_counts(rig):
    pid = stranger(rig.daemon)
    rig.use(pid, 3 * GIB)
    settles(rig.daemon, reserved=0, other_use=3 * GIB, available=rig.heap - 3 * GIB)
    rig.use(pid, 0)
    settles(rig.daemon, other_use=0, available=rig.heap)


def test_a_reservations_own_use_is_not_counted_twice(rig):
    rig.use(holder(rig.daemon, 4 * GIB), 3 * GIB)
    rig.use(stranger(rig.daemon), GIB)
    settles(rig.daemon, reserved=4 * GIB, other_use=GIB, available=rig.heap - 5 * GIB)
    (reservation,) = rig.daemon.call("ListReservations")["reservations"]
    assert reservation["grants"][0]["used"] == 3 * GIB


def test_an_overrun_counts_in_full(rig):
    rig.use(holder(rig.daemon, GIB), 3 * GIB)
    settles(rig.daemon, reserved=3 * GIB, other_use=0, available=rig.heap - 3 * GIB)


def test_a_childs_use_is_its_parents_reservations(rig):
    parent = rig.daemon.spawn([sys.executable, "-c", PARENT, 4 * GIB])
    rig.use(int(parent.stdout.readline()), 3 * GIB)
    rig.use(parent.pid, 2 * GIB)
    settles(rig.daemon, reserved=5 * GIB, other_use=0)


def test_a_process_with_two_reservations_is_counted_once(rig):
    client = rig.daemon.connect(own_process=True)
    for _ in range(2):
        client.call("Reserve", size=2 * GIB)
    rig.use(client.process.pid, 3 * GIB)
    rig.use(stranger(rig.daemon), GIB)
    settles(rig.daemon, reserved=4 * GIB, other_use=GIB)


def test_an_admission_sees_use_that_began_just_before(rig):
    pid = stranger(rig.daemon)
    for _ in range(5):
        rig.use(pid, 0)
        settles(rig.daemon, other_use=0)
        rig.use(pid, 4 * GIB)
        error = rig.daemon.error("Reserve", size=rig.heap - GIB)
        assert error.name == "NotEnoughMemory"
        assert error.parameters["available"] == rig.heap - 4 * GIB


def test_a_query_gets_a_recent_figure(nvidia):
    ages = [capacity(nvidia.daemon)["age_ms"] for _ in range(200)]
    # A busy machine may hold up a reply, but not most of them.
    assert sorted(ages)[len(ages) // 2] <= 100


def test_use_that_cannot_be_attributed_leaves_less_available(gpumemd):
    card = h100()
    daemon = gpumemd(drivers=[simulated.nvidia(card), Nvml(card, hides_process_use=True)])
    card.hold(3 * GIB, holder(daemon, 4 * GIB))
    settles(daemon, reserved=4 * GIB, other_use=3 * GIB)


def test_one_drm_client_is_counted_once(gpumemd):
    rig = Rig(gpumemd, "fdinfo")
    usage = {"resident-local0": "1024 MiB", "resident-system0": "512 MiB"}
    for pid in (stranger(rig.daemon), stranger(rig.daemon)):
        for fd in (5, 6):
            rig.daemon.host.set_fdinfo(pid, fd, "i915", rig.card.pci, 7, usage)
        rig.daemon.host.set_fdinfo(pid, 7, "i915", "0000:09:00.0", 8, usage)
    settles(rig.daemon, other_use=GIB)


def test_a_process_that_cannot_be_read_is_said(gpumemd):
    rig = Rig(gpumemd, "fdinfo")
    rig.daemon.host.write("proc/77/fdinfo", "no directory, even for root")
    settles(rig.daemon, source="fdinfo-partial")


def test_each_mig_instance_has_its_own_use(gpumemd):
    card = h100()
    parts = [card.partition(f"{card.name} MIG 1g.10gb", 10 * GIB) for _ in range(2)]
    daemon = gpumemd(drivers=[simulated.nvidia(*parts), Nvml(card)])
    parts[1].hold(GIB, stranger(daemon))

    def available():
        return {c["device"]: c["available"] for c in daemon.call("GetCapacity")["capacity"]}

    wait_until(lambda: available() == {parts[0].uuid: 10 * GIB, parts[1].uuid: 9 * GIB})


def test_a_cpu_device_is_bounded_by_the_hosts_memory(gpumemd):
    daemon = gpumemd(drivers=[pocl(gib=2)])
    settles(daemon, source="host", other_use=None, available=2 * GIB)
    daemon.host.set_memory(64 * GIB, available=GIB)
    holder(daemon, 256 * MIB)
    settles(daemon, available=768 * MIB)


@pytest.mark.parametrize("fault", [{"error": 15}, {"crash": True}, {"hang": True}], ids=str)
def test_a_source_that_stops_answering_is_not_free_memory(nvidia, fault):
    daemon = nvidia.daemon
    cure = daemon.directory / "cure"
    nvidia.nvml.set_faults(memory={**fault, "until": cure})
    settles(daemon, available=None, other_use=None)
    assert daemon.error("Reserve", size=MIB).name == "NotEnoughMemory"
    assert daemon.call("GetLimits")["limits"][0]["heap_size"] == nvidia.heap
    cure.touch()
    settles(daemon, available=nvidia.heap)


def test_a_hung_sampler_stalls_no_other_client(nvidia):
    daemon = nvidia.daemon
    nvidia.nvml.set_faults(processes={"hang": True})
    before = len(nvidia.nvml.reached("processes"))
    waiting = daemon.connect()
    waiting.send("Reserve", {"size": GIB})
    wait_until(lambda: len(nvidia.nvml.reached("processes")) > before)
    assert len(daemon.devices()) == 1
    assert waiting.receive()["error"] == "io.gpumem.NotEnoughMemory"


def test_a_sampler_that_was_killed_is_replaced(nvidia):
    sampler = nvidia.nvml.reached("processes")[-1]
    assert sampler != nvidia.daemon.process.pid
    os.kill(sampler, signal.SIGKILL)
    nvidia.use(stranger(nvidia.daemon), GIB)
    settles(nvidia.daemon, other_use=GIB)


@pytest.mark.slow
def test_a_sampler_that_is_known_to_start_slowly_is_waited_for(gpumemd):
    rig = Rig(gpumemd, "nvml")
    rig.nvml.set_faults(init={"delay_ms": 3500})

    def end_sampler():
        sampler = rig.nvml.reached("processes")[-1]
        os.kill(sampler, signal.SIGKILL)
        wait_until(lambda: not os.path.exists(f"/proc/{sampler}"), "the sampler to end")

    end_sampler()
    rig.daemon.call("Reserve", size=GIB, wait_ms=60_000)
    end_sampler()
    rig.daemon.call("Reserve", size=GIB)


@pytest.mark.slow
def test_a_sampler_that_nobody_needs_leaves(nvidia):
    sampler = nvidia.nvml.reached("processes")[-1]
    wait_until(lambda: not os.path.exists(f"/proc/{sampler}"), "the sampler to leave", timeout=120)


def test_a_card_whose_files_vanish_is_not_free_memory(gpumemd):
    rig = Rig(gpumemd, "amdgpu")
    rig.card.unplug()
    settles(rig.daemon, available=None)


def test_the_daemon_loads_no_vendor_library(nvidia):
    with open(f"/proc/{nvidia.daemon.process.pid}/maps") as maps:
        assert str(nvidia.daemon.libraries) not in maps.read()
