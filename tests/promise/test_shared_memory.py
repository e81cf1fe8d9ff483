"""Memory that a device does not have to itself is promised only once."""

import pytest

from harness import GIB, MIB, Nvml, amd_card, h100, intel_card, simulated, wait_until
from harness.reserving import HOUR_MS, capacity, waiting_sizes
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


@pytest.mark.parametrize("memory", [None, GIB], ids=["pool", "reservation"])
def test_a_programs_arrays_do_not_pass_for_its_buffers_on_pocl(serve, memory):
    server = serve_on_a_full_host(serve, pocl_device(4))
    job = server.job(memory)
    assert job.take(GIB, touch=False)
    job.call("make_array", GIB // 4)
    assert_it_grants(server, 2 * GIB)
    server.interrupt("kill")
    assert_it_grants(server, 2 * GIB)


def test_where_nothing_is_reserved_a_touched_buffer_on_pocl_counts_once(serve):
    server = serve_on_a_full_host(serve, pocl_device(4))
    job = server.job()
    assert job.take(GIB // 2) and job.call("on", job.gpu.name, "touch", GIB // 2)
    server.host.set_memory(64 * GIB, available=3 * GIB - GIB // 2)
    server.call("Reload")
    other = server.job()
    assert other.take(GIB, touch=False) and other.take(GIB, touch=False)
    # Its own resident memory may be a part of these, for all that the daemon can tell.
    assert GIB // 2 <= other.fill(touch=False) - 2 * GIB < GIB


def test_a_stream_of_touched_buffers_on_pocl_does_not_starve_a_waiter(serve):
    server = serve_on_a_full_host(serve, pocl_device(4))
    earlier, later = server.job(), []
    assert earlier.take(GIB, touch=False) and earlier.take(GIB // 2, touch=False)
    waiter = server.connect(own_process=True)
    waiter.send("Reserve", {"size": 2 * GIB, "devices": [server.gpu.device], "wait_ms": HOUR_MS})
    wait_until(lambda: waiting_sizes(server), "the request to queue")

    def show_the_later_jobs_memory():
        server.host.set_memory(64 * GIB, available=3 * GIB - len(later) * GIB // 4)
        server.call("Reload")

    for _ in range(4):
        later.append(server.job(holding=GIB // 4))
        assert later[-1].call("on", server.gpu.name, "touch", GIB // 4)
        show_the_later_jobs_memory()
    earlier.kill()
    later.pop().kill()
    show_the_later_jobs_memory()
    assert waiting_sizes(server) and not server.job().take(GIB // 4)
    later.pop().kill()
    show_the_later_jobs_memory()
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
