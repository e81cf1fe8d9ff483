"""Memory that a device does not have to itself is promised only once."""

from harness import GIB, Nvml, h100, simulated
from harness.reserving import capacity
from server import pocl_device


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


def test_untouched_buffers_on_pocl_count_against_the_hosts_memory(serve):
    server = serve(pocl_device(4), start=False)
    server.host.set_memory(64 * GIB, available=3 * GIB)
    server.start()
    job = server.job()
    assert job.take(GIB, touch=False) and job.take(GIB, touch=False)
    # The program's own few megabytes cannot be told from a buffer that it has touched.
    assert server.grants(GIB) and not server.grants(GIB + GIB // 16)
