"""An OpenCL program that knows nothing of gpumem, and does what it is told on standard input.

    puppet = Puppet(subprocess.Popen(["gpumemctl", "run", "--", *command()], ...))
    puppet.open()
    assert puppet.buffer(MIB) == SUCCESS

It opens its loader with dlopen. Allocators return OpenCL's status, and keep what they got.
"""

import json
import os
import sys
from ctypes import CDLL, CFUNCTYPE, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from ctypes import create_string_buffer, memset, sizeof

SUCCESS, DEVICE_NOT_FOUND, ALLOCATION_FAILURE, OUT_OF_RESOURCES = 0, -1, -4, -5
INVALID_BUFFER_SIZE = -61
# What the puppet reports for an allocator that only returns NULL.
NULL_POINTER = 1
USE_HOST_PTR, ALLOC_HOST_PTR, COPY_HOST_PTR = 1 << 3, 1 << 4, 1 << 5
UNRESTRICTED_SIZE_INTEL = 1 << 23
DEFAULT_DEVICE, ALL_DEVICES = 1, 0xFFFFFFFF

READ_WRITE, WRITE_ONLY = 1, 2
MAX_MEM_ALLOC_SIZE, GLOBAL_MEM_SIZE, DEVICE_NAME, FREE_MEMORY_AMD = 0x1010, 0x101F, 0x102B, 0x4039
CONTEXT_DEVICES, CONTEXT_PLATFORM, DEVICE_PLATFORM = 0x1081, 0x1084, 0x1031
PARTITION_EQUALLY, REGION = 0x1086, 0x1220
IMAGE2D, IMAGE1D_BUFFER, RGBA, FLOAT = 0x10F1, 0x10F6, 0x10B5, 0x10DE
MEM_FLAGS, MEM_HOST_PTR, MAP_READ = 0x1101, 0x1103, 1
PIXEL_SIZE = 16


def command(loader="libOpenCL.so.1", script=__file__):
    return [sys.executable, "-IS", script, str(loader)]


class Puppet:
    """Calls the methods of Program in a process with text pipes."""

    def __init__(self, process):
        self.process = process

    def send(self, method, *arguments):
        print(json.dumps([method, *arguments]), file=self.process.stdin, flush=True)

    def receive(self):
        line = self.process.stdout.readline()
        assert line, f"the puppet ended:\n{self.process.stderr.read()}"
        return json.loads(line)

    def __getattr__(self, method):
        def call(*arguments):
            self.send(method, *arguments)
            return self.receive()
        return call

    def finish(self):
        """Lets it end, and returns its standard error."""
        _, errors = self.process.communicate(timeout=60)
        assert self.process.returncode == 0, errors
        return errors


def array(kind, *items):
    return (kind * len(items))(*items)


def invoke(address, *arguments, returns=c_int):
    """Every integer and handle travels as a whole word."""
    return CFUNCTYPE(returns, *[c_void_p] * len(arguments))(address)(*arguments)


class Program:
    def __init__(self, loader):
        self.library = CDLL(loader)
        self.context = self.queue = self.device = None
        self.objects, self.pointers, self.host_memory = [], [], []

    def _address(self, name):
        if hasattr(self.library, name):
            return c_void_p.from_buffer(getattr(self.library, name)).value
        platform = self._info(self.device, DEVICE_PLATFORM, c_void_p()).value
        return self._call("clGetExtensionFunctionAddressForPlatform", platform, name.encode(),
                          returns=c_void_p)

    def _call(self, name, *arguments, returns=c_int):
        return invoke(self._address(name), *arguments, returns=returns)

    def _make(self, name, *arguments):
        status = c_int()
        return self._call(name, *arguments, byref(status), returns=c_void_p), status.value

    def _keep(self, name, *arguments, among=None):
        handle, status = self._make(name, *arguments)
        assert bool(handle) == (status == SUCCESS)
        if handle:
            (self.objects if among is None else among).append(handle)
        return status

    def _info(self, device, name, value):
        assert self._call("clGetDeviceInfo", device, name, sizeof(value), byref(value), None) == 0
        return value

    def _list(self, name, *arguments):
        items, count = (c_void_p * 64)(), c_uint()
        status = self._call(name, *arguments, len(items), items, byref(count))
        return items[:count.value] if status == SUCCESS else []

    def _devices(self, kind=ALL_DEVICES):
        platforms = self._list("clGetPlatformIDs")
        return [device for one in platforms for device in self._list("clGetDeviceIDs", one, kind)]

    def _name(self, device):
        return self._info(device, DEVICE_NAME, create_string_buffer(256)).value.decode()

    def pid(self):
        return os.getpid()

    def variable(self, name):
        """As the C library has it now, which a child would inherit."""
        getenv = CDLL(None).getenv
        getenv.restype = c_char_p
        return (getenv(name.encode()) or b"").decode()

    def platforms(self):
        return len(self._list("clGetPlatformIDs"))

    def devices(self, kind=ALL_DEVICES):
        return [self._name(device) for device in self._devices(kind)]

    def figures(self, index=0):
        """The heap and the largest buffer."""
        device = self._devices()[index]
        return [self._info(device, name, c_uint64()).value
                for name in (GLOBAL_MEM_SIZE, MAX_MEM_ALLOC_SIZE)]

    def free_kib(self):
        return list(self._info(self.device, FREE_MEMORY_AMD, array(c_size_t, 0, 0)))

    def _open(self, devices):
        self.device = devices[0]
        self.context, status = self._make(
            "clCreateContext", None, len(devices), array(c_void_p, *devices), None, None)
        if self.context:
            self.queue, status = self._make("clCreateCommandQueue", self.context, self.device, 0)
        return status

    def open(self, *indices):
        return self._open([self._devices()[index] for index in indices or [0]])

    def open_sub_device(self):
        share = array(c_size_t, PARTITION_EQUALLY, 1, 0)
        return self._open(self._list("clCreateSubDevices", self._devices()[0], share)[:1])

    def open_by_type(self, kind, name_platform):
        """Returns the names of the context's devices."""
        properties = array(c_size_t, CONTEXT_PLATFORM, self._list("clGetPlatformIDs")[0], 0)
        self.context, status = self._make(
            "clCreateContextFromType", properties if name_platform else None, kind, None, None)
        assert status == SUCCESS, status
        devices, size = (c_void_p * 64)(), c_size_t()
        self._call("clGetContextInfo", self.context, CONTEXT_DEVICES, sizeof(devices), devices,
                   byref(size))
        return [self._name(device) for device in devices[:size.value // sizeof(c_void_p)]]

    def close(self):
        self.release_all()
        self._call("clReleaseCommandQueue", self.queue)
        return self._call("clReleaseContext", self.context)

    def _host_pointer(self, size, flags):
        if not flags & (USE_HOST_PTR | COPY_HOST_PTR):
            return None
        self.host_memory.append(create_string_buffer(size))
        return self.host_memory[-1]

    def buffer(self, size, flags=0):
        return self._keep("clCreateBuffer", self.context, READ_WRITE | flags, size,
                          self._host_pointer(size, flags))

    def buffer_by(self, function, size, flags=0):
        return self._keep(function, self.context, None, flags, size, None)

    def buffer_nv(self, size, nvidia_flags=0):
        return self._keep("clCreateBufferNV", self.context, READ_WRITE, nvidia_flags, size, None)

    def buffer_over_pointer(self, size):
        return self._keep("clCreateBuffer", self.context, USE_HOST_PTR, size, self.pointers[-1])

    def sub_buffer(self, size):
        region = array(c_size_t, 0, size)
        return self._keep("clCreateSubBuffer", self.objects[-1], 0, REGION, region)

    def _image(self, function, kind, width, height, parent):
        description = array(c_size_t, kind, width, height, 0, 0, 0, 0, 0, parent)
        properties = [None] if "Properties" in function else []
        return self._keep(function, self.context, *properties, READ_WRITE,
                          array(c_uint, RGBA, FLOAT), description, None)

    def image(self, width, height, function="clCreateImage"):
        return self._image(function, IMAGE2D, width, height, 0)

    def image_view(self, width):
        return self._image("clCreateImage", IMAGE1D_BUFFER, width, 0, self.objects[-1])

    def old_image(self, *extents):
        return self._keep(f"clCreateImage{len(extents)}D", self.context, READ_WRITE,
                          array(c_uint, RGBA, FLOAT), *extents, *[0] * (len(extents) - 1), None)

    def pipe(self, packet_size, packets):
        return self._keep("clCreatePipe", self.context, 0, packet_size, packets, None)

    def svm(self, size, suffix=""):
        pointer = self._call(f"clSVMAlloc{suffix}", self.context, READ_WRITE, size, 0,
                             returns=c_void_p)
        self.pointers += [pointer] if pointer else []
        return SUCCESS if pointer else NULL_POINTER

    def usm(self, kind, size):
        device = [] if kind == "Host" else [self.device]
        return self._keep(f"cl{kind}MemAllocINTEL", self.context, *device, None, size, 0,
                          among=self.pointers)

    def free_pointer(self, function):
        if "Enqueue" not in function:
            return self._call(function, self.context, self.pointers.pop(), returns=None)
        self._call(function, self.queue, 1, array(c_void_p, self.pointers.pop()), None, None, 0,
                   None, None)
        return self._call("clFlush", self.queue)

    def take_all(self, size, method="buffer"):
        """Allocates until it is refused. Returns how many it got, and the refusal."""
        count = 0
        while (status := getattr(self, method)(size)) == SUCCESS:
            count += 1
        return count, status

    def touch(self, last=0, size=4):
        """Fills the start of every buffer, or of the last few, so that they take memory."""
        for handle in self.objects[-last:]:
            status = self._call("clEnqueueFillBuffer", self.queue, handle, byref(c_uint(7)), 4, 0,
                                size, 0, None, None)
            if status != SUCCESS:
                return status
        return self._call("clFinish", self.queue)

    def touch_and_wait(self, size, function):
        """Fills the start of the newest buffer, and waits for that in no other call."""
        event, word, none = c_void_p(), byref(c_uint(7)), (0, None, None)
        handle = self.objects[-1]
        self._call("clEnqueueFillBuffer", self.queue, handle, word, 4, 0, size, 0, None,
                   byref(event))
        if function == "clEnqueueMapBuffer":
            return self._make(function, self.queue, handle, 1, MAP_READ, 0, 4, *none)[1]
        if function == "clEnqueueSVMMap":
            self.svm(4)
            return self._call(function, self.queue, 1, MAP_READ, self.pointers[-1], 4, *none)
        origin, one = array(c_size_t, 0, 0, 0), array(c_size_t, 1, 1, 1)
        pixel = create_string_buffer(PIXEL_SIZE)
        if function.endswith("Rect"):
            return self._call(function, self.queue, handle, 1, origin, origin, one, 0, 0, 0, 0,
                              pixel, *none)
        if function.endswith("Image"):
            self.image(1, 1)
            start, pitch = (self.queue, self.objects[-1], 1), byref(c_size_t())
            if function == "clEnqueueMapImage":
                return self._make(function, *start, MAP_READ, origin, one, pitch, pitch, *none)[1]
            return self._call(function, *start, origin, one, 0, 0, pixel, *none)
        if function == "clWaitForEvents":
            return self._call(function, 1, byref(event))
        return self._call(function, self.queue, handle, 1, 0, 4, word, *none)

    def fill_image(self, width, height):
        self._call("clEnqueueFillImage", self.queue, self.objects[-1], array(c_uint, 7, 7, 7, 7),
                   array(c_size_t, 0, 0, 0), array(c_size_t, width, height, 1), 0, None, None)
        return self._call("clFinish", self.queue)

    def copy_holds(self, text):
        """What a new buffer that copies that text holds, once the original has changed."""
        original = create_string_buffer(text.encode())
        self._keep("clCreateBuffer", self.context, COPY_HOST_PTR, len(original), original)
        memset(original, 0, len(original))
        self._call("clEnqueueReadBuffer", self.queue, self.objects[-1], 1, 0, len(original),
                   original, 0, None, None)
        return original.value.decode()

    def touch_pointer(self, size):
        """From the host, with no call."""
        memset(self.pointers[-1], 7, size)

    def read(self, size):
        """Reads the start of the newest buffer."""
        piece = create_string_buffer(1 << 20)
        return max(abs(self._call("clEnqueueReadBuffer", self.queue, self.objects[-1], 1, offset,
                                  len(piece), piece, 0, None, None))
                   for offset in range(0, size, len(piece)))

    def holds_data(self, offsets):
        """Whether the newest buffer keeps a different word at each offset."""
        def transfer(function, offset, value):
            word = c_uint64(value)
            status = self._call(function, self.queue, self.objects[-1], 1, offset, sizeof(word),
                                byref(word), 0, None, None)
            return word.value if status == SUCCESS else None

        for offset in offsets:
            transfer("clEnqueueWriteBuffer", offset, offset + 1)
        return all(transfer("clEnqueueReadBuffer", offset, 0) == offset + 1 for offset in offsets)

    def object_figures(self, name):
        values = [c_uint64() for _ in self.objects]
        for handle, value in zip(self.objects, values):
            self._call("clGetMemObjectInfo", handle, name, sizeof(value), byref(value), None)
        return [value.value for value in values]

    def retain(self):
        self.objects.append(self.objects[-1])
        return self._call("clRetainMemObject", self.objects[-1])

    def release(self, index=-1):
        return self._call("clReleaseMemObject", self.objects.pop(index))

    def release_all(self):
        while self.objects:
            self.release()

    def renew(self, size, times):
        """Frees the newest buffer and at once makes and uses another. Returns the first error."""
        for _ in range(times):
            status = self.release() or self.buffer(size) or self.touch(last=1)
            if status != SUCCESS:
                return status
        return SUCCESS

    def in_child(self, method, *arguments):
        """Runs a method in a forked child, which then ends."""
        reader, writer = os.pipe()
        child = os.fork()
        if child == 0:
            os.write(writer, json.dumps(getattr(self, method)(*arguments)).encode())
            os._exit(0)
        os.close(writer)
        with open(reader) as answer:
            result = json.load(answer)
        os.waitpid(child, 0)
        return result

    def fork_idler(self):
        child = os.fork()
        if child == 0:
            os.read(os.pipe()[0], 1)
        return child

    def close_descriptors(self):
        os.closerange(3, 1024)
        self.decoys = [open(os.devnull) for _ in range(32)]

    def open_without_streams(self):
        """Returns those of them that are open afterwards."""
        saved = [os.dup(stream) for stream in range(3)]
        os.closerange(0, 3)
        self.open()
        taken = [stream for stream in range(3) if os.path.exists(f"/proc/self/fd/{stream}")]
        for stream, copy in enumerate(saved):
            os.dup2(copy, stream)
        return taken

    def become(self, *words):
        os.execvp(words[0], words)

    def reserve_own(self, size):
        """The one thing that it knows of gpumem."""
        library = CDLL("libgpumem.so.0")
        library.gpumem_new.restype = c_void_p
        service = c_void_p(library.gpumem_new(None))
        return library.gpumem_reserve(service, c_uint64(size), None, c_uint64(0), byref(c_void_p()))


def main():
    program = Program(sys.argv[1])
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(program, method)(*arguments)), flush=True)


if __name__ == "__main__":
    main()
