"""Other people's programs, under `gpumemctl run` on PoCL."""

import concurrent.futures
import re
import subprocess
import sys
from pathlib import Path

import pytest

import jobs
from harness import MIB, need_program, clover, intel_cpu, newer_pocl, pocl, rusticl
from jobs import run_words

PYOPENCL = """
import pyopencl as cl, numpy
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, "kernel void f(global int *a) { a[get_global_id(0)] = 7; }").build()
buffers = []
try:
    while True:
        buffers.append(cl.Buffer(context, cl.mem_flags.READ_WRITE, 10 << 20))
except cl.MemoryError:
    values = numpy.zeros(16, numpy.int32)
    program.f(queue, values.shape, None, buffers[-1])
    cl.enqueue_copy(queue, values, buffers[-1])
    print(context.devices[0].global_mem_size >> 20, len(buffers), values.sum())
"""


@pytest.fixture(params=["system", "cuda"])
def daemon(request, gpumemd):
    """On whose machine programs get that loader."""
    daemon = gpumemd(drivers=[pocl(gib=4)])
    if request.param == "cuda":
        for name in "libOpenCL.so", "libOpenCL.so.1":
            (daemon.libraries / name).symlink_to(jobs.cuda_loader())
        daemon.variables.update(jobs.loader_environment(daemon))
    return daemon


def held(daemon, memory, *command, **options):
    return daemon.run([*run_words(memory), *command], foreign=True, **options)


def test_clinfo(daemon):
    output = held(daemon, 300 * MIB, need_program("clinfo"), "--raw").stdout
    sizes = re.findall(r"CL_DEVICE_(?:GLOBAL_MEM|MAX_MEM_ALLOC)_SIZE +(\d+)", output)
    assert sizes == [str(300 * MIB)] * 2


@pytest.mark.slow
def test_pyopencl(daemon):
    pytest.importorskip("pyopencl")
    assert held(daemon, 55 * MIB, sys.executable, "-c", PYOPENCL).stdout == "55 5 112\n"


def hashcat(daemon, memory, *arguments, **options):
    return held(daemon, memory, need_program("hashcat"), *arguments, timeout=600,
                env={"HOME": daemon.directory, "XDG_DATA_HOME": daemon.directory}, **options)


def test_hashcat_sees_its_limit(daemon):
    assert re.search(r"Memory\.Total\.*: 700 MB", hashcat(daemon, 700 * MIB, "-I").stdout)


@pytest.mark.slow
def test_hashcat_works_within_its_limit(daemon):
    """Most of the time goes on compiling its kernels, once."""
    md5_of_abc = "900150983cd24fb0d6963f7d28e17f72"
    crack = ["-m0", "-a3", "-O", "--potfile-disable", "--self-test-disable", md5_of_abc, "?l?l?l"]
    result = hashcat(daemon, 3000 * MIB, *crack)
    assert f"{md5_of_abc}:abc" in result.stdout and "/3000 MB" in result.stdout
    assert "refused" not in result.stderr
    starved = hashcat(daemon, 700 * MIB, *crack, status=None)
    assert "Not enough allocatable device memory" in starved.stderr


@pytest.mark.slow
@pytest.mark.parametrize("driver", [lambda: pocl(gib=4), newer_pocl, rusticl, clover, intel_cpu],
                         ids=["pocl", "newer_pocl", "rusticl", "clover", "intel"])
def test_piglit_passes_what_it_passes_bare(gpumemd, driver):
    daemon = gpumemd(drivers=[driver()])
    programs = sorted(Path("/usr/lib").glob("*/piglit/bin/cl-api-*"))
    if not programs:
        pytest.skip("piglit is not installed")

    def passes(*command):
        try:
            return '"result": "pass"' in daemon.run(command, foreign=True, status=None).stdout
        except subprocess.TimeoutExpired:
            return False

    def compare(program):
        return passes(program), passes(*run_words(1024 * MIB), program)

    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        results = dict(zip(programs, threads.map(compare, programs)))
    print(f"bare and held: {[sum(column) for column in zip(*results.values())]} of {len(results)}")
    assert any(bare for bare, _ in results.values())
    assert [program.name for program, (bare, held) in results.items() if bare and not held] == []
