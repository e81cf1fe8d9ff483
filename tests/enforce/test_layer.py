"""What an OpenCL program sees, is charged and is refused, under each kind of loader."""

import functools
import os
import sys

import pytest

import jobs
from harness import GIB, KIB, MIB, Nvml, amd_card, clover, h100, intel_card, pocl, rusticl
from harness import SANITIZED, intel_cpu, newer_pocl, resident_memory, simulated, wait_until
from harness.reserving import reservations
from jobs import layer, run_words
from opencl_puppet import ALL_DEVICES, ALLOC_HOST_PTR, ALLOCATION_FAILURE, DEFAULT_DEVICE
from opencl_puppet import COPY_HOST_PTR, INVALID_BUFFER_SIZE, NULL_POINTER, OUT_OF_RESOURCES
from opencl_puppet import PIXEL_SIZE, READ_WRITE, SUCCESS, UNRESTRICTED_SIZE_INTEL, USE_HOST_PTR
from opencl_puppet import MEM_FLAGS, MEM_HOST_PTR, WRITE_ONLY

CONTEXT = 518 * MIB

LOADERS = {"system": lambda: jobs.SYSTEM_LOADER, "cuda": jobs.cuda_loader}
# Debian has no package of it.
if "GPUMEM_KHRONOS_LOADER" in os.environ:
    LOADERS["khronos"] = jobs.khronos_loader


@pytest.fixture(params=LOADERS)
def loader(request):
    return LOADERS[request.param]()


@pytest.fixture
def open_job(loader):
    return functools.partial(jobs.open_job, loader=loader)


@pytest.fixture
def start_puppet(loader):
    return functools.partial(jobs.start_puppet, loader=loader)


def h100_drivers(**traits):
    card = h100()
    return [simulated.nvidia(card, **traits), Nvml(card)]


def id_of(daemon, name):
    return next(device["id"] for device in daemon.devices() if device["name"] == name)


@pytest.mark.parametrize("driver", [pocl, rusticl, clover])
def test_real_drivers_are_held(gpumemd, open_job, driver):
    daemon = gpumemd(drivers=[driver()])
    job = open_job(daemon, 100 * MIB)
    assert job.figures() == [100 * MIB, 100 * MIB]
    assert job.take_all(10 * MIB) == [10, ALLOCATION_FAILURE]
    assert job.buffer(1) == ALLOCATION_FAILURE
    assert job.buffer(100 * MIB + 1) == INVALID_BUFFER_SIZE
    job.release_all()
    assert job.buffer(100 * MIB) == SUCCESS
    assert reservations(daemon)[0]["enforced"] == ["opencl"]
    [line] = job.finish().splitlines()
    assert line.startswith("gpumem: refused 10 MiB on ")
    assert line.endswith(": the job's reservation is 100 MiB, of which 0 B is left")


def test_the_policy_holds_with_no_reservation(gpumemd, open_job):
    daemon = gpumemd("[defaults]\nheap_size = 200M\nalloc_percent = 25\n", drivers=[pocl()])
    job = open_job(daemon)
    assert job.figures() == [200 * MIB, 50 * MIB]
    assert job.buffer(50 * MIB + 1) == INVALID_BUFFER_SIZE
    assert job.take_all(50 * MIB) == [4, ALLOCATION_FAILURE]
    assert "alloc_percent is 25% and the policy's heap_size is 200 MiB" in job.finish()


CPU_DRIVERS = pytest.mark.parametrize("driver", [pocl, newer_pocl, rusticl, clover, intel_cpu])


@CPU_DRIVERS
def test_objects_on_a_cpu_look_as_they_do_with_no_layer(gpumemd, open_job, start_puppet, driver):
    def outcomes_in(program):
        statuses = [
            program.buffer(MIB), program.image_view(16), program.buffer(MIB, ALLOC_HOST_PTR),
            program.sub_buffer(KIB), program.buffer(MIB, USE_HOST_PTR),
            program.buffer(MIB, COPY_HOST_PTR), program.sub_buffer(KIB),
            program.buffer(MIB, ALLOC_HOST_PTR | COPY_HOST_PTR),
            program.buffer_by("clCreateBufferWithProperties", MIB), program.sub_buffer(KIB),
            program.image(16, 16), program.old_image(16, 16), program.old_image(16, 16, 16),
        ]
        assert set(statuses) == {SUCCESS}
        mistakes = [program.buffer_by("clCreateBufferWithProperties", MIB, flags)
                    for flags in (USE_HOST_PTR, COPY_HOST_PTR, READ_WRITE | WRITE_ONLY)]
        assert SUCCESS not in mistakes and program.copy_holds("some text") == "some text"
        return program.object_figures(MEM_FLAGS), mistakes

    daemon = gpumemd(drivers=[driver()])
    bare = start_puppet(daemon)
    assert bare.open() == SUCCESS
    job = open_job(daemon, 64 * MIB)
    assert outcomes_in(job) == outcomes_in(bare)
    pointers = zip(job.object_figures(MEM_HOST_PTR), bare.object_figures(MEM_HOST_PTR))
    assert not any(shown and not usual for shown, usual in pointers)


@pytest.mark.skipif(SANITIZED, reason="under the sanitizers: freed memory is kept")
@CPU_DRIVERS
def test_a_buffer_on_a_cpu_takes_its_memory_once_and_gives_it_back(gpumemd, open_job, driver):
    job = open_job(gpumemd(drivers=[driver()]), 256 * MIB)
    before = resident_memory(job.pid())
    assert job.buffer(256 * MIB) == SUCCESS
    assert job.touch(0, 256 * MIB) == SUCCESS and job.holds_data([0, 256 * MIB - 8])
    assert (resident_memory(job.pid()) - before) // (32 * MIB) in (7, 8)
    assert job.release() == SUCCESS
    wait_until(lambda: resident_memory(job.pid()) - before < 32 * MIB, "the memory to be freed")


@pytest.mark.skipif(SANITIZED, reason="under the sanitizers: freed memory is kept")
def test_a_new_buffer_on_a_cpu_reuses_the_pages_of_an_old_one(gpumemd, open_job):
    def page_faults():
        with open(f"/proc/{job.pid()}/stat") as stat:
            return int(stat.read().rpartition(")")[2].split()[7])

    job = open_job(gpumemd(drivers=[pocl()]), MIB)
    before = page_faults()
    for _ in range(100):
        assert job.buffer(MIB) == job.touch(0, MIB) == job.release() == SUCCESS
    assert page_faults() - before < 25 * MIB // os.sysconf("SC_PAGE_SIZE")


def test_sub_buffers_and_views_are_free_and_keep_their_parent_charged(gpumemd, open_job):
    job = open_job(gpumemd(drivers=[pocl()]), 64 * MIB)
    assert job.buffer(64 * MIB) == SUCCESS
    assert job.sub_buffer(32 * MIB) == SUCCESS
    job.release(0)
    assert job.buffer(1) == ALLOCATION_FAILURE
    job.release()
    assert job.buffer(64 * MIB) == SUCCESS
    assert job.image_view(1024) == SUCCESS


def test_a_retained_buffer_stays_charged(gpumemd, open_job):
    job = open_job(gpumemd(drivers=[pocl()]), 64 * MIB)
    job.buffer(64 * MIB)
    job.retain()
    job.release()
    assert job.buffer(1) == ALLOCATION_FAILURE
    job.release()
    assert job.buffer(1) == SUCCESS


def test_images_are_charged_by_every_call(gpumemd, open_job):
    job = open_job(gpumemd(drivers=[pocl()]), 1024 * 1024 * PIXEL_SIZE)
    for method, *fits in [
        ("image", 1024, 1024), ("image", 1024, 1024, "clCreateImageWithProperties"),
        ("old_image", 1024, 1024), ("old_image", 1024, 32, 32),
    ]:
        make = getattr(job, method)
        assert make(fits[0] + 1, *fits[1:]) == ALLOCATION_FAILURE
        assert make(*fits) == SUCCESS
        assert job.buffer(1) == ALLOCATION_FAILURE
        job.release()
    assert job.image(1 << 30, 1 << 10) not in (SUCCESS, ALLOCATION_FAILURE), "the driver's error"


@pytest.mark.parametrize("free", ["clSVMFree", "clEnqueueSVMFree"])
def test_svm_is_charged_once(gpumemd, open_job, free):
    job = open_job(gpumemd(drivers=[pocl()]), 64 * MIB)
    assert job.svm(64 * MIB + 1) == NULL_POINTER
    assert job.svm(64 * MIB) == SUCCESS
    assert job.svm(1) == NULL_POINTER
    assert job.buffer_over_pointer(64 * MIB) == SUCCESS
    job.release()
    for _ in range(50):
        job.send("free_pointer", free)
        job.send("svm", 64 * MIB)
        job.receive()
        assert job.receive() == SUCCESS


def test_a_sub_device_draws_on_its_root(gpumemd, start_puppet):
    job = start_puppet(gpumemd(drivers=[pocl()]), run_words(64 * MIB))
    assert job.open_sub_device() == SUCCESS
    assert job.take_all(16 * MIB) == [4, ALLOCATION_FAILURE]


@pytest.mark.parametrize("flags", [USE_HOST_PTR, ALLOC_HOST_PTR])
def test_host_pointers_count_only_where_they_take_device_memory(gpumemd, open_job, flags):
    for drivers, expected in [
        (h100_drivers(), ALLOCATION_FAILURE), ([simulated.rocr(amd_card(8 * GIB))], SUCCESS),
    ]:
        job = open_job(gpumemd(drivers=drivers), GIB)
        job.take_all(2 * MIB)
        assert job.buffer(2 * MIB, flags) == expected


def test_pipes_and_amds_free_memory(gpumemd, open_job):
    job = open_job(gpumemd(drivers=[simulated.rocr(amd_card(8 * GIB))]), GIB)
    _, largest = job.figures()
    assert job.pipe(KIB, 100 * KIB) == SUCCESS
    assert job.free_kib() == [(largest - 100 * MIB) // KIB] * 2
    assert job.pipe(KIB, 1024 * KIB) == ALLOCATION_FAILURE


def test_amds_variables_are_set_in_time(gpumemd, open_job):
    daemon = gpumemd(drivers=[simulated.catalyst(amd_card(8 * GIB, kernel_driver="fglrx"))])
    limits = daemon.limits()
    job = open_job(daemon)
    assert job.figures() == [limits["heap_size"], limits["max_alloc_size"]]
    assert limits["heap_size"] > 3 * GIB
    assert job.buffer(limits["max_alloc_size"]) == SUCCESS


def test_without_amds_variables_the_untouched_figures_hold(gpumemd):
    daemon = gpumemd(drivers=[simulated.catalyst(amd_card(8 * GIB, kernel_driver="fglrx"))])
    limits = daemon.limits(untouched=True)
    program = jobs.start_puppet(daemon, env={"OPENCL_LAYERS": layer()})
    assert program.figures() == [limits["heap_size"], limits["max_alloc_size"]]
    assert program.open() == SUCCESS
    assert program.take_all(GIB) == [2, ALLOCATION_FAILURE]


def test_intels_allocators(gpumemd, open_job):
    job = open_job(gpumemd(drivers=[simulated.intel(intel_card(16 * GIB))]), 8 * GIB)
    _, largest = job.figures()
    with_properties = "clCreateBufferWithPropertiesINTEL"
    assert job.usm("Device", largest + 1) == INVALID_BUFFER_SIZE
    assert job.buffer_by(with_properties, 7 * GIB) == INVALID_BUFFER_SIZE
    assert job.buffer_by(with_properties, 7 * GIB, UNRESTRICTED_SIZE_INTEL) == SUCCESS
    assert job.buffer_by(with_properties, GIB) == ALLOCATION_FAILURE
    assert job.image(8192, 8192, "clCreateImageWithPropertiesINTEL") == ALLOCATION_FAILURE
    assert job.usm("Host", GIB) == SUCCESS
    for kind, free in ("Device", "clMemFreeINTEL"), ("Shared", "clMemBlockingFreeINTEL"):
        assert job.usm(kind, 512 * MIB) == SUCCESS
        assert job.usm(kind, 512 * MIB) == OUT_OF_RESOURCES
        job.free_pointer(free)
    assert job.usm("Device", 512 * MIB) == SUCCESS


@pytest.mark.parametrize("free", ["clSVMFreeARM", "clEnqueueSVMFreeARM"])
def test_arms_svm(gpumemd, open_job, free):
    job = open_job(gpumemd(drivers=[simulated.rusticl_gpu(amd_card(8 * GIB))]), GIB)
    assert job.svm(600 * MIB, "ARM") == SUCCESS
    assert job.svm(600 * MIB, "ARM") == NULL_POINTER
    job.free_pointer(free)
    assert job.svm(600 * MIB, "ARM") == SUCCESS


def test_nvidias_allocator(gpumemd, open_job):
    job = open_job(gpumemd(drivers=h100_drivers()), 2 * GIB)
    assert job.take_all(GIB, "buffer_nv") == [1, ALLOCATION_FAILURE]
    assert job.buffer_nv(GIB, 1) == SUCCESS


def test_lazy_buffers_and_the_context_stay_within_the_reservation(gpumemd, open_job):
    daemon = gpumemd(drivers=h100_drivers())
    job = open_job(daemon, 10 * GIB)
    heap, largest = job.figures()
    assert heap == 10 * GIB and 9 * GIB < largest <= heap - CONTEXT
    assert job.buffer(largest) == SUCCESS and job.touch() == SUCCESS
    job.release()
    count, refusal = job.take_all(64 * MIB)
    assert (count, refusal) == (largest // (64 * MIB), ALLOCATION_FAILURE)
    assert job.touch() == SUCCESS
    jobs.wait_for_use(daemon, CONTEXT + count * 64 * MIB)


def test_overhead_beyond_the_estimate_is_measured(gpumemd, open_job):
    job = open_job(gpumemd(drivers=h100_drivers(context_overhead=2 * GIB)), 10 * GIB)
    assert job.figures() == [10 * GIB, 8 * GIB]
    assert job.take_all(GIB) == [8, ALLOCATION_FAILURE]


def test_each_context_counts_until_it_is_released(gpumemd, open_job):
    job = open_job(gpumemd(drivers=h100_drivers()), 2 * GIB)
    assert job.buffer(512 * MIB) == SUCCESS
    assert job.open() == SUCCESS
    assert job.take_all(2 * MIB)[0] == (2 * GIB - 512 * MIB - 2 * CONTEXT) // (2 * MIB)
    job.close()
    assert job.open() == SUCCESS
    assert job.open() == SUCCESS
    assert job.open() == OUT_OF_RESOURCES


@pytest.mark.parametrize("memory", [100 * MIB, GIB], ids=["estimated", "measured"])
def test_a_context_that_cannot_fit_is_refused(gpumemd, start_puppet, memory):
    daemon = gpumemd(drivers=h100_drivers(context_overhead=2 * GIB))
    job = start_puppet(daemon, run_words(memory))
    assert job.open() == OUT_OF_RESOURCES
    jobs.wait_for_use(daemon, 0)
    assert "refused the driver's own memory for a context" in job.finish()


def test_a_proved_buffer_above_the_drivers_figure(gpumemd, open_job):
    daemon = gpumemd(drivers=h100_drivers())
    daemon.verify()
    job = open_job(daemon, 40 * GIB)
    _, largest = job.figures()
    assert largest > 39 * GIB
    assert job.svm(largest) == NULL_POINTER
    assert job.buffer(largest) == SUCCESS and job.touch() == SUCCESS


@pytest.mark.parametrize("memory", [10 * GIB + MIB + 1, None])
def test_the_largest_buffer_works_in_a_heap_of_odd_size(gpumemd, open_job, memory):
    daemon = gpumemd(drivers=h100_drivers())
    daemon.verify()
    job = open_job(daemon, memory)
    assert job.buffer(job.figures()[1]) == SUCCESS and job.touch() == SUCCESS


def test_a_late_destructor_callback_is_waited_for(gpumemd, open_job):
    job = open_job(gpumemd(drivers=h100_drivers(late_callback_ms=20)), 2 * GIB)
    _, largest = job.figures()
    job.buffer(largest)
    for _ in range(5):
        job.send("release")
        job.send("buffer", largest)
        assert (job.receive(), job.receive()) == (SUCCESS, SUCCESS)
    assert job.finish() == ""


@pytest.fixture
def three_cards(gpumemd):
    """Under drivers that have no variable to hide a device."""
    one, two, three = (amd_card(4 * GIB, f"card {n}", f"0000:0{n}:00.0") for n in (1, 2, 3))
    return gpumemd("[device small]\nmatch_name = card 1\nheap_size = 1G\n", drivers=[
        simulated.unknown(one, two, max_alloc=4 * GIB),
        simulated.unknown(three, icd="other", platform="Other"),
    ])


@pytest.mark.parametrize("memory", [GIB, None])
def test_other_devices_are_hidden(three_cards, start_puppet, memory):
    job = start_puppet(three_cards, run_words(memory, [id_of(three_cards, "card 2")]))
    assert job.devices() == job.devices(DEFAULT_DEVICE) == ["card 2"]


@pytest.mark.parametrize("name", ["card 2", "card 3"])
@pytest.mark.parametrize("name_platform", [True, False])
def test_the_first_platform_is_the_jobs(three_cards, start_puppet, name, name_platform):
    job = start_puppet(three_cards, run_words(GIB, [id_of(three_cards, name)]))
    assert job.platforms() == 1
    assert job.open_by_type(ALL_DEVICES, name_platform) == [name]


@pytest.mark.parametrize("name_platform", [True, False])
def test_one_of_two_twins(gpumemd, start_puppet, name_platform):
    daemon = gpumemd(drivers=[pocl(devices=2)])
    second = daemon.devices()[1]["id"]
    job = start_puppet(daemon, run_words(64 * MIB, [second]))
    assert len(job.open_by_type(ALL_DEVICES, name_platform)) == 1
    assert job.take_all(32 * MIB) == [2, ALLOCATION_FAILURE]
    jobs.wait_for_use(daemon, 64 * MIB)


def test_two_cards_have_two_policies_and_a_shared_context_pays_both(three_cards, start_puppet):
    job = start_puppet(three_cards, run_words())
    small, large = (job.devices().index(name) for name in ("card 1", "card 2"))
    assert (job.figures(small)[0], job.figures(large)[0]) == (GIB, 4 * GIB)
    job.open(large, small)
    assert job.take_all(300 * MIB)[0] == 3
    job.open(large)
    assert job.take_all(300 * MIB)[0] == 10


def test_a_driver_that_the_daemon_lacks_is_hidden_aloud(gpumemd, start_puppet):
    daemon = gpumemd(drivers=[simulated.unknown(amd_card(GIB, "known"))])
    pocl().install(daemon)
    job = start_puppet(daemon, run_words())
    assert job.devices() == ["known"]
    assert "which gpumemd does not know" in job.finish()


def test_cudas_loader_found_by_name_with_drivers_listed_by_file(gpumemd):
    first, second = (simulated.unknown(amd_card(GIB, name, f"0000:0{n}:00.0"), icd=name,
                                       platform=name) for n, name in enumerate("ab"))
    daemon = gpumemd("[defaults]\nheap_size = 512M\n", drivers=[first, second])
    listed = f"{first.library}:{second.library}"
    env = {
        "LD_LIBRARY_PATH": jobs.cuda_loader().parent, "OCL_ICD_FILENAMES": listed,
        "OCL_ICD_VENDORS": daemon.directory / "none",
    }
    job = jobs.start_puppet(daemon, run_words(), env=env)
    assert job.devices() == ["a", "b"]
    assert job.figures(0)[0] == job.figures(1)[0] == 512 * MIB
    surrounded = f"{layer().parent}/./{layer().name}:{listed}:{layer()}"
    assert job.variable("OCL_ICD_FILENAMES") == surrounded
    for inherited in surrounded, f"{layer()}:{listed}":
        job = jobs.start_puppet(daemon, run_words(), env={**env, "OCL_ICD_FILENAMES": inherited})
        assert job.figures(1)[0] == 512 * MIB
        assert job.variable("OCL_ICD_FILENAMES") == surrounded
    job = jobs.start_puppet(daemon, run_words(None, [id_of(daemon, "b")]), env=env)
    assert (job.platforms(), job.devices()) == (1, ["b"])


def test_what_lies_behind_the_list_of_drivers_is_left_alone(gpumemd, loader):
    """After gpumem_prepare() the variable is on the heap, among stale copies of the path."""
    gpumemd(drivers=[pocl()]).run([sys.executable, "-c", """
import ctypes, sys
before = f"OCL_ICD_FILENAMES={sys.argv[2]}\\0{sys.argv[2]}\\0\\0".encode()
memory = ctypes.create_string_buffer(before, len(before))
ctypes.CDLL(None).putenv(memory)
ctypes.CDLL(sys.argv[1]).clGetPlatformIDs(0, None, ctypes.byref(ctypes.c_uint()))
assert memory.raw == before, memory.raw
ctypes.CDLL(None).unsetenv(b"OCL_ICD_FILENAMES")
""", loader, layer()], foreign=True)


def test_a_loader_may_start_the_layer_with_properties_and_unload_it(machine):
    """With a longer table than ours, as OpenCL 3.1 has. A driver may call back after the end."""
    machine().run([sys.executable, "-c", """
import _ctypes, ctypes, sys
from ctypes import POINTER, byref, c_uint, c_void_p
CREATE_BUFFER, LAUNCH_KERNEL = 14, 59
layer = ctypes.CDLL(sys.argv[1])
target, count, hooks = (c_void_p * 999)(), c_uint(), POINTER(c_void_p)()
assert layer.clInitLayerWithProperties(999, None, byref(count), byref(hooks), None) != 0
assert layer.clInitLayerWithProperties(999, target, byref(count), byref(hooks), None) == 0
assert LAUNCH_KERNEL < count.value < 999
assert hooks[CREATE_BUFFER] and not hooks[LAUNCH_KERNEL]
assert layer.clDeinitLayer() == 0
_ctypes.dlclose(layer._handle)
assert sys.argv[1] in open("/proc/self/maps").read()
""", layer()], foreign=True)


def test_site_wide(gpumemd, start_puppet):
    daemon = gpumemd("[defaults]\nheap_size = 64M\n", drivers=[pocl()])
    program = start_puppet(daemon, env={"OPENCL_LAYERS": layer(), "OCL_ICD_FILENAMES": layer()})
    program.open()
    assert program.take_all(16 * MIB) == [4, ALLOCATION_FAILURE]
    assert [reservation["elastic"] for reservation in reservations(daemon)] == [True]


def test_site_wide_by_a_lay_file(gpumemd):
    loader = jobs.newer_loader()
    daemon = gpumemd("[defaults]\nheap_size = 64M\n", drivers=[pocl()])
    (daemon.directory / "gpumem.lay").write_text(f"{layer()}\n")
    program = jobs.start_puppet(daemon, loader=loader, env={"OPENCL_LAYER_PATH": daemon.directory})
    assert program.figures()[0] == 64 * MIB


def test_with_no_daemon_and_no_reservation_it_steps_aside(machine, start_puppet):
    program = start_puppet(
        machine([pocl()]), env={"OPENCL_LAYERS": layer(), "OCL_ICD_FILENAMES": layer()})
    assert program.open() == SUCCESS
    assert program.figures()[0] == GIB
    assert [program.buffer(256 * MIB) for _ in range(5)] == [SUCCESS] * 5
    [line] = program.finish().splitlines()
    assert line.startswith("gpumem: limits are not enforced: cannot reach gpumemd")


def test_a_reservation_that_cannot_be_joined_gives_no_memory(gpumemd):
    program = jobs.start_puppet(
        gpumemd(drivers=[pocl()]), env={"OPENCL_LAYERS": layer(), "GPUMEM_RESERVATION": "gone"})
    assert program.open() == SUCCESS
    assert program.buffer(1) == program.buffer(1, ALLOC_HOST_PTR) == ALLOCATION_FAILURE
    assert program.svm(1) == NULL_POINTER
    assert program.finish() == (
        "gpumem: refused 1 B: cannot join reservation gone: no such reservation\n"
    )
