"""The machines that are measured: private daemons, on simulated cards, on PoCL or on real ones."""

import contextlib
import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import (
    GIB, MIB, Daemon, Driver, Nvml, amd_card, built, h100, pocl, simulated, staged, wait_until,
)
from harness.libraries import Cuda
from harness.machine import Machine
from harness.paths import temporary_directory
from harness.reserving import plain_cards

from .race import Timer

CPUS = sorted(os.sched_getaffinity(0))
# Two neighbours may be threads of one core.
SERVER_CPU, CLIENT_CPU, OTHER_CPUS = CPUS[:1], CPUS[-1:], CPUS[2:-2] or CPUS
# Where a client runs, when the server is on SERVER_CPU.
PLACES = {"one core": SERVER_CPU, "two cores": CLIENT_CPU} if CPUS[1:] else {"one core": CPUS}


def request(method, **parameters):
    return json.dumps({"method": f"io.gpumem.{method}", "parameters": parameters},
                      separators=(",", ":"))


class Rig(Daemon):
    """`runtime_dir` is on a tmpfs, as /run is."""

    def __init__(self, name, directory, runtime_dir, config, drivers, env):
        super().__init__(directory, config, drivers, env)
        self.name = name
        self.runtime_dir = runtime_dir
        runtime_dir.chmod(0o755)
        self.socket_path = self.variables["GPUMEM_SOCKET"] = runtime_dir / "gpumem.sock"
        self.is_gpu = False

    def __exit__(self, *exception):
        if exception[0]:
            return super().__exit__(*exception)
        if self.process:
            self.stop()
        return Machine.__exit__(self, *exception)

    def spawn_on(self, cpus, command, **options):
        return self.spawn(command, preexec_fn=lambda: os.sched_setaffinity(0, cpus or CPUS),
                          **options)

    def pin(self):
        """The helpers that it has not started yet will share its CPU."""
        os.sched_setaffinity(self.process.pid, SERVER_CPU)

    def is_asleep(self):
        return Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(") ")[2][0] == "S"

    def reply_to(self, text):
        with contextlib.closing(self.connect()) as client:
            client.send_bytes(text.encode() + b"\0")
            return client.receive_bytes()

    def serve(self, make_command):
        """Starts another server on SERVER_CPU. Returns its socket, as given to `make_command`."""
        path = Path(tempfile.mkdtemp(dir=self.directory)) / "socket"
        self.spawn_on(SERVER_CPU, make_command(path))
        wait_until(path.exists, "a server to listen")
        return path

    def echo(self, text):
        """The socket of a bare server that gives this daemon's reply to that request."""
        return self.serve(lambda path: [built("tests/bench/echo"), path, self.reply_to(text)])

    def socket_timer(self, requests, cpus, *, clients=1, steps=1, path=None, **options):
        command = ["socket", path or self.socket_path, clients, steps, *requests]
        return Timer(self, command, cpus, **options)

    def process_timer(self, *command, **options):
        return Timer(self, ["process", "whole", *command], **options)

    def ctl_timer(self, *arguments, **options):
        return self.process_timer(staged("bindir", "gpumemctl"), *arguments, **options)

    def start_timer(self):
        """It starts another daemon like this one, on a copy of its ledger and its state."""
        twin = Path(tempfile.mkdtemp(dir=self.runtime_dir))
        state = Path(tempfile.mkdtemp(dir=self.state_dir.parent)) / "state"
        shutil.copytree(self.runtime_dir / "ledger", twin / "ledger")
        shutil.copytree(self.state_dir, state, ignore=shutil.ignore_patterns(".new"))
        twins = {self.runtime_dir: twin, self.state_dir: state}
        command = [twins.get(word, word) for word in self.command]
        return Timer(self, ["process", "serving", *command],
                     env={"GPUMEM_SOCKET": twin / self.socket_path.name})

    def job(self, size):
        """A command prefix."""
        return [staged("bindir", "gpumemctl"), "run", "--memory", f"{size}B", "--"]

    def start_job(self):
        """While one lives, the daemon must find out which callers are inside it."""
        self.spawn([*self.job(GIB), "cat"])
        wait_until(lambda: self.call("ListReservations")["reservations"], "the job to start")
        self.name += ", a job"

    def fill_ledger(self, count):
        with contextlib.closing(self.connect()) as client:
            for number in range(count):
                client.call("Reserve", size=MIB, name=f"job-{number}", ttl_ms=3_600_000)


class RealRig(Rig):
    """It reads the host's own /sys and /proc."""

    @property
    def command(self):
        return super().command[:-2]


@contextlib.contextmanager
def _started(kind, name, drivers, *, config="", env=None, devices=1):
    with (
        temporary_directory() as directory,
        tempfile.TemporaryDirectory(prefix="gpumem-", dir="/dev/shm") as runtime_dir,
        kind(name, directory, Path(runtime_dir), config, drivers, env) as rig,
    ):
        rig.start()
        assert len(rig.devices()) >= devices, rig.log
        yield rig


def _rules(count):
    """Per-user rules, which are weighed at each query. The last one is about this user."""
    users = [*range(100_000, 100_000 + count - 1), os.geteuid()]
    return "".join(f"[device user-{uid}]\nmatch_name = *\nmatch_user = {uid}\nheap_size = 75%\n"
                   for uid in users)


def on_simulated_card():
    card = h100()
    drivers = [simulated.nvidia(card), Cuda(card), Nvml(card)]
    return _started(Rig, "1 simulated H100, 10 rules", drivers, config=_rules(10))


def on_many_simulated_cards():
    """AMD's, which are measured through plain files, and whose driver has variables to set."""
    cards = [amd_card(64 * GIB, pci=f"0000:{bus:02x}:00.0") for bus in range(1, 65)]
    return _started(Rig, "64 simulated Radeons, 1,000 rules", [simulated.rocr(*cards)],
                    config=_rules(1000), devices=len(cards))


def on_plain_cards(count):
    """Simulated cards of 80 GiB, which nothing measures."""
    return _started(Rig, f"{count} simulated cards", [plain_cards(*[80] * count)], devices=count)


def on_pocl():
    return _started(RealRig, "PoCL", [pocl(gib=4)])


@contextlib.contextmanager
def on_gpu():
    if not shutil.which("nvidia-smi"):
        pytest.skip("there is no NVIDIA card")
    libraries = f"{staged('libdir')}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")
    driver = Driver("nvidia", "libnvidia-opencl.so.1")
    with _started(RealRig, "", [driver], env={"LD_LIBRARY_PATH": libraries}) as rig:
        device = rig.devices()[0]
        rig.name = f"{device['name']}, driver {device['drivers'][0]['version']}"
        rig.is_gpu = True
        size = int(rig.run([built("tests/bench/opencl"), "size"]).stdout)
        assert size == device["drivers"][0]["global_mem_size"], (
            "OpenCL's first device is another: put the distribution's loader on LD_LIBRARY_PATH"
        )
        yield rig
