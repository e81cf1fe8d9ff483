"""Every figure that a caller is told agrees with what that caller would then be granted."""

import pytest

from harness import GIB, MIB
from harness.reserving import capacity
from server import cap_rule, eventually, unmeasured_card

ADMINS_ONLY = "[daemon]\nreservations = admins\n"


@pytest.fixture
def plain(serve):
    return serve(unmeasured_card(80))


def assert_available_is_granted(server, caller, size):
    server.await_available(size, caller=caller)
    assert not server.grants(size + MIB, caller)
    assert server.grants(size, caller)


def await_heap(caller, gpu, limit, processes=0):
    return eventually(
        lambda: caller.call("GetLimits")["limits"][0],
        lambda limits: gpu.is_about(limits["heap_size"], limit, processes),
        f"a heap of {limit / GIB:g} GiB",
    )


class TestACallerInNoJob:
    def test_its_limits_leave_out_what_is_reserved_or_in_use(self, server, gpu):
        server.reserve("most", 60 * GIB)
        assert await_heap(server, gpu, 20 * GIB)["max_alloc_size"] <= 20 * GIB
        assert server.job().take(12 * GIB, touch=False)
        assert server.grants(await_heap(server, gpu, 8 * GIB, processes=1)["heap_size"])

    def test_data_fits_only_what_it_could_get(self, plain):
        plain.reserve("most", 70 * GIB)
        eventually(lambda: plain.fit(30 * GIB)["verdict"], "passes".__eq__, "several passes")
        assert plain.fit(10 * GIB)["verdict"] == "one_buffer"

    def test_its_limits_leave_out_what_its_user_holds_of_a_cap(self, plain, alice):
        plain.reload(cap_rule(alice, 20 * GIB))
        plain.reserve("own", 15 * GIB, alice)
        caller = plain.connect(user=alice)
        assert plain.grants(await_heap(caller, plain.gpu, 5 * GIB)["heap_size"], caller)

    def test_it_is_told_of_nothing_where_only_admins_reserve(self, plain, alice):
        plain.reload(ADMINS_ONLY)
        caller = plain.connect(user=alice)
        assert await_heap(caller, plain.gpu, 0)["max_alloc_size"] == 0
        plain.await_available(0, caller=caller)
        assert capacity(caller)["machine_available"] == 80 * GIB
        assert plain.job(user=alice).fill() == 0
        assert_available_is_granted(plain, None, 80 * GIB)


class TestAvailable:
    def test_it_is_what_is_left_of_the_callers_cap(self, serve, gpu, alice, bob):
        server = serve(gpu, config=cap_rule(alice, 20 * GIB))
        server.reserve("own", 5 * GIB, alice)
        assert_available_is_granted(server, server.connect(user=alice), 15 * GIB)
        assert_available_is_granted(server, server.connect(user=bob), 75 * GIB)
        [told] = server.ctl_json("free", user=alice)["capacity"]
        assert (told["available"], told["machine_available"]) == (15 * GIB, 75 * GIB)

    def test_it_is_what_is_left_of_the_enclosing_reservation(self, plain):
        outer = plain.reserve("outer", 30 * GIB)
        plain.reserve("inner", 10 * GIB, parent=outer)
        plain.job(inside=outer, holding=5 * GIB)
        member = plain.connect(own_process=True)
        member.call("Join", id=outer)
        assert_available_is_granted(plain, member, 15 * GIB)
        assert capacity(member)["machine_available"] == 50 * GIB

    def test_it_is_granted_beside_jobs_of_every_kind(self, server):
        server.job(10 * GIB, holding=GIB)
        assert server.job().take(20 * GIB, touch=False)
        ended = server.job(30 * GIB, holding=15 * GIB)
        server.call("Release", id=ended.reservation)
        assert server.grants(server.await_available(35 * GIB, processes=2))
        assert not server.grants(35 * GIB + MIB)


def test_the_driver_tells_a_job_its_own_use_and_what_it_could_still_get(server, gpu):
    job = server.job(holding=10 * GIB)
    server.reserve("promised", 30 * GIB)
    other = server.job(holding=20 * GIB)

    def await_total(size):
        # The job's own context is part of its total, and its headroom may be.
        eventually(job.total, lambda total: size - 2 * gpu.most_overhead <= total <= size,
                   f"a total of {size / GIB:g} GiB")

    await_total(30 * GIB)
    other.kill()
    await_total(50 * GIB)
    assert gpu.is_about(job.fill(), 50 * GIB)
