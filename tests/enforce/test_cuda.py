"""The CUDA shim, over a simulated libcuda. gpu/check_cuda.py repeats checks.py on a GPU."""

import functools
import re
import shlex
import shutil
import sys

import pytest

from harness import GIB, SANITIZED, SOURCE_DIR, Nvml, build_variable, h100, pocl, run
from harness import simulated, staged
from harness.libraries import Cuda
from harness.paths import scratch

SOURCES = SOURCE_DIR / "tests/support/cuda"
sys.path.insert(0, str(SOURCES))
from checks import CHECKS  # noqa: E402


@functools.cache
def programs():
    return shutil.copytree(SOURCES, scratch() / "cuda")


def shim():
    return staged("pkglibdir", "gpumem-cuda.so")


@pytest.fixture
def server(gpumemd):
    def make(config="", cards=None, measured=True, **traits):
        cards = cards or [h100()]
        nvml = Nvml(*cards, hides_process_use=not measured)
        opencl = simulated.nvidia(*cards, compute_units=132)
        return gpumemd(config, drivers=[opencl, Cuda(*cards, **traits), nvml])

    return make


def python(code):
    return [sys.executable, "-c", f"from checks import *\n{code}"]


def job(daemon, command, options=("--memory", "10G"), **more):
    return daemon.ctl("run", *options, "--", *command, foreign=True, cwd=programs(), **more)


def start_job(daemon, code):
    command = [staged("bindir", "gpumemctl"), "run", "--memory", "10G", "--", *python(code)]
    return daemon.spawn(command, foreign=True, cwd=programs())


def preloaded(machine, command, **options):
    """With the shim, but not through `gpumemctl run`."""
    before = machine.environment(foreign=True).get("LD_PRELOAD", "")
    variables = {"LD_PRELOAD": f"{before} {shim()}", **options.pop("env", {})}
    return machine.run(command, env=variables, foreign=True, cwd=programs(), **options)


def compile_c(source, output, *flags):
    run([*shlex.split(build_variable("CC")), "-o", output, SOURCES / source, *flags])
    return output


@pytest.mark.parametrize("name", CHECKS)
def test_check(server, name):
    job(server(), [sys.executable, "checks.py", name])


@pytest.mark.parametrize("kind", ["plain", "array", "stream_ordered", "physical"])
def test_memory_is_held_where_no_process_can_be_measured(server, kind):
    code = f"cuda.start(); cuda.measured_use = int; print(len(fill(KINDS['{kind}'][0], 512 * MIB)))"
    assert job(server(measured=False), python(code)).stdout == "18\n"


@pytest.mark.parametrize("kind", ["array", "mipmapped"])
def test_arrays_are_measured_where_the_driver_gives_no_size(server, kind):
    job(server(defers_mapping=False), [sys.executable, "checks.py", f"{kind}_memory_is_held"])


def test_a_linked_program_is_held_and_told_why_once(server, workdir):
    daemon = server()
    program = compile_c("linked.c", workdir / "linked", daemon.libraries / "libcuda.so.1")
    result = job(daemon, [program, 6000, 6000, 6000, 3000])
    assert result.stdout.split() == ["0", "2", "2", "0"]
    assert len(result.stderr.splitlines()) == 1 and "10 GiB" in result.stderr


def test_an_installation_whose_path_has_a_space(server, workdir):
    prefix = shutil.copytree(staged("prefix"), workdir / "my tools", symlinks=True)
    code = "cuda.start(); assert fits(9 * GIB) and not fits(10 * GIB)"
    server().run([prefix / "bin" / "gpumemctl", "run", "--memory=10G", *python(code)],
                 foreign=True, cwd=programs())


def test_making_room_in_a_pool_prints_nothing(server):
    assert job(server(), [sys.executable, "checks.py", "an_idle_pool_makes_way"]).stderr == ""


def test_a_context_that_proves_too_large_is_taken_back(server):
    code = """
call("cuInit", 0)
print(refused("cuDevicePrimaryCtxRetain", 0), refused("cuCtxCreate_v2", 0, 0), cuda.measured_use())
"""
    assert job(server(context_size=11 * GIB), python(code)).stdout == "True True 0\n"


def test_alloc_percent_is_a_share_of_the_heap(server):
    code = """
cuda.start()
idle_pool = new_pool()
for block in [get("cuMemAllocFromPoolAsync", 4 * GIB, idle_pool, 0) for _ in range(2)]:
    call("cuMemFreeAsync", block, 0)
assert refused("cuMemAllocFromPoolAsync", 5 * GIB + 2 * MIB, idle_pool, 0)
call("cuStreamSynchronize", 0)
assert refused("cuMemCreate", 5 * GIB + 2 * MIB, cuda.properties(), 0)
assert fits(5 * GIB) and not fits(5 * GIB + 1)
"""
    job(server("[defaults]\nalloc_percent = 50\n"), python(code))


def test_opencls_cap_on_a_buffer_does_not_apply(server):
    job(server(), python("cuda.start(); assert fits(60 * GIB)"), ["--memory", "64G"])


def test_a_card_with_no_opencl_driver_is_served(gpumemd):
    card = h100()
    # With that variable set, the daemon would serve the devices of OpenCL drivers alone.
    daemon = gpumemd(drivers=[Cuda(card), Nvml(card)], env={"OCL_ICD_VENDORS": None})
    code = "cuda.start(); assert fits(9 * GIB) and not fits(10 * GIB)"
    job(daemon, python(code), ["--memory", "10G", "--device", card.uuid])


def test_opencl_and_cuda_share_one_budget(server):
    job(server(), python("""
cl = ctypes.CDLL("libOpenCL.so.1")
cl.clCreateContext.restype = cl.clCreateBuffer.restype = ctypes.c_void_p
platform, device = c_uint64(), c_uint64()
cl.clGetPlatformIDs(1, byref(platform), None)
cl.clGetDeviceIDs(platform, c_uint64(4), 1, byref(device), None)
context = c_uint64(cl.clCreateContext(None, 1, byref(device), None, None, None))
cuda.start()
assert cl.clCreateBuffer(context, c_uint64(1), c_uint64(5 * GIB), None, None)
assert not fits(5 * GIB)
plain(3 * GIB)
assert not cl.clCreateBuffer(context, c_uint64(1), c_uint64(2 * GIB), None, None)
"""))


def test_each_card_has_its_own_limit(server):
    cards = [h100(), h100("0000:02:00.0")]
    config = f"[device small]\nmatch_id = {cards[1].uuid}\nheap_size = 4G\n"
    job(server(config, cards), python("""
cuda.start(1)
stream = new_stream()
cuda.start(0)
assert get("cuDeviceTotalMem_v2", 1) == 4 * GIB and fits(20 * GIB)
assert refused("cuMemAllocAsync", 4 * GIB, stream)
assert refused("cuMemCreate", 4 * GIB, cuda.properties(device=1), 0)
get("cuMemAllocAsync", 3 * GIB, stream)
assert get("cuCtxGetDevice") == 0
"""), [])


def test_a_card_outside_the_job_gives_nothing(server):
    cards = [h100(), h100("0000:02:00.0")]
    job(server(cards=cards), python("""
del os.environ["CUDA_VISIBLE_DEVICES"]
cuda.start(1)
assert fits(9 * GIB) and get("cuDeviceTotalMem_v2", 0) == 0
assert refused("cuDevicePrimaryCtxRetain", 0)
assert refused("cuMemCreate", 2 * MIB, cuda.properties(), 0)
"""), ["--memory", "10G", "--device", cards[1].uuid])


def test_a_job_on_the_cpu_gets_nothing_by_showing_itself_a_card(gpumemd):
    card = h100()
    daemon = gpumemd(drivers=[pocl(), simulated.nvidia(card), Cuda(card), Nvml(card)])
    code = 'call("cuInit", 0); assert refused("cuDevicePrimaryCtxRetain", 0)'
    result = job(daemon, ["env", "-u", "CUDA_VISIBLE_DEVICES", *python(code)],
                 ["--memory=64M", "--device=pocl-cpu"])
    assert "the device is no part of reservation" in result.stderr


def test_a_resize_reaches_a_running_job(server):
    daemon = server()
    process = start_job(daemon, """
cuda.start()
for line in sys.stdin:
    print(cuda.memory_info()[1] // GIB, fits(12 * GIB), flush=True)
""")

    def ask():
        print(file=process.stdin, flush=True)
        return process.stdout.readline()

    assert ask() == "10 False\n"
    [reservation] = daemon.call("ListReservations")["reservations"]
    assert reservation["enforced"] == ["cuda"]
    daemon.call("Resize", id=reservation["id"], size=20 * GIB)
    assert ask() == "20 True\n"


def test_a_child_forked_before_cuda_starts_is_held(server):
    job(server(), python("""
assert cuda.status("cuDeviceTotalMem_v2", byref(c_uint64()), 0) == 3
if child := os.fork():
    sys.exit(os.waitpid(child, 0)[1] != 0)
cuda.start()
assert not fits(11 * GIB)
"""))


def test_with_no_daemon_it_says_so_and_steps_aside(machine):
    card = h100()
    result = preloaded(machine([Cuda(card)]), python("cuda.start(); print(fits(70 * GIB))"))
    assert result.stdout == "True\n"
    assert result.stderr.count("not enforced") == 1


def test_a_process_that_does_not_start_cuda_is_left_alone(server):
    daemon = server()
    result = preloaded(daemon, python("""
assert ctypes.CDLL(None).cuMemFree_v2(None) == 801
assert "libcuda" not in open("/proc/self/maps").read()
cuda.driver().cuMemAlloc_v2
print(open("/proc/self/maps").read())
"""))
    assert "gpumem-cuda.so" in result.stdout and "gpumem-budget.so" not in result.stdout
    assert result.stderr == "" and daemon.call("ListReservations")["reservations"] == []


def test_dlsym_keeps_its_meaning_for_the_caller(machine, workdir):
    flags = ["-shared", "-fPIC", "-O0", "-Wl,--no-as-needed"]
    second = compile_c("searcher.c", workdir / "second.so", "-DRANK=2", *flags)
    first = compile_c("searcher.c", workdir / "first.so", *flags, second)
    result = preloaded(machine(), python(f"""
first, second = ctypes.CDLL("{first}"), ctypes.CDLL("{second}")
default_and_next = ctypes.c_void_p(0), ctypes.c_void_p(-1)
print(*(each.rank_found_from(handle) for each in (first, second) for handle in default_and_next))
try:
    first.cuMemAlloc_v2
except AttributeError as error:
    print(error)
"""))
    assert result.stdout == f"1 2 1 0\n{first}: undefined symbol: cuMemAlloc_v2\n"


def test_it_exports_only_hooks_for_memory():
    listing = run(["nm", "-D", "--defined-only", "--format=just-symbols", shim()]).stdout
    hooks = r"dlsym|cuGetProcAddress.*|cu.*(Mem|Array|Ctx).*"
    assert "cuMemAlloc_v2" in listing
    assert [name for name in listing.split() if not re.fullmatch(hooks, name)] == []


@pytest.mark.skipif(SANITIZED, reason="under the sanitizers: they bring libraries of their own")
def test_it_needs_only_libc():
    needed = re.findall(r"NEEDED\s+(\S+)", run(["objdump", "-p", shim()]).stdout)
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]
