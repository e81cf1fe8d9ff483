"""The CUDA driver and NVML through ctypes, which finds functions with dlsym."""

import ctypes
import functools
import os
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
OUT_OF_MEMORY = 2
PER_THREAD_STREAM = 2
FLOAT = 0x20
PINNED, MANAGED = 1, 2
DEVICE, HOST_NODE = 1, 3
FILE_DESCRIPTOR = 1


class CudaError(Exception):
    pass


class OutOfMemory(CudaError):
    pass


class Shape(ctypes.Structure):
    _fields_ = [(name, c_size_t) for name in ("width", "height", "depth")]
    _fields_ += [(name, c_uint) for name in ("format", "channels", "flags")]


class FlatShape(ctypes.Structure):
    _fields_ = Shape._fields_[:2] + Shape._fields_[3:5]


class Process(ctypes.Structure):
    _fields_ = [("pid", c_uint), ("used", c_uint64), ("instances", c_uint * 2)]


@functools.cache
def driver():
    return ctypes.CDLL("libcuda.so.1")


def status(name, *arguments):
    """Integers are passed as 64 bits, which serves for the narrower ones too."""
    return driver()[name](*(c_uint64(a) if isinstance(a, int) else a for a in arguments))


def call(name, *arguments):
    if result := status(name, *arguments):
        raise (OutOfMemory if result == OUT_OF_MEMORY else CudaError)(name, result)


def get(name, *arguments):
    """For a function that gives its result through its first argument."""
    value = c_uint64()
    call(name, byref(value), *arguments)
    return value.value


def start(device=0):
    """Makes the primary context current, and returns it."""
    call("cuInit", 0)
    context = get("cuDevicePrimaryCtxRetain", device)
    call("cuCtxSetCurrent", context)
    return context


def memory_info():
    """Free and total."""
    total = c_uint64()
    return get("cuMemGetInfo_v2", byref(total)), total.value


def properties(kind=PINNED, location=DEVICE, handles=0, device=0):
    """Those of a pool and of physical memory begin alike, and the rest is zero."""
    return (c_int * 32)(kind, handles, location, device)


def measured_use():
    """This process's use of all cards, as nvidia-smi shows it."""
    nvml = ctypes.CDLL("libnvidia-ml.so.1")
    cards, card = c_uint(), ctypes.c_void_p()
    assert nvml.nvmlInit_v2() == 0 and nvml.nvmlDeviceGetCount_v2(byref(cards)) == 0
    used = 0
    for index in range(cards.value):
        count, processes = c_uint(256), (Process * 256)()
        assert nvml.nvmlDeviceGetHandleByIndex_v2(index, byref(card)) == 0
        assert nvml.nvmlDeviceGetComputeRunningProcesses_v3(card, byref(count), processes) == 0
        used += sum(each.used for each in processes[:count.value] if each.pid == os.getpid())
    return used
