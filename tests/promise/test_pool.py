"""Jobs with no reservation share one pool: what is neither promised nor in use."""

import os
import random
import signal
import time

import pytest

from harness import GIB, MIB, wait_until
from harness.reserving import HOUR_MS, capacity, reservations
from server import CATCHING_UP, eventually, measured_card, pocl_device


@pytest.mark.parametrize("start", ["job", "program"])
def test_a_newcomer_gets_only_what_is_left(server, gpu, start):
    server.job(holding=30 * GIB)
    reserved = server.job(48 * GIB)
    assert gpu.is_about(getattr(server, start)().fill(), 2 * GIB, processes=2)
    assert gpu.is_about(reserved.fill(), 48 * GIB)


@pytest.mark.parametrize("api", ["opencl", "cuda"])
def test_use_outside_any_job_is_not_in_the_pool(serve, api):
    server = serve(measured_card(80, api))
    server.gpu.card.hold(30 * GIB, pid=1)
    reserved = server.job(48 * GIB)
    assert server.gpu.is_about(server.job().fill(), 2 * GIB)
    assert server.gpu.is_about(reserved.fill(), 48 * GIB)


def test_the_heap_holds_in_sum(serve, gpu):
    server = serve(gpu, config="[defaults]\nheap_size = 20G\n")
    jobs = [server.job(holding=GIB) for _ in range(3)]
    assert gpu.is_about(sum(job.fill() for job in jobs), 20 * GIB, processes=3)


def test_the_heap_holds_in_sum_on_pocl(serve):
    server = serve(pocl_device(4), config="[defaults]\nheap_size = 1G\n")
    jobs = [server.job(holding=64 * MIB) for _ in range(3)]
    assert sum(job.fill() for job in jobs) == GIB


def test_a_smaller_heap_stops_jobs_that_are_running(server, gpu):
    jobs = [server.job(holding=8 * GIB) for _ in range(2)]
    server.reload("[defaults]\nheap_size = 12G\n")
    assert [job.fill() for job in jobs] == [8 * GIB, 8 * GIB]


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_the_pool_is_shared_across_a_restart(server, gpu, how):
    earlier = server.job()
    assert earlier.take(50 * GIB, touch=False)
    server.interrupt(how)
    assert not server.grants(31 * GIB)
    assert gpu.is_about(server.job().fill() + earlier.fill(), 80 * GIB, processes=2)
    earlier.touch()


class TestMemoryThatIsNotTouchedYet:
    def test_it_is_not_promised_to_another(self, server):
        job = server.job()
        assert job.take(60 * GIB, touch=False)
        assert not server.grants(70 * GIB)
        assert server.grants(19 * GIB)

    def test_it_is_not_given_to_another_job(self, server, gpu):
        first = server.job()
        assert first.take(60 * GIB, touch=False)
        assert gpu.is_about(server.job().fill(touch=False), 20 * GIB, processes=2)
        first.touch()

    def test_it_is_not_promised_inside_its_own_job(self, server):
        outer = server.reserve("outer", 40 * GIB)
        assert server.job(inside=outer).take(35 * GIB, touch=False)
        assert not server.grants(35 * GIB, parent=outer)
        assert server.grants(4 * GIB, parent=outer)


class TestAnAllocationAndAGrant:
    def test_one_wins_when_they_race(self, server, gpu):
        job, admin, lags = server.job(holding=GIB), server.connect(), random.Random(0)
        request = {"name": "racer", "size": 50 * GIB, "ttl_ms": HOUR_MS}
        racers = [lambda: job.send("on", gpu.name, "take", 50 * GIB, False),
                  lambda: admin.send("Reserve", request)]
        for _ in range(100):
            racers.reverse()
            racers[0]()
            time.sleep(lags.uniform(0, 0.001))
            racers[1]()
            allocated, reserved = job.receive() == "granted", "error" not in admin.receive()
            assert allocated != reserved
            if allocated:
                job.call("on", gpu.name, "free", -1)
            else:
                admin.call("Release", name="racer")

    def test_a_grant_does_not_rest_on_an_earlier_query_on_pocl(self, serve):
        server = serve(pocl_device(4))
        job = server.job(holding=64 * MIB)
        for _ in range(5):
            job.free_all()
            server.await_available(4 * GIB)
            assert all(job.take(GIB) for _ in range(3))
            assert not server.grants(3 * GIB)

    def test_a_refusal_does_not_rest_on_an_earlier_query(self, server):
        job = server.job(holding=60 * GIB)
        server.await_available(20 * GIB, processes=1)
        job.free()
        assert server.grants(79 * GIB)


class TestSlack:
    """What a job was given and does not use."""

    @pytest.fixture
    def job(self, server):
        """It has had 60 GiB and holds 1. It is stopped, so it cannot help to give any back."""
        job = server.job(holding=GIB)
        assert job.take(59 * GIB)
        job.free()
        os.kill(job.pid, signal.SIGSTOP)
        return job

    def test_it_is_not_shown_as_used(self, server, gpu, job):
        server.await_available(79 * GIB, processes=1)
        assert gpu.is_about(80 * GIB - capacity(server)["reserved"], 79 * GIB)
        [listed] = reservations(server)
        assert gpu.is_about(80 * GIB - listed["grants"][0]["used"], 79 * GIB)

    def test_a_reservation_takes_it(self, server, gpu, job):
        size = 79 * GIB - gpu.most_overhead
        member = server.job(size)
        os.kill(job.pid, signal.SIGCONT)
        assert gpu.is_about(job.fill(), 80 * GIB - size)
        assert gpu.is_about(member.fill(), size)

    def test_another_job_takes_it(self, server, gpu, job):
        taken = server.job().fill(touch=False)
        assert gpu.is_about(taken, 79 * GIB, processes=2)
        os.kill(job.pid, signal.SIGCONT)
        assert gpu.is_about(job.fill(touch=False) + taken, 80 * GIB, processes=2)


def test_only_a_job_with_a_reservation_grows_while_the_daemon_is_down(serve):
    server = serve(measured_card(80))
    unreserved, reserved = server.job(holding=GIB), server.job(20 * GIB, holding=GIB)
    server.kill()
    assert reserved.take(18 * GIB)
    assert not unreserved.take(40 * GIB)
    server.start()
    wait_until(lambda: unreserved.take(40 * GIB), "the job to grow again", CATCHING_UP)


@pytest.mark.parametrize("api", ["opencl", "cuda"])
class TestWhereNvmlHidesEachProcesssUse:
    @pytest.fixture
    def server(self, serve, api):
        return serve(measured_card(80, api, hides_process_use=True))

    @pytest.mark.parametrize("memory", [38 * GIB, None], ids=["reserved", "unreserved"])
    def test_a_job_counts_once(self, server, memory):
        server.job(memory, holding=37 * GIB)
        assert server.grants(41 * GIB) and not server.grants(43 * GIB)
        eventually(lambda: capacity(server)["available"],
                   lambda size: 41 * GIB <= size < 43 * GIB, "about 42 GiB to be available")

    def test_other_use_still_counts(self, server):
        server.job(38 * GIB, holding=37 * GIB)
        server.gpu.card.hold(20 * GIB, pid=1)
        assert server.grants(21 * GIB) and not server.grants(23 * GIB)
