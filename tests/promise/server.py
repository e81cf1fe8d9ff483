"""A private daemon, its cards, and the programs that take their memory.

    with serving([measured_card(80)]) as server:
        job = server.job(10 * GIB)
        assert server.gpu.is_about(job.fill(), 10 * GIB)
"""

import compileall
import contextlib
import dataclasses
import functools
import json
import os
import select
import shutil
import signal
import sys
import time

import opencl_puppet
from harness import GIB, MIB, SOURCE_DIR, Card, Daemon, Nvml, nvidia_card, pocl, simulated, staged
from harness import wait_until
from harness.libraries import Cuda
from harness.paths import scratch, temporary_directory
from harness.processes import DEADLINE
from harness.reserving import FIRST, HOUR_MS, NO_KNOWN_VENDOR, capacity
from jobs import is_running

sys.path.insert(0, str(SOURCE_DIR / "tests" / "support" / "cuda"))
import actor  # noqa: E402
import bindings  # noqa: E402

RUN_FAILED, NO_ROOM = 125, 5
# Seconds in which a query must have caught up. Its figures may be 100 ms old.
CATCHING_UP = 5


@dataclasses.dataclass(eq=False)
class Gpu:
    """A card, its drivers, and the API through which programs use it unless told otherwise.

    A process with a context really takes `least_overhead`, and may be charged `most_overhead`.
    """

    name: str
    device: str
    size: int
    drivers: list = dataclasses.field(repr=False)
    card: Card = dataclasses.field(default=None, repr=False)
    api: str = "opencl"
    least_overhead: int = 0
    most_overhead: int = 0

    def is_about(self, size, limit, processes=1):
        """Whether that size is the limit, less the overhead of that many processes."""
        most = max(0, limit - processes * self.least_overhead)
        return limit - processes * self.most_overhead <= size <= most


def measured_card(gib, api="opencl", **nvml_options):
    """A simulated NVIDIA card. Its OpenCL buffers take memory only once they are touched."""
    card = nvidia_card(gib * GIB, "Measured", FIRST)
    opencl = simulated.nvidia(card, max_alloc=card.size)
    drivers = [opencl, Cuda(card), Nvml(card, **nvml_options)]
    # A GiB covers the estimate for a context, 624 MiB, and CUDA's headroom, 256 MiB.
    return Gpu(card.name, card.pci, card.size, drivers, card, api, 518 * MIB, GIB)


def unmeasured_card(gib, pci=FIRST, name="Plain"):
    """A simulated card that only the ledger counts. It is lazy too, and a context is free."""
    card = Card(name, gib * GIB, NO_KNOWN_VENDOR, pci)
    driver = simulated.unknown(card, icd=name, platform=name, max_alloc=card.size, lazy=True)
    return Gpu(card.name, card.pci, card.size, [driver], card)


def pocl_device(gib):
    return Gpu("", "pocl-cpu", gib * GIB, [pocl(gib)])


@functools.cache
def _programs():
    """A folder with the actor and what it imports. Another user may be unable to read ours."""
    folder = scratch() / "actor"
    folder.mkdir()
    for module in (actor, bindings, opencl_puppet):
        shutil.copy(module.__file__, folder)
    compileall.compile_dir(folder, quiet=1)
    return folder


class Actor:
    """Drives an actor.py. Methods that take a `gpu` default to the one that it was started for."""

    def __init__(self, process, gpu, route=()):
        self.process = process
        self.gpu = gpu
        self.blocks = {}
        self.pid = self.reservation = None
        self._pids = []
        self._route = route

    def send(self, *command):
        print(json.dumps([*self._route, *command]), file=self.process.stdin, flush=True)

    def answers_within(self, seconds):
        return bool(select.select([self.process.stdout], [], [], seconds)[0])

    def receive(self):
        assert self.answers_within(DEADLINE), "the program hangs"
        line = self.process.stdout.readline()
        assert line, f"the program ended:\n{self.process.stderr.read()}"
        return json.loads(line)

    def call(self, *command):
        self.send(*command)
        return self.receive()

    def started(self):
        """False if `gpumemctl run` would not start it."""
        with contextlib.suppress(BrokenPipeError):
            self.send("identify")
        line = self.process.stdout.readline()
        if not line:
            assert self.process.wait() == RUN_FAILED, self.process.stderr.read()
            return False
        self.pid, parent, self.reservation = json.loads(line)
        self._pids = {self.pid, parent} - {os.getpid()}
        return True

    def open(self, gpu=None, api=None):
        gpu = gpu or self.gpu
        opened = self.call("open", gpu.name, api or gpu.api)
        if opened:
            self.blocks.setdefault(gpu, [])
        return opened

    def held(self, gpu=None):
        return sum(self.blocks.get(gpu or self.gpu, []))

    def take(self, size, gpu=None, touch=True):
        """Whether it got a block of that size, and first a context if it had none."""
        gpu = gpu or self.gpu
        if gpu not in self.blocks and not self.open(gpu):
            return False
        outcome = self.call("on", gpu.name, "take", size, touch)
        assert outcome != actor.BROKEN, f"a block of {size / GIB:g} GiB was {outcome}"
        if outcome == actor.GRANTED:
            self.blocks[gpu].append(size)
        return outcome == actor.GRANTED

    def fill(self, gpu=None, touch=True):
        """Takes all that it can, and returns all that it then holds."""
        for size in (4 * GIB, 512 * MIB, 64 * MIB):
            while self.take(size, gpu, touch):
                pass
        return self.held(gpu)

    def touch(self):
        for gpu in self.blocks:
            assert self.call("on", gpu.name, "touch"), f"a block was {actor.BROKEN}"

    def free(self, index=-1, gpu=None):
        gpu = gpu or self.gpu
        self.call("on", gpu.name, "free", index)
        self.blocks[gpu].pop(index)

    def free_all(self):
        while self.held():
            self.free()

    def total(self):
        """The size of the device, as the driver's own query gives it."""
        return self.call("on", self.gpu.name, "total")

    def reserve(self, size, gpu=None):
        """For itself. Returns the id, or None if there is no room."""
        return self.call("reserve", size, (gpu or self.gpu).device)

    def child(self):
        return Actor(self.process, self.gpu, ("relay", self.call("start_child")))

    def kill(self):
        """With its `gpumemctl run` and its keeper. Returns once they are all gone."""
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        wait_until(lambda: not any(map(is_running, self._pids)), "the processes to end")
        self.blocks = {}


class Server(Daemon):
    """`gpu` is the first of `gpus`, and the one that is meant where none is named."""

    def __init__(self, directory, gpus, config="", **options):
        drivers = [driver for gpu in gpus for driver in gpu.drivers]
        super().__init__(directory, config, drivers, **options)
        self.gpus = gpus
        self.gpu = gpus[0]

    def installed(self, directory, name):
        return staged(directory, name)

    def _spawn_actor(self, prefix, variables, gpu, user):
        process = self.spawn(
            [*prefix, *actor.COMMAND], env=variables, foreign=True, user=user, cwd=_programs()
        )
        started = Actor(process, gpu or self.gpu)
        return started if started.started() else None

    def try_job(self, memory=None, *, inside=None, gpus=None, user=None, env=None):
        """An actor under `gpumemctl run`, which has called no driver yet; None if refused."""
        gpus = gpus or [self.gpu]
        options = [f"--memory={memory}B", *(f"--device={gpu.device}" for gpu in gpus)]
        prefix = [self.installed("bindir", "gpumemctl"), "run", *(options if memory else []), "--"]
        variables = {"GPUMEM_RESERVATION": inside, **(env or {})}
        return self._spawn_actor(prefix, variables, gpus[0], user)

    def job(self, memory=None, *, holding=0, **options):
        job = self.try_job(memory, **options)
        assert job, "gpumemctl run was refused"
        assert not holding or job.take(holding), f"a new job was refused {holding / GIB:g} GiB"
        return job

    def program(self, *, inside=None, gpu=None, user=None):
        """An actor with the layer and the shim alone, as a machine that holds every program has."""
        preloaded = self.environment(foreign=True).get("LD_PRELOAD", "")
        variables = {
            "GPUMEM_RESERVATION": inside,
            "OPENCL_LAYERS": self.installed("pkglibdir", "gpumem-layer.so"),
            "LD_PRELOAD": f"{preloaded} {self.installed('pkglibdir', 'gpumem-cuda.so')}",
        }
        return self._spawn_actor([], variables, gpu, user)

    def reserve(self, name, size, user=None, **parameters):
        """An admin makes a named reservation that lasts an hour. Returns its id."""
        parameters = {"devices": [self.gpu.device], "ttl_ms": HOUR_MS, **parameters}
        reply = self.call("Reserve", name=name, size=size, uid=user and user.uid, **parameters)
        return reply["reservation"]["id"]

    def grants(self, size, caller=None, **parameters):
        """Whether that size is granted now. It is released again."""
        with contextlib.closing(self.connect()) as admin:
            caller = caller or admin
            request = {"name": "trial", "size": size, "devices": [self.gpu.device]}
            caller.send("Reserve", {**request, "ttl_ms": HOUR_MS, **parameters})
            reply = caller.receive()
            if "error" in reply:
                assert reply["error"].endswith((".NotEnoughMemory", ".LimitExceeded")), reply
                return False
            admin.call("Release", id=reply["parameters"]["reservation"]["id"])
            return True

    def reserved_ids(self):
        listed = self.call("ListReservations")["reservations"]
        return {each["id"] for each in listed if not each["elastic"]}

    def await_end(self, reservation):
        wait_until(lambda: reservation not in self.reserved_ids(), "a reservation to end")

    def await_available(self, limit, processes=0, caller=None):
        """Until `available` is that, less the overhead of that many processes. Returns it."""
        return eventually(
            lambda: capacity(caller or self, self.gpu.device)["available"],
            lambda size: self.gpu.is_about(size, limit, processes),
            f"{limit / GIB:g} GiB to be available",
        )

    def reload(self, config):
        self.configure(config)
        self.call("Reload")

    def interrupt(self, how):
        """Restarts the daemon after a `stop` or a `kill`. With None it goes on."""
        if how:
            getattr(self, how)()
            self.start()


def eventually(read, is_right, what):
    """Reads until the value is right, and returns it. A failure shows the last one."""
    deadline = time.monotonic() + CATCHING_UP
    while not is_right(value := read()):
        assert time.monotonic() < deadline, f"expected {what}, and last saw {value}"
        time.sleep(0.01)
    return value


def cap_rule(user, size):
    return f"[device capped]\nmatch_user = {user.uid}\nheap_size = {size // MIB}M\n"


@contextlib.contextmanager
def serving(gpus, config="", start=True, kind=Server, **options):
    with temporary_directory() as directory, kind(directory, gpus, config, **options) as server:
        if start:
            server.start()
        yield server
