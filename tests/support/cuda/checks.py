"""Checks that hold on a simulated and a real card alike. Each is a process in a 10 GiB job:

    gpumemctl run --memory 10G -- python3 checks.py NAME
"""

import concurrent.futures
import contextlib
import ctypes
import functools
import os
import subprocess
import sys
import threading
from ctypes import byref, c_uint64

import bindings as cuda
from bindings import GIB, KIB, MIB, OutOfMemory, call, get

LIMIT = 10 * GIB
CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function
    return function


def refused(name, *arguments):
    return cuda.status(name, byref(c_uint64()), *arguments) == cuda.OUT_OF_MEMORY


def fits(size):
    with contextlib.suppress(OutOfMemory):
        call("cuMemFree_v2", get("cuMemAlloc_v2", size))
        return True
    return False


def fill(allocate, size):
    """Allocates until it is refused."""
    blocks = []
    with contextlib.suppress(OutOfMemory):
        while len(blocks) * size <= LIMIT:
            blocks.append(allocate(size))
    assert len(blocks) * size < LIMIT and cuda.measured_use() <= LIMIT
    return blocks


def sibling(code, **options):
    """Runs Python in another process of the job, with a context, and returns what it prints."""
    prelude = "from checks import *; cuda.start()\n"
    return subprocess.check_output(
        [sys.executable, "-c", prelude + code], text=True, cwd=os.path.dirname(__file__), **options
    ).strip()


def sibling_fits(size):
    return sibling(f"print(fits({size}))") == "True"


def new_stream():
    return get("cuStreamCreate", 1)


def new_pool(**properties):
    """It keeps all that is freed."""
    pool = get("cuMemPoolCreate", cuda.properties(**properties))
    call("cuMemPoolSetAttribute", pool, 4, byref(c_uint64(2**64 - 1)))
    return pool


@functools.cache
def shared_pool(kind):
    return new_pool(kind=kind)


def plain(size):
    return get("cuMemAlloc_v2", size)


def physical(size, **properties):
    return get("cuMemCreate", size, cuda.properties(**properties), 0)


def floats(size):
    return cuda.Shape(8192, size // (4 * 8192), 0, cuda.FLOAT, 1)


def free_in_stream(name):
    return lambda pointer: call(name, pointer, 0)


def by(name):
    return lambda handle: call(name, handle)


# For each kind of memory, how to allocate about that size and how to free it.
KINDS = {
    "plain": (plain, by("cuMemFree_v2")),
    "pitched": (
        lambda size: get("cuMemAllocPitch_v2", byref(c_uint64()), 516, size // 1024, 4),
        by("cuMemFree_v2"),
    ),
    "managed": (lambda size: get("cuMemAllocManaged", size, 1), by("cuMemFree_v2")),
    "array": (
        lambda size: get(
            "cuArrayCreate_v2", byref(cuda.FlatShape(8192, floats(size).height, cuda.FLOAT, 1))
        ),
        by("cuArrayDestroy"),
    ),
    "array_3d": (
        lambda size: get(
            "cuArray3DCreate_v2", byref(cuda.Shape(1024, 1024, size // (4 * MIB), cuda.FLOAT, 1))
        ),
        by("cuArrayDestroy"),
    ),
    "mipmapped": (
        lambda size: get("cuMipmappedArrayCreate", byref(floats(size * 3 // 4)), 5),
        by("cuMipmappedArrayDestroy"),
    ),
    "stream_ordered": (
        lambda size: get("cuMemAllocAsync", size, 0), free_in_stream("cuMemFreeAsync")
    ),
    "per_thread_stream": (
        lambda size: get("cuMemAllocAsync_ptsz", size, 0), free_in_stream("cuMemFreeAsync_ptsz")
    ),
    "pool": (
        lambda size: get("cuMemAllocFromPoolAsync_ptsz", size, shared_pool(cuda.PINNED), 0),
        free_in_stream("cuMemFreeAsync_ptsz"),
    ),
    "managed_pool": (
        lambda size: get("cuMemAllocFromPoolAsync", size, shared_pool(cuda.MANAGED), 0),
        free_in_stream("cuMemFreeAsync"),
    ),
    "physical": (physical, by("cuMemRelease")),
}


def is_held_and_refunded(allocate, free):
    for _ in range(2):
        blocks = fill(allocate, 512 * MIB)
        assert len(blocks) == 18
        for block in blocks:
            free(block)


for kind, functions in KINDS.items():
    CHECKS[f"{kind}_memory_is_held"] = functools.partial(is_held_and_refunded, *functions)


def address_of(function):
    return ctypes.cast(function, ctypes.c_void_p).value


@check
def each_look_up_leads_to_the_right_hook():
    hooks = ctypes.CDLL("gpumem-cuda.so", os.RTLD_NOLOAD)
    for name, version, flags, symbol in [
        ("cuMemAlloc", 11030, 0, "cuMemAlloc_v2"),
        ("cuMemAlloc", 12000, cuda.PER_THREAD_STREAM, "cuMemAlloc_v2"),
        ("cuMemAllocAsync", 12000, 0, "cuMemAllocAsync"),
        ("cuMemAllocAsync", 12000, cuda.PER_THREAD_STREAM, "cuMemAllocAsync_ptsz"),
        ("cuMemFreeAsync", 12000, cuda.PER_THREAD_STREAM, "cuMemFreeAsync_ptsz"),
        ("cuCtxCreate", 11030, 0, "cuCtxCreate_v2"),
        ("cuCtxCreate", 11040, 0, "cuCtxCreate_v3"),
        ("cuCtxCreate", 12050, 0, "cuCtxCreate_v4"),
        ("cuDevicePrimaryCtxReset", 7000, 0, "cuDevicePrimaryCtxReset"),
        ("cuDevicePrimaryCtxReset", 11000, 0, "cuDevicePrimaryCtxReset_v2"),
        ("cuGetProcAddress", 11030, 0, "cuGetProcAddress"),
        ("cuGetProcAddress", 12000, 0, "cuGetProcAddress_v2"),
        ("cuGraphLaunch", 12000, 0, None),
    ]:
        expected = address_of(hooks[symbol] if symbol else cuda.driver()[name])
        assert address_of(cuda.driver()[symbol or name]) == expected
        for finder in ("cuGetProcAddress", "cuGetProcAddress_v2"):
            found = c_uint64()
            call(finder, name.encode(), byref(found), version, flags, None)
            assert found.value == expected, (finder, symbol)


@check
def the_figures_are_the_jobs():
    free, total = cuda.memory_info()
    assert total == get("cuDeviceTotalMem_v2", 0) == LIMIT
    assert LIMIT - cuda.measured_use() - 300 * MIB < free < LIMIT - cuda.measured_use()
    assert not fits(free + 2 * MIB)
    plain(free)
    assert cuda.memory_info() == (0, LIMIT)


@check
def absurd_sizes_are_refused():
    for size in (2**63, 2**64 - 1):
        assert refused("cuMemAlloc_v2", size) and refused("cuMemAllocAsync", size, 0)
        assert refused("cuMemAllocPitch_v2", byref(c_uint64()), size, 2, 4)
    assert fits(9 * GIB)


@check
def a_failed_call_costs_nothing():
    for _ in range(3):
        assert cuda.status("cuMemCreate", byref(c_uint64()), 4 * GIB + 1, cuda.properties(), 0) == 1
    assert fits(9 * GIB)


@check
def padding_counts():
    plain(8 * GIB)
    for size in (MIB + 1, 700 * KIB):
        for block in fill(plain, size):
            call("cuMemFree_v2", block)


@check
def freed_small_blocks_are_refunded_to_within_a_page():
    before, _ = cuda.memory_info()
    for size in (MIB, 5 * KIB, MIB):
        for block in [plain(size) for _ in range(200)]:
            call("cuMemFree_v2", block)
    assert before - 4 * MIB <= cuda.memory_info()[0] <= before


@check
def pages_that_small_blocks_keep_count():
    plain(6 * GIB)
    blocks = [plain(512 * KIB) for _ in range(4096)]
    for index, block in enumerate(blocks):
        if index % 4:
            call("cuMemFree_v2", block)
    assert not sibling_fits(GIB + 256 * MIB) and not fits(2 * GIB)


@check
def a_pool_reuses_what_its_stream_freed():
    stream, pool = new_stream(), new_pool()
    for size in (6, 6, 9, 2, 9):
        call("cuMemFreeAsync", get("cuMemAllocFromPoolAsync", size * GIB, pool, stream), stream)
        assert cuda.measured_use() <= LIMIT


@check
def a_pool_does_not_outgrow_the_job_for_another_stream():
    first, second, pool = new_stream(), new_stream(), new_pool()
    call("cuMemFreeAsync", get("cuMemAllocFromPoolAsync", 6 * GIB, pool, first), first)
    with contextlib.suppress(OutOfMemory):
        get("cuMemAllocFromPoolAsync", 6 * GIB, pool, second)
    assert cuda.measured_use() <= LIMIT


def idle_pool():
    stream, pool = new_stream(), new_pool()
    call("cuMemFreeAsync", get("cuMemAllocFromPoolAsync", 8 * GIB, pool, stream), stream)
    call("cuStreamSynchronize", stream)
    return pool


@check
def an_idle_pool_counts_until_it_is_trimmed_or_destroyed():
    for name, *arguments in (("cuMemPoolTrimTo", 0), ("cuMemPoolDestroy",)):
        pool = idle_pool()
        assert not sibling_fits(4 * GIB)
        call(name, pool, *arguments)
        assert sibling_fits(8 * GIB)


@check
def an_idle_pool_makes_way():
    idle_pool()
    plain(9 * GIB)
    assert cuda.measured_use() <= LIMIT


@check
def a_pool_that_shrinks_by_itself_is_refunded():
    before, _ = cuda.memory_info()
    call("cuMemFreeAsync", get("cuMemAllocAsync", 8 * GIB, 0), 0)
    call("cuStreamSynchronize", 0)
    assert before - 8 * MIB <= cuda.memory_info()[0] <= before


@check
def a_block_freed_in_a_stream_counts_until_it_is_gone():
    stream = new_stream()
    call("cuMemFreeAsync", plain(6 * GIB), stream)
    assert not sibling_fits(6 * GIB)
    call("cuStreamSynchronize", stream)
    assert fits(9 * GIB)


@check
def host_memory_is_free():
    plain(cuda.memory_info()[0] - 64 * MIB)
    physical(256 * MIB, location=cuda.HOST_NODE)
    get("cuMemAllocFromPoolAsync", 256 * MIB, new_pool(location=cuda.HOST_NODE), 0)


@check
def physical_memory_lasts_as_long_as_any_reference():
    start = get("cuMemAddressReserve", 6 * GIB, 0, 0, 0)
    for address in (start, start + 3 * GIB):
        handle = physical(3 * GIB)
        call("cuMemMap", address, 3 * GIB, 0, handle, 0)
        call("cuMemRelease", handle)
    handle = get("cuMemRetainAllocationHandle", start)
    assert not sibling_fits(4 * GIB)
    call("cuMemUnmap", start, 6 * GIB)
    assert sibling_fits(5 * GIB) and not sibling_fits(7 * GIB)
    call("cuMemRelease", handle)
    assert sibling_fits(8 * GIB)


@check
def imported_memory_is_charged_once():
    handle = physical(6 * GIB, handles=cuda.FILE_DESCRIPTOR)
    file = get("cuMemExportToShareableHandle", handle, cuda.FILE_DESCRIPTOR, 0)
    assert sibling(
        f"handle = get('cuMemImportFromShareableHandle', {file}, cuda.FILE_DESCRIPTOR)\n"
        "call('cuMemMap', get('cuMemAddressReserve', 6 * GIB, 0, 0, 0), 6 * GIB, 0, handle, 0)\n"
        "print(fits(2 * GIB), fits(4 * GIB))",
        pass_fds=[file],
    ) == "True False"


@check
def a_context_must_fit():
    plain(cuda.memory_info()[0])
    assert refused("cuCtxCreate_v2", 0, 0)
    assert refused("cuCtxCreate_v3", None, 0, 0, 0)
    assert refused("cuCtxCreate_v4", None, 0, 0)
    assert cuda.measured_use() <= LIMIT
    cuda.start()


@check
def a_context_takes_its_memory_along():
    context = get("cuCtxCreate_v2", 0, 0)
    get("cuMemAllocManaged", 8 * GIB, 1)
    call("cuCtxDestroy_v2", context)
    call("cuDevicePrimaryCtxRelease_v2", 0)
    for end in ("Release", "Release_v2", "Reset", "Reset_v2"):
        cuda.start()
        get("cuMemAllocManaged", 4 * GIB, 1)
        plain(5 * GIB)
        call(f"cuDevicePrimaryCtx{end}", 0)
    assert sibling_fits(9 * GIB)


@check
def a_context_that_is_still_retained_keeps_its_memory():
    cuda.start()
    get("cuMemAllocManaged", 6 * GIB, 1)
    call("cuDevicePrimaryCtxRelease_v2", 0)
    assert not fits(6 * GIB)


def load_module(size):
    text = f".version 7.0\n.target sm_75\n.address_size 64\n.visible .global .b8 table[{size}];"
    get("cuModuleGetGlobal_v2", byref(c_uint64()), get("cuModuleLoadData", text.encode()), b"table")


@check
def modules_count():
    load_module(GIB)
    assert len(fill(plain, 512 * MIB)) == 16


@check
def a_full_job_has_room_for_late_modules():
    plain(cuda.memory_info()[0])
    load_module(200 * MIB)
    assert cuda.measured_use() <= LIMIT and not fits(KIB)


@check
def stacks_and_the_device_heap_must_fit():
    for limit, value in ((0, 500 * KIB), (2, LIMIT)):
        assert cuda.status("cuCtxSetLimit", limit, value) == cuda.OUT_OF_MEMORY
    call("cuCtxSetLimit", 0, 16 * KIB)
    assert not sibling_fits(LIMIT - cuda.measured_use() - 256 * MIB)


def end_capture(stream):
    graph = c_uint64()
    call("cuStreamEndCapture", stream, byref(graph))
    return graph.value


@check
def a_graph_must_fit_and_counts_once_launched():
    stream = new_stream()
    for _ in range(2):
        call("cuStreamBeginCapture_v2", stream, 0)
        block = get("cuMemAllocAsync", 6 * GIB, stream)
        assert refused("cuMemAllocAsync", 6 * GIB, stream)
        call("cuMemFreeAsync", block, stream)
        call("cuMemFreeAsync", get("cuMemAllocAsync", 6 * GIB, stream), stream)
        call("cuGraphLaunch", get("cuGraphInstantiateWithFlags", end_capture(stream), 0), stream)
        call("cuStreamSynchronize", stream)
        assert not fits(6 * GIB) and cuda.measured_use() <= LIMIT
    call("cuDeviceGraphMemTrim", 0)
    assert sibling_fits(8 * GIB)


@check
def a_capture_is_not_spoiled():
    idle_pool()
    stream = new_stream()
    call("cuStreamBeginCapture_v2", stream, 0)
    cuda.memory_info()
    call("cuMemFreeAsync", get("cuMemAllocAsync", 8 * GIB, stream), stream)
    end_capture(stream)


@check
def the_per_thread_stream_is_told_from_the_legacy_one():
    call("cuStreamBeginCapture_v2", cuda.PER_THREAD_STREAM, 0)
    call("cuMemFreeAsync_ptsz", get("cuMemAllocAsync_ptsz", GIB, 0), 0)
    end_capture(cuda.PER_THREAD_STREAM)


@check
def threads_get_exactly_what_there_is():
    context, barrier = cuda.start(), threading.Barrier(16)

    def work(kind):
        allocate, free = KINDS[kind]
        call("cuCtxSetCurrent", context)
        for _ in range(50):
            free(allocate(2 * MIB))
        barrier.wait(60)
        return fill(plain, 512 * MIB)

    with concurrent.futures.ThreadPoolExecutor(16) as threads:
        kinds = ["plain", "stream_ordered", "physical", "managed"] * 4
        assert sum(map(len, threads.map(work, kinds))) == 18


@check
def a_forked_child_changes_nothing():
    block = plain(6 * GIB)
    child = os.fork()
    if child == 0:
        os._exit(cuda.status("cuMemFree_v2", block))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
    assert not sibling_fits(6 * GIB)


@check
def a_process_that_ends_is_refunded():
    assert sibling("plain(8 * GIB); print('held', flush=True); os._exit(0)") == "held"
    assert fits(9 * GIB)


if __name__ == "__main__":
    cuda.start()
    CHECKS[sys.argv[1]]()
