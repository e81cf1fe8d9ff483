"""Memory that a device does not have to itself is promised only once."""

import os
import signal

import pytest

from harness import GIB, MIB, Nvml, amd_card, h100, intel_card, pocl, rusticl, simulated
from harness import clover, intel_cpu, newer_pocl, resident_memory, wait_until
from harness.reserving import HOUR_MS, capacity, waiting_sizes
from jobs import is_running
from opencl_puppet import ALLOC_HOST_PTR, COPY_HOST_PTR, SUCCESS
from server import Gpu, pocl_device


def test_compute_instances_never_promise_their_gpu_instances_memory_twice(gpumemd):
    card = h100()
    one, other = card.compute_instances("H100 MIG 1c.3g.40gb", 40 * GIB, 2)
    apart = card.partition("H100 MIG 1g.10gb", 10 * GIB)
    daemon = gpumemd(drivers=[simulated.nvidia(one, other, apart), Nvml(card)])

    def available():
        return [capacity(daemon, part.uuid)["available"] for part in (one, other, apart)]

    def refusal(size, *parts):
        return daemon.error("Reserve", size=size, devices=[part.uuid for part in parts]).name

    assert refusal(20 * GIB + 1, one, other) == "NotEnoughMemory"
    daemon.call("Reserve", name="first", size=30 * GIB, devices=[one.uuid])
    assert available() == [10 * GIB, 10 * GIB, 10 * GIB]
    assert refusal(10 * GIB + 1, other) == "NotEnoughMemory"
    daemon.call("Reserve", name="second", size=10 * GIB, devices=[other.uuid])
    assert available() == [0, 0, 10 * GIB]
    assert daemon.error("Resize", name="first", size=30 * GIB + 1).name == "NotEnoughMemory"
    daemon.call("Release", name="first")
    assert available() == [30 * GIB, 30 * GIB, 10 * GIB]


def test_untouched_buffers_on_pocl_count_against_the_heap(serve):
    server = serve(pocl_device(4))
    job = server.job()
    assert job.take(GIB, touch=False) and job.take(GIB, touch=False)
    assert server.grants(2 * GIB) and not server.grants(2 * GIB + 1)
    server.await_available(2 * GIB)
    assert server.job().fill(touch=False) == 2 * GIB


def serve_on_a_full_host(serve, gpu):
    """With 3 GiB available."""
    server = serve(gpu, start=False)
    server.host.set_memory(64 * GIB, available=3 * GIB)
    server.start()
    return server


def assert_it_grants(server, size):
    assert server.grants(size) and not server.grants(size + 1)


def assert_it_grants_about(server, size):
    """Memory is touched by the page, and pages can be huge."""
    assert server.grants(size - 4 * MIB) and not server.grants(size + 4 * MIB)


def opencl(job, method, *arguments):
    return job.call("on", job.gpu.name, "call", method, *arguments)


def show_available(server, size):
    server.host.set_memory(64 * GIB, available=size)
    server.call("Reload")


@pytest.mark.parametrize("memory", [None, GIB], ids=["pool", "reservation"])
@pytest.mark.parametrize("array_first", [True, False])
@pytest.mark.parametrize("make", ["make_array", "make_read_only_array"])
def test_a_programs_arrays_do_not_pass_for_its_buffers_on_pocl(serve, memory, array_first, make):
    server = serve_on_a_full_host(serve, pocl_device(4))
    job = server.job(memory)
    job.call(make, GIB // 2 if array_first else MIB)
    assert job.take(GIB, touch=False)
    job.call(make, MIB if array_first else GIB // 2)
    assert opencl(job, "touch", 0, 4) == SUCCESS
    show_available(server, 2 * GIB)
    assert_it_grants_about(server, GIB)
    server.interrupt("kill")
    assert_it_grants_about(server, GIB)
    assert server.job().fill(touch=False) == GIB


def test_nor_do_they_while_a_buffer_is_being_made_or_released(serve):
    server = serve_on_a_full_host(serve, pocl_device(4))
    job = server.job(GIB, holding=MIB)
    job.free()
    job.call("make_array", GIB // 2)
    job.call("on", job.gpu.name, "start_churning", GIB)
    assert not any(server.grants(2 * GIB + 1) for _ in range(200))


def serve_a_cpu(serve, driver):
    server = serve_on_a_full_host(serve, Gpu("", "", 0, [driver]))
    [server.gpu.device] = [device["id"] for device in server.devices()]
    return server


@pytest.mark.parametrize("memory", [None, GIB], ids=["pool", "reservation"])
@pytest.mark.parametrize("touched", [GIB // 4, GIB])
@pytest.mark.parametrize("driver", [lambda: pocl(4), newer_pocl, intel_cpu, clover],
                         ids=["pocl", "newer_pocl", "intel", "clover"])
def test_a_touched_buffer_on_a_cpu_counts_once(serve, driver, touched, memory):
    server = serve_a_cpu(serve, driver())
    job = server.job(memory)
    job.call("map_untouched", 2 * GIB)
    assert job.take(GIB, touch=False) and opencl(job, "touch", 0, touched) == SUCCESS
    show_available(server, 2 * GIB - touched)
    assert_it_grants_about(server, GIB)
    server.interrupt("kill")
    assert_it_grants_about(server, GIB)


@pytest.mark.parametrize("make", [("buffer", GIB // 4), ("image", 4096, 4096)], ids=lambda m: m[0])
def test_rusticl_touches_all_of_an_object_at_once(serve, make):
    server = serve_a_cpu(serve, rusticl())
    job = server.job()
    assert job.open()
    before = resident_memory(job.pid)
    assert opencl(job, *make) == SUCCESS
    assert resident_memory(job.pid) - before > GIB // 4 - 4 * MIB
    show_available(server, GIB)
    assert_it_grants(server, GIB)


@pytest.mark.parametrize("function", [
    "clWaitForEvents", "clEnqueueReadBuffer", "clEnqueueWriteBuffer", "clEnqueueMapBuffer",
    "clEnqueueReadBufferRect", "clEnqueueWriteBufferRect", "clEnqueueReadImage",
    "clEnqueueWriteImage", "clEnqueueMapImage", "clEnqueueSVMMap",
])
def test_however_the_program_waits_for_its_commands(serve, function):
    server = serve_on_a_full_host(serve, pocl_device(4))
    job = server.job()
    assert job.take(GIB // 4, touch=False)
    assert opencl(job, "touch_and_wait", GIB // 4, function) == SUCCESS
    assert_it_grants_about(server, 3 * GIB)


@pytest.mark.parametrize("flags", [0, ALLOC_HOST_PTR, COPY_HOST_PTR])
def test_and_only_until_it_is_released(serve, flags):
    server = serve_on_a_full_host(serve, pocl_device(4))
    job = server.job(GIB)
    assert job.open() and opencl(job, "buffer", GIB // 4, flags) == SUCCESS
    assert flags == COPY_HOST_PTR or opencl(job, "touch", 0, GIB // 4) == SUCCESS
    show_available(server, 11 * GIB // 4)
    assert_it_grants(server, 2 * GIB)
    assert opencl(job, "release") == SUCCESS and job.take(GIB, touch=False)
    show_available(server, 3 * GIB)
    assert_it_grants(server, 2 * GIB)


@pytest.mark.parametrize("driver", [lambda: pocl(4), newer_pocl, intel_cpu, rusticl],
                         ids=["pocl", "newer_pocl", "intel", "rusticl"])
def test_a_copy_is_touched_at_once_and_takes_no_more_later(serve, driver):
    server = serve_a_cpu(serve, driver())
    job = server.job()
    assert job.open() and opencl(job, "buffer", GIB // 4, COPY_HOST_PTR) == SUCCESS
    show_available(server, GIB)
    assert_it_grants(server, GIB)
    before = resident_memory(job.pid)
    assert opencl(job, "touch", 0, GIB // 4) == SUCCESS
    assert resident_memory(job.pid) - before < GIB // 8


def test_but_clover_keeps_room_for_the_second_copy_that_it_makes(serve):
    server = serve_a_cpu(serve, clover())
    job = server.job()
    assert job.open() and opencl(job, "buffer", GIB // 4, COPY_HOST_PTR) == SUCCESS
    show_available(server, GIB)
    assert_it_grants(server, 3 * GIB // 4)


@pytest.mark.parametrize("driver", [lambda: pocl(4), newer_pocl], ids=["pocl", "newer_pocl"])
def test_an_image_on_pocl_is_touched_once_it_is_written(serve, driver):
    server = serve_a_cpu(serve, driver())
    job = server.job()
    assert job.open() and opencl(job, "image", 4096, 4096) == SUCCESS
    show_available(server, GIB)
    assert_it_grants(server, 3 * GIB // 4)
    assert opencl(job, "fill_image", 4096, 4096) == SUCCESS
    show_available(server, 3 * GIB // 4)
    assert_it_grants(server, 3 * GIB // 4)


def test_what_is_touched_right_after_a_count_is_counted_too(serve):
    server = serve_on_a_full_host(serve, pocl_device(16))
    server.host.set_memory(64 * GIB, available=13 * GIB)
    job = server.job(12 * GIB)
    assert job.fill(touch=False) == 12 * GIB
    assert opencl(job, "holds_data", list(range(0, 8000, 8)))
    assert opencl(job, "touch", 1, GIB // 2) == SUCCESS
    show_available(server, 13 * GIB - GIB // 2)
    assert_it_grants_about(server, GIB)


def test_a_buffer_needs_its_room_again_while_a_child_shares_it(serve):
    server = serve_on_a_full_host(serve, pocl_device(4))
    job = server.job()
    assert job.take(GIB // 4) and opencl(job, "touch", 0, GIB // 4) == SUCCESS
    opencl(job, "fork_idler")
    assert opencl(job, "touch", 0, 4) == SUCCESS
    show_available(server, GIB)
    assert_it_grants_about(server, 3 * GIB // 4)
    assert opencl(job, "touch", 0, GIB // 4) == SUCCESS
    show_available(server, 3 * GIB // 4)
    assert_it_grants(server, 3 * GIB // 4)


@pytest.mark.parametrize("driver", [lambda: pocl(4), rusticl], ids=["pocl", "rusticl"])
def test_but_not_once_the_child_has_ended(serve, driver):
    server = serve_a_cpu(serve, driver())
    job = server.job()
    assert job.take(GIB // 4) and opencl(job, "touch", 0, GIB // 4) == SUCCESS
    child = opencl(job, "fork_idler")
    opencl(job, "in_child", "pid")
    assert opencl(job, "touch", 0, 4) == SUCCESS
    show_available(server, GIB)
    assert_it_grants_about(server, 3 * GIB // 4)
    os.kill(child, signal.SIGKILL)
    wait_until(lambda: not is_running(child), "the child to end")
    opencl(job, "in_child", "pid")
    assert opencl(job, "touch", 0, 4) == SUCCESS
    show_available(server, GIB)
    assert_it_grants(server, GIB)


def test_a_buffer_needs_its_room_again_while_it_lies_in_swap(serve):
    server = serve_on_a_full_host(serve, pocl_device(4))
    job = server.job()
    assert job.take(GIB // 4) and opencl(job, "touch", 0, GIB // 4) == SUCCESS
    server.host.write(f"proc/{job.pid}/status", "VmRSS:\t  90000 kB\nVmSwap:\t  131072 kB\n")
    show_available(server, GIB)
    assert_it_grants(server, 7 * GIB // 8)


def test_a_buffer_that_was_only_read_is_untouched(serve):
    server = serve_on_a_full_host(serve, pocl_device(4))
    job = server.job()
    assert job.take(GIB, touch=False) and opencl(job, "read", GIB) == SUCCESS
    assert job.fill(touch=False) == 3 * GIB


@pytest.mark.parametrize("touched", [0, GIB])
def test_a_job_that_is_alone_on_pocl_gets_what_was_available(serve, touched):
    server = serve_on_a_full_host(serve, pocl_device(4))
    job = server.job()
    job.call("map_untouched", GIB // 2)
    assert job.take(GIB) and job.call("on", job.gpu.name, "touch", touched or 4)
    show_available(server, 3 * GIB - touched)
    assert job.fill(touch=False) == 3 * GIB


def test_even_if_it_has_waited_for_no_command(serve):
    server = serve_on_a_full_host(serve, pocl_device(4))
    job = server.job()
    assert job.open() and opencl(job, "svm", GIB) == SUCCESS
    opencl(job, "touch_pointer", GIB)
    show_available(server, 2 * GIB)
    assert opencl(job, "take_all", GIB // 2)[0] == 4


@pytest.mark.parametrize("taker", ["itself", "another"])
def test_but_not_what_has_gone_to_other_uses(serve, taker):
    server = serve_on_a_full_host(serve, pocl_device(4))
    job = server.job()
    assert job.take(GIB, touch=False)
    assert_it_grants(server, 2 * GIB)
    job.call("make_array", GIB if taker == "itself" else 0)
    show_available(server, 2 * GIB)
    assert job.fill(touch=False) == 2 * GIB


def test_each_process_of_a_job_shows_its_own_touched_buffers(serve):
    server = serve_on_a_full_host(serve, pocl_device(4))
    job = server.job(2 * GIB)
    child = job.child()
    for each in (job, child):
        assert each.take(GIB) and each.call("on", job.gpu.name, "touch", GIB)
    show_available(server, GIB)
    assert_it_grants(server, GIB)
    os.kill(child.call("identify")[0], signal.SIGKILL)
    wait_until(lambda: job.take(GIB, touch=False), "the child's buffer to be refunded")
    show_available(server, 2 * GIB)
    assert_it_grants(server, GIB)


def test_a_stream_of_touched_buffers_on_pocl_does_not_starve_a_waiter(serve):
    server = serve_on_a_full_host(serve, pocl_device(4))
    earlier = server.job(holding=GIB)
    waiter = server.connect(own_process=True)
    request = {"size": 11 * GIB // 4, "devices": [server.gpu.device], "wait_ms": HOUR_MS}
    waiter.send("Reserve", request)
    wait_until(lambda: waiting_sizes(server), "the request to queue")
    later = server.job(holding=GIB // 2)
    later.call("map_untouched", GIB)
    assert later.call("on", later.gpu.name, "touch", GIB // 2)
    earlier.kill()
    show_available(server, 5 * GIB // 2)
    assert waiting_sizes(server) and not server.job().take(GIB // 4)
    later.kill()
    show_available(server, 3 * GIB)
    assert waiter.result()["reservation"]


def integrated(card, family):
    driver = family(card, unified_memory=True, memory=16 * GIB, max_alloc=4 * GIB)
    return Gpu(card.name, card.pci, 16 * GIB, [driver], card)


@pytest.mark.parametrize("memory", [None, 2 * GIB], ids=["pool", "reservation"])
@pytest.mark.parametrize("make_gpu, key", [
    (lambda: integrated(intel_card(16 * GIB, "Iris Xe"), simulated.intel), "resident-system0"),
    (lambda: integrated(amd_card(16 * GIB, gtt=32 * GIB), simulated.rocr), "memory-gtt"),
], ids=["i915", "amdgpu"])
def test_a_buffer_on_an_integrated_gpu_counts_once_against_the_host(serve, make_gpu, key, memory):
    gpu = make_gpu()
    server = serve_on_a_full_host(serve, gpu)
    job = server.job(memory)
    assert job.take(2 * GIB, touch=False)
    assert_it_grants(server, GIB)
    job.call("make_array", GIB // 4)
    for touched in (0, MIB, GIB, 2 * GIB):
        usage = {key: f"{touched // 1024} KiB"}
        server.host.set_fdinfo(job.pid, 5, gpu.card.kernel_driver, gpu.device, 7, usage)
        server.host.set_memory(64 * GIB, available=3 * GIB - touched)
        assert_it_grants(server, GIB)
    assert server.job().fill(touch=False) == GIB


class TestAnIntegratedGpuWhoseKernelShowsNothing:
    @pytest.fixture
    def server(self, serve):
        gpu = integrated(intel_card(16 * GIB, "Iris Xe"), simulated.intel)
        return serve_on_a_full_host(serve, gpu)

    def start_job(self, server):
        job = server.job()
        assert job.open()
        server.host.set_fdinfo(job.pid, 5, "i915", server.gpu.device, job.pid, {})
        return job

    def test_a_job_that_is_alone_gets_what_was_available(self, server):
        assert self.start_job(server).fill(touch=False) == 3 * GIB

    def test_nobody_gets_the_room_of_its_buffers(self, server):
        job = self.start_job(server)
        assert job.take(GIB, touch=False)
        # As if a program outside had taken it.
        show_available(server, 2 * GIB)
        assert_it_grants(server, GIB)
        assert job.fill(touch=False) == 2 * GIB
        assert self.start_job(server).fill(touch=False) == 0

    def test_a_stream_of_jobs_does_not_starve_a_waiter(self, server):
        earlier = self.start_job(server)
        assert earlier.take(2 * GIB, touch=False)
        waiter = server.connect(own_process=True)
        request = {"size": 5 * GIB // 2, "devices": [server.gpu.device], "wait_ms": HOUR_MS}
        waiter.send("Reserve", request)
        wait_until(lambda: waiting_sizes(server), "the request to queue")
        later = self.start_job(server)
        assert later.take(3 * GIB // 4)
        earlier.kill()
        show_available(server, 9 * GIB // 4)
        assert waiting_sizes(server) and not self.start_job(server).take(GIB // 4)
        later.kill()
        show_available(server, 3 * GIB)
        assert waiter.result()["reservation"]
