"""A user's cap holds in sum, also over processes that reserve for themselves."""

import pytest

from harness import GIB
from harness.reserving import SECOND
from server import cap_rule, unmeasured_card


@pytest.mark.parametrize("how", [None, "stop", "kill"])
def test_a_cap_that_is_added_while_jobs_run(server, gpu, alice, bob, how):
    jobs = [server.job(user=alice, holding=GIB), server.program(user=alice)]
    assert jobs[1].take(GIB)
    server.reload(cap_rule(alice, 10 * GIB))
    server.interrupt(how)
    jobs.append(server.job(user=alice, holding=GIB))
    assert gpu.is_about(sum(job.fill() for job in jobs), 10 * GIB, processes=3)
    assert server.job(user=bob).take(60 * GIB)


def test_a_cap_below_what_is_held_revokes_nothing_and_admits_nothing(server, alice):
    jobs = [server.job(user=alice, holding=8 * GIB) for _ in range(2)]
    server.reload(cap_rule(alice, 10 * GIB))
    assert [job.fill() for job in jobs] == [8 * GIB, 8 * GIB]
    assert not server.grants(GIB, server.connect(user=alice))


def test_untouched_memory_counts_against_the_cap(serve, gpu, alice):
    server = serve(gpu, config=cap_rule(alice, 20 * GIB))
    assert server.job(user=alice).take(15 * GIB, touch=False)
    caller = server.connect(user=alice)
    assert server.grants(4 * GIB, caller) and not server.grants(6 * GIB, caller)


class TestAProcessThatReservedOnAnotherCard:
    @pytest.fixture
    def server(self, serve, gpu):
        return serve(gpu, unmeasured_card(8, SECOND, "Other"))

    def start(self, server, user=None):
        process = server.program(user=user)
        assert process.reserve(GIB, server.gpus[1]) and process.take(GIB)
        return process

    def test_its_cap_holds_in_sum(self, server, gpu, alice):
        server.reload(cap_rule(alice, 10 * GIB))
        processes = [self.start(server, alice) for _ in range(3)]
        assert gpu.is_about(sum(each.fill() for each in processes), 10 * GIB, processes=3)

    def test_it_draws_on_the_pool(self, server, gpu):
        server.job(holding=30 * GIB)
        reserved, process = server.job(40 * GIB), self.start(server)
        assert gpu.is_about(process.fill(touch=False), 10 * GIB, processes=2)
        assert not server.grants(GIB)
        assert gpu.is_about(reserved.fill(), 40 * GIB)
        assert process.fill(server.gpus[1]) == GIB


def test_one_of_a_processs_reservations_is_joined_only_if_it_can_be_spared(server, gpu):
    maker = server.program()
    _, second = maker.reserve(10 * GIB), maker.reserve(10 * GIB)
    assert maker.take(8 * GIB) and maker.take(7 * GIB, touch=False)
    assert server.connect(own_process=True).error("Join", id=second).name == "Conflict"
    maker.free()
    assert gpu.is_about(server.job(inside=second).fill(), 10 * GIB)
    assert gpu.is_about(maker.fill(), 10 * GIB)
