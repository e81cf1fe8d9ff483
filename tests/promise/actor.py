"""A program that takes memory as it is told on standard input, through OpenCL or CUDA.

server.py starts and drives it. A card is known by the start of its name. The program tells a
refusal from a block that was granted and then does not work, which a lazy driver shows.
"""

import contextlib
import json
import os
import sys
from ctypes import CDLL, byref, c_char_p, c_uint64, c_void_p

import bindings as cuda
from opencl_puppet import SUCCESS, Program, array

GRANTED, REFUSED, BROKEN = "granted", "refused", "granted, but the driver has no memory for it"
NOT_ENOUGH_MEMORY, LIMIT_EXCEEDED = -6, -7


class OpenCL:
    def __init__(self, name):
        self.name = name
        self.program = Program("libOpenCL.so.1")

    @property
    def context(self):
        return self.program.context

    def _index(self):
        names = enumerate(self.program.devices())
        return next((index for index, name in names if name.startswith(self.name)), None)

    def open(self):
        if self.context:
            return True
        return self._index() is not None and self.program.open(self._index()) == SUCCESS

    def take(self, size, touch):
        if self.program.buffer(size) != SUCCESS:
            return REFUSED
        return BROKEN if touch and self.program.touch(last=1) != SUCCESS else GRANTED

    def touch(self, size=4):
        return self.program.touch(size=size) == SUCCESS

    def call(self, method, *arguments):
        return getattr(self.program, method)(*arguments)

    def free(self, index):
        assert self.program.release(index) == SUCCESS

    def total(self):
        return self.program.figures(self._index())[0]

    def start_churning(self, size):
        """From now on, another thread makes and releases a buffer of that size without a pause."""
        import threading

        def churn():
            while self.take(size, touch=False) == GRANTED:
                self.free(-1)

        threading.Thread(target=churn, daemon=True).start()


class Cuda:
    """On its first device. Memory is taken at once, so there is nothing to touch."""

    def __init__(self, _name):
        self.context, self.blocks = None, []

    def open(self):
        with contextlib.suppress(cuda.CudaError):
            self.context = self.context or cuda.start()
        return bool(self.context)

    def take(self, size, _touch):
        try:
            self.blocks.append(cuda.get("cuMemAlloc_v2", size))
        except cuda.OutOfMemory:
            return REFUSED
        return GRANTED

    def touch(self):
        return True

    def free(self, index):
        cuda.call("cuMemFree_v2", self.blocks.pop(index))

    def total(self):
        return cuda.memory_info()[1]

    def churn(self, stop, outcomes):
        """Allocates and frees on this thread until it is told to stop."""
        cuda.call("cuCtxSetCurrent", self.context)
        while not stop.is_set():
            try:
                cuda.call("cuMemFree_v2", cuda.get("cuMemAlloc_v2", 64 << 20))
                outcomes.add(GRANTED)
            except cuda.OutOfMemory:
                outcomes.add(REFUSED)


@contextlib.contextmanager
def connected():
    library = CDLL("libgpumem.so.0")
    library.gpumem_new.restype = c_void_p
    library.gpumem_reservation_id.restype = c_char_p
    service = c_void_p(library.gpumem_new(None))
    yield library, service
    library.gpumem_free(service)


class Commands:
    def __init__(self):
        self.cards, self.children, self.arrays = {}, [], []

    def open(self, card, api):
        """Makes a context, unless there is one. False if that is refused."""
        if card not in self.cards or not self.cards[card].context:
            self.cards[card] = {"opencl": OpenCL, "cuda": Cuda}[api](card)
        return self.cards[card].open()

    def on(self, card, method, *arguments):
        return getattr(self.cards[card], method)(*arguments)

    def cuda_total(self):
        """Of the first device, with no context."""
        cuda.call("cuInit", 0)
        return cuda.get("cuDeviceTotalMem_v2", 0)

    def load_layer(self):
        """By a call that asks about no device."""
        CDLL("libOpenCL.so.1").clGetExtensionFunctionAddress(b"clNoSuchFunction")

    def make_array(self, size):
        """In ordinary memory, all of it touched."""
        self.arrays.append(b"x" * size)

    def make_read_only_array(self, size):
        import mmap

        memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
        self.arrays.append(memory)
        assert CDLL(None).mprotect(byref(c_uint64.from_buffer(memory)), c_uint64(size),
                                   mmap.PROT_READ) == 0

    def map_untouched(self, size):
        """As the stacks of many threads are."""
        import mmap

        self.arrays.append(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE))

    def identify(self):
        """Its pid, its parent's, and the job that `gpumemctl run` put it in."""
        return os.getpid(), os.getppid(), os.environ.get("GPUMEM_RESERVATION")

    def enter(self, reservation):
        """For a process that has not called a driver yet."""
        os.environ["GPUMEM_RESERVATION"] = reservation

    def reserve(self, size, device):
        """For itself, through the library. Returns the id, or None if there is no room."""
        size, devices, made = c_uint64(size), array(c_char_p, device.encode(), None), c_void_p()
        with connected() as (library, service):
            status = library.gpumem_reserve(service, size, devices, c_uint64(0), byref(made))
        assert status in (0, NOT_ENOUGH_MEMORY, LIMIT_EXCEEDED), status
        return library.gpumem_reservation_id(made).decode() if status == 0 else None

    def release(self, reservation):
        with connected() as (library, service):
            assert library.gpumem_release(service, reservation.encode()) == 0

    def reserve_and_release_beside_threads(self, card, size, device, times):
        """Returns what became of the threads' allocations."""
        import threading

        stop, outcomes = threading.Event(), set()
        threads = [
            threading.Thread(target=self.cards[card].churn, args=(stop, outcomes), daemon=True)
            for _ in range(8)
        ]
        for thread in threads:
            thread.start()
        for _ in range(times):
            # While it moves, what it holds counts in both jobs, so there may be no room just now.
            while not (reservation := self.reserve(size, device)):
                stop.wait(0.005)
            stop.wait(0.005)
            self.release(reservation)
            stop.wait(0.005)
        stop.set()
        for thread in threads:
            thread.join()
        return sorted(outcomes)

    def start_child(self):
        """Another such program. Returns its number, for relay()."""
        import subprocess  # here, since it would double the time that every actor takes to start

        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.children.append(subprocess.Popen(COMMAND, text=True, **pipes))
        return len(self.children) - 1

    def relay(self, number, *command):
        child = self.children[number]
        print(json.dumps(command), file=child.stdin, flush=True)
        return json.loads(child.stdout.readline())


# As a module, which unlike a script need not be compiled at each start.
COMMAND = [sys.executable, "-BES", "-c", "import actor; actor.main()"]


def main():
    commands = Commands()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(commands, method)(*arguments)), flush=True)
