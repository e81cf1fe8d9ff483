"""Failed allocations and failed writes: nothing is lost, and nothing is wrongly acknowledged."""

import contextlib
import itertools
import json
import mmap
import os
import resource
import signal
import socket
import struct

import pytest

from faults.crowd import FULL, close_descriptors, request, tell_figure
from harness import (
    BUILD_DIR, GIB, MIB, SANITIZED, SOURCE_DIR, amd_card, built, need_program, run, simulated,
    wait_until,
)
from harness.reserving import FIRST, plain_cards, reservations, reserve

without_sanitizer = pytest.mark.skipif(SANITIZED, reason="under the sanitizers: malloc is theirs")

# Longer than json-c's first buffer, whose growth it does not check.
LONG_NAME = "a name that is long enough to need a second allocation or a third, " * 2


def books(caller):
    """What must survive, with no id or figure that differs from run to run."""
    return sorted(
        (each["name"] or "", each["grants"][0]["size"], len(each["pids"]), each["enforced"])
        for each in reservations(caller)
    )


def set_up_books(daemon):
    """Returns the id of the one reservation that is left."""
    for each in reservations(daemon):
        if not each["parent"]:
            daemon.call("Release", id=each["id"])
    return reserve(daemon, GIB, name="old")["id"]


BEFORE = [("old", GIB, 0, [])]

# Each is the method, its parameters given the id of "old", and the books afterwards.
CHANGES = {
    "reserve": ("Reserve", lambda id: {"size": MIB, "name": LONG_NAME, "devices": [FIRST]},
                [(LONG_NAME, MIB, 0, []), *BEFORE]),
    "nest": ("Reserve", lambda id: {"size": MIB, "parent": id},
             [("", MIB, 1, []), ("old", GIB, 1, [])]),
    "grow": ("Resize", lambda id: {"id": id, "size": 2 * GIB}, [("old", 2 * GIB, 0, [])]),
    "shrink": ("Resize", lambda id: {"id": id, "size": MIB}, [("old", MIB, 0, [])]),
    "join": ("Join", lambda id: {"id": id}, [("old", GIB, 1, [])]),
    "attach": ("Attach", lambda id: {"api": "opencl", "id": id}, [("old", GIB, 1, ["opencl"])]),
    "release": ("Release", lambda id: {"id": id}, []),
}
# What these two leave if they are cut short: the caller has joined, as it was about to anyway.
JOINED = [("old", GIB, 1, [])]


# Allocations


class Scarcity:
    """Gives tests/support/faults/scarcity.c its cue."""

    LAYOUT = struct.Struct("4q")

    def __init__(self, directory):
        path = directory / "scarcity"
        path.write_bytes(bytes(self.LAYOUT.size))
        with path.open("r+b") as file:
            self._shared = mmap.mmap(file.fileno(), 0)
        preload = built("tests/support/faults/scarcity.so")
        self.environment = {"LD_PRELOAD": preload, "SCARCITY": path}

    def fail(self, nth):
        self.LAYOUT.pack_into(self._shared, 0, nth, 0, 0, 0)

    def end(self):
        """Whether an allocation failed."""
        self._shared[:8] = bytes(8)
        return self.LAYOUT.unpack_from(self._shared)[2] > 0


@pytest.fixture
def scarcity(workdir):
    return Scarcity(workdir)


def each_allocation(stride):
    return itertools.count(1, 1 if FULL else stride)


def has_ended(daemon):
    """It may do that even just after a reply, but only on purpose. libuv's way is to abort."""
    try:
        daemon.call("GetStatistics")
    except (AssertionError, OSError):
        assert daemon.process.wait() in [os.EX_OSERR, -signal.SIGABRT]
        return True
    return False


def restart_after_failure(daemon, scarcity):
    """Whether it had ended by itself."""
    ended = has_ended(daemon)
    daemon.kill()
    daemon.start(env=scarcity.environment)
    return ended


def starved_call(daemon, scarcity, nth, method, parameters):
    """Whether that allocation was reached, and the reply if there was one."""
    with contextlib.closing(daemon.connect()) as client:
        client.call("GetStatistics")
        scarcity.fail(nth)
        client.send_bytes(request(method, parameters))
        reply = client.receive_bytes()
        close_descriptors(client)
        return scarcity.end(), reply and json.loads(reply)


@without_sanitizer
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_that_runs_out_of_memory(gpumemd, scarcity, change, capsys):
    method, parameters, after = CHANGES[change]
    daemon = gpumemd(drivers=[plain_cards(4)], start=False)
    daemon.start(env=scarcity.environment)
    exits = 0
    for nth in each_allocation(stride=11):
        id = set_up_books(daemon)
        reached, reply = starved_call(daemon, scarcity, nth, method, parameters(id))
        exits += restart_after_failure(daemon, scarcity)
        if not reply:
            assert books(daemon) in [BEFORE, JOINED, after], nth
        elif "error" in reply:
            assert reply["error"] == "io.gpumem.SystemFailure", nth
            assert books(daemon) in ([BEFORE, JOINED] if change == "attach" else [BEFORE]), nth
        else:
            assert books(daemon) == after, nth
        assert not daemon.problems()
        if not reached:
            break
    assert exits > 0
    tell_figure(capsys, f"{change}: {nth - 1} allocations failed in turn, {exits} ended the daemon")


@without_sanitizer
@pytest.mark.parametrize("method", ["GetLimits", "ListReservations", "Reload"])
def test_a_query_that_runs_out_of_memory_is_right_or_refused(gpumemd, scarcity, method, capsys):
    daemon = gpumemd("[defaults]\nheap_size = 50%\n", drivers=[plain_cards(4)], start=False)
    daemon.start(env=scarcity.environment)
    reserve(daemon, GIB, name=LONG_NAME)
    right = {"parameters": daemon.call(method)}
    for nth in each_allocation(stride=7):
        reached, reply = starved_call(daemon, scarcity, nth, method, {})
        assert not reply or "error" in reply or reply == right, nth
        if not reply or has_ended(daemon):
            restart_after_failure(daemon, scarcity)
        assert daemon.limits()["heap_size"] == GIB, nth
        if not reached:
            break
    assert nth > 20
    tell_figure(capsys, f"{method}: {nth - 1} allocations failed in turn")


def listens_or_ended(daemon, process):
    with socket.socket(socket.AF_UNIX) as attempt:
        return attempt.connect_ex(str(daemon.socket_path)) == 0 or process.poll() is not None


@without_sanitizer
def test_a_start_that_runs_out_of_memory_leaves_no_reservation_out(gpumemd, scarcity, capsys):
    daemon = gpumemd("[defaults]\nheap_size = 50%\n", drivers=[plain_cards(4)])
    reserve(daemon, MIB, name=LONG_NAME)
    holder = daemon.connect(own_process=True)
    reserve(holder, MIB, parent=reserve(daemon, GIB, name="job")["id"])
    expected = books(daemon)
    daemon.kill()
    for nth in each_allocation(stride=17):
        scarcity.fail(nth)
        process = daemon.spawn(daemon.command, env=scarcity.environment)
        wait_until(lambda: listens_or_ended(daemon, process))
        reached = scarcity.end()
        try:
            found, limits = books(daemon), daemon.call("GetLimits")["limits"]
        except (AssertionError, OSError):
            assert process.wait() != 0, nth
        else:
            assert found == expected, nth
            # The first probe may have begun, and then it is what failed.
            if limits or "probe" not in str(daemon.problems()):
                assert [each["heap_size"] for each in limits] == [GIB - MIB], nth
        process.kill()
        process.communicate()
        if not reached:
            break
    daemon.start()
    assert nth > 100 and books(daemon) == expected
    tell_figure(capsys, f"start: {nth - 1} allocations failed in turn")


@without_sanitizer
@pytest.mark.parametrize("shortage", ["once", "lasting"])
@pytest.mark.parametrize(
    "call", ["devices", "limits", "fit", "capacity", "watch", "reserve", "reservations"]
)
def test_the_library_gives_an_error_or_the_right_figures(gpumemd, call, shortage, capsys):
    daemon = gpumemd(drivers=[simulated.catalyst(amd_card(8 * GIB, kernel_driver="fglrx"))])
    reserve(daemon, GIB, name=LONG_NAME)
    program = built("tests/support/faults/starved-library")
    allocations = int(daemon.run([program, call, shortage]).stdout)
    assert allocations > 20
    assert len(reservations(daemon)) == 1 + (call == "reserve")
    tell_figure(capsys, f"library, {call}, {shortage}: {allocations} allocations failed in turn")


# Writes


@contextlib.contextmanager
def files_limited_to(daemon, size):
    limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (size, limits[1]))
    yield
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("written", [0, 100], ids=["nothing", "half"])
@pytest.mark.parametrize("change", [change for change in CHANGES if change != "release"])
def test_a_change_that_cannot_be_written_is_refused_and_changes_nothing(gpumemd, change, written):
    method, parameters, after = CHANGES[change]
    daemon = gpumemd(drivers=[plain_cards(4)])
    id = set_up_books(daemon)
    files = set(daemon.runtime_dir.rglob("*"))
    with files_limited_to(daemon, written):
        assert daemon.error(method, **parameters(id)).name == "SystemFailure"
    assert books(daemon) == BEFORE and set(daemon.runtime_dir.rglob("*")) == files
    daemon.kill()
    daemon.start()
    assert books(daemon) == BEFORE and not daemon.problems()

    client = daemon.connect()
    client.call(method, **parameters(id))
    close_descriptors(client)
    assert books(daemon) == after


def test_a_proof_that_cannot_be_written_is_not_claimed(gpumemd):
    daemon = gpumemd("[defaults]\n", drivers=[plain_cards(1)])
    (daemon.state_dir / "proofs/.new").mkdir()
    verdict = daemon.verify()
    assert verdict["outcome"] == "failed" and "cannot write" in verdict["message"]
    assert not daemon.limits()["proved"]


@pytest.fixture
def small_disk(gpumemd):
    """Starts a daemon with a few MiB under one folder of its runtime directory, and says where."""
    def start(folder, mib=1):
        daemon = gpumemd(drivers=[plain_cards(4)], start=False)
        mount_point = daemon.runtime_dir / folder
        mount_point.mkdir()
        mounting = [need_program("unshare"), "--mount", "sh", "-c",
                    f'mount -t tmpfs -o size={mib}M tmpfs "$0" && exec "$@"', mount_point]
        if daemon.run([*mounting, "true"], status=None).returncode:
            pytest.skip("cannot mount a file system in a namespace of its own")
        daemon.process = daemon.spawn([*mounting, *daemon.command])
        wait_until(lambda: listens_or_ended(daemon, daemon.process))
        daemon.wait_for_probes()
        return daemon, f"/proc/{daemon.process.pid}/root{mount_point}"

    return start


def fill(descriptor, start=0):
    with pytest.raises(OSError, match="No space"):
        for offset in range(start, start + 8 * MIB, mmap.PAGESIZE):
            os.pwrite(descriptor, b"x", offset)


def test_a_full_disk_refuses_a_reservation_and_allows_a_release(small_disk):
    daemon, ledger = small_disk("ledger")
    id = set_up_books(daemon)
    with open(f"{ledger}/filler", "w") as filler:
        fill(filler.fileno())
    assert "No space left" in daemon.error("Reserve", size=1, name="new").parameters["message"]
    assert books(daemon) == BEFORE
    daemon.call("Release", id=id)
    reserve(daemon, 1, name="new")


def test_a_job_that_fills_the_jobs_disk_keeps_no_other_from_starting(small_disk):
    daemon, _ = small_disk("jobs", mib=8)
    greedy, honest = daemon.connect(own_process=True), daemon.connect(own_process=True)
    greedy.call("Attach", api="opencl")
    fill(greedy.descriptors[1], start=MIB)
    honest.call("Attach", api="opencl")
    os.posix_fallocate(honest.descriptors[1], 0, MIB)
    close_descriptors(greedy)
    close_descriptors(honest)


# What fuzzing found


@pytest.mark.parametrize("seeds", sorted((SOURCE_DIR / "tests/fuzz/seeds").iterdir()),
                         ids=lambda seeds: seeds.name)
def test_each_fuzz_target_passes_its_seeds_and_finds(seeds):
    inputs = sorted(seeds.iterdir())
    result = run([BUILD_DIR / "tests/fuzz" / seeds.name, *inputs])
    assert result.stderr.count("Executed ") == len(inputs)
