"""The queue neither starves a waiter nor freezes a card.

A waiter holds up later arrivals only once memory held by later arrivals is all that stands in its
way. A job with no reservation is an arrival too.
"""

import pytest

from harness import GIB, MIB, staged, wait_until
from harness.reserving import HOUR_MS, capacity, grants, reserve, waiting_sizes
from server import unmeasured_card


@pytest.fixture
def plain(serve):
    return serve(unmeasured_card(80))


def enqueue(server, size, caller=None, **parameters):
    """Returns the caller, by default a new process, once its request waits."""
    caller = caller or server.connect(own_process=True)
    count = len(waiting_sizes(server))
    caller.send("Reserve", {"size": size, "wait_ms": HOUR_MS, **parameters})
    wait_until(lambda: len(waiting_sizes(server)) > count, "the request to queue")
    return caller


def granted_size(waiter):
    [size] = grants(waiter.result()["reservation"]).values()
    return size


class TestAWaiterBehindEarlierArrivals:
    HOLDERS = {
        "run": lambda server: server.job(40 * GIB),
        "named": lambda server: server.reserve("service", 40 * GIB),
        "endless": lambda server: server.reserve("service", 40 * GIB, ttl_ms=None),
        "unreserved": lambda server: server.job(holding=40 * GIB),
    }

    @pytest.mark.parametrize("holder", HOLDERS)
    def test_it_holds_nobody_up(self, server, gpu, holder):
        self.HOLDERS[holder](server)
        enqueue(server, 60 * GIB)
        assert server.grants(2 * GIB)
        processes = int(holder == "unreserved")
        assert server.grants(server.await_available(40 * GIB, processes))
        assert gpu.is_about(server.job().fill(), 40 * GIB, processes + 1)
        assert waiting_sizes(server) == [60 * GIB]

    def test_a_later_waiter_that_fits_goes_ahead(self, plain):
        plain.reserve("service", 40 * GIB)
        plain.reserve("brief", 30 * GIB)
        large, small = enqueue(plain, 60 * GIB), enqueue(plain, 20 * GIB)
        plain.call("Release", name="brief")
        assert granted_size(small) == 20 * GIB
        plain.call("Release", name="service")
        assert granted_size(large) == 60 * GIB

    def test_it_does_not_freeze_eight_cards(self, serve):
        gpus = [unmeasured_card(80, f"0000:0{bus}:00.0", f"Card{bus}") for bus in range(1, 9)]
        server, devices = serve(*gpus), [gpu.device for gpu in gpus]
        server.job(40 * GIB)
        enqueue(server, 80 * GIB, devices=devices)
        assert all(server.grants(2 * GIB, devices=[device]) for device in devices)

    def test_one_that_waits_behind_its_own_memory_holds_nobody_up(self, server):
        process = server.connect(own_process=True)
        reserve(process, 45 * GIB)
        enqueue(server, 45 * GIB, process)
        assert server.job(35 * GIB).take(34 * GIB)
        assert waiting_sizes(server) == [45 * GIB]


class TestAWaiterBehindLaterArrivalsAlone:
    def overtake(self, server, **terms):
        """Somebody waits for 70 GiB. Only the 20 GiB of "later" are left in the way."""
        server.reserve("earlier", 30 * GIB)
        waiter = enqueue(server, 70 * GIB, name="waiter", ttl_ms=HOUR_MS)
        server.reserve("later", 20 * GIB, **terms)
        server.call("Release", name="earlier")
        return waiter

    def test_it_holds_up_reservations_and_is_served(self, server):
        waiter = self.overtake(server)
        assert not server.grants(MIB)
        server.await_available(0)
        assert capacity(server)["machine_available"] == 0
        behind = enqueue(server, 10 * GIB)
        server.call("Release", name="later")
        assert (granted_size(waiter), granted_size(behind)) == (70 * GIB, 10 * GIB)

    def test_it_holds_up_a_job_that_starts_later(self, server):
        waiter = self.overtake(server)
        job = server.job()
        assert job.fill() == 0
        server.call("Release", name="later")
        assert granted_size(waiter) == 70 * GIB
        assert job.take(9 * GIB)

    def test_a_job_that_started_earlier_may_grow(self, server):
        job = server.job(holding=GIB)
        self.overtake(server)
        assert not server.grants(MIB)
        assert job.take(7 * GIB)

    def test_a_reservation_may_still_be_filled_and_divided(self, server, gpu):
        self.overtake(server)
        [later] = server.reserved_ids()
        assert gpu.is_about(server.job(10 * GIB, inside=later).fill(), 10 * GIB)

    def test_a_named_reservation_with_no_end_is_no_later_arrival(self, plain):
        self.overtake(plain, ttl_ms=None)
        assert plain.grants(plain.await_available(60 * GIB))

    def test_others_are_served_again_when_it_leaves(self, plain):
        waiter = self.overtake(plain)
        behind = enqueue(plain, 10 * GIB)
        waiter.close()
        assert granted_size(behind) == 10 * GIB

    @pytest.mark.parametrize("how", ["stop", "kill"])
    def test_they_are_still_later_after_a_restart(self, plain, how):
        self.overtake(plain)
        plain.interrupt(how)
        enqueue(plain, 70 * GIB, name="waiter", ttl_ms=HOUR_MS)
        assert not plain.grants(MIB)

    def test_a_stream_of_jobs_with_no_reservation_does_not_starve_it(self, server):
        earlier = server.job(holding=15 * GIB)
        waiter = enqueue(server, 70 * GIB)
        later = server.job(holding=15 * GIB)
        earlier.kill()
        assert not server.grants(MIB)
        assert not server.job().take(15 * GIB)
        assert not later.take(15 * GIB)
        later.free()
        assert granted_size(waiter) == 70 * GIB


@pytest.mark.parametrize("how", ["stop", "kill"])
class TestOrderAcrossARestart:
    def test_eight_commands_are_served_in_order(self, plain, how):
        plain.reserve("all", 80 * GIB)
        served, commands = plain.directory / "served", []
        for number in range(8):
            commands.append(plain.spawn([
                staged("bindir", "gpumemctl"), "run", "--memory=60G", "--wait", "--",
                "sh", "-c", f"echo {number} >> {served}",
            ]))
            wait_until(lambda: len(waiting_sizes(plain)) == len(commands), "it to queue")
        plain.interrupt(how)
        wait_until(lambda: len(waiting_sizes(plain)) == 8, "all to ask again")
        plain.call("Release", name="all")
        assert [command.wait(60) for command in commands] == [0] * 8
        assert served.read_text().split() == list("01234567")

    @pytest.mark.parametrize("key", ["name", "token"])
    def test_it_does_not_matter_who_asks_again_first(self, plain, how, key):
        plain.reserve("all", 80 * GIB)
        sizes = [(50 + number) * GIB for number in range(4)]
        for size in sizes:
            enqueue(plain, size, plain.connect(), **{key: f"for-{size}"})
        plain.interrupt(how)
        enqueue(plain, 60 * GIB, plain.connect(), **{key: "newcomer"})
        for size in reversed(sizes):
            enqueue(plain, size, plain.connect(), **{key: f"for-{size}"})
        assert waiting_sizes(plain) == [*sizes, 60 * GIB]


def test_users_who_wait_are_refused_once_only_admins_may_reserve(plain, alice):
    job = plain.reserve("job", 10 * GIB, alice)
    rank = plain.reserve("rank", 10 * GIB, alice, parent=job)
    plain.reserve("rest", 70 * GIB)
    user = enqueue(plain, GIB, plain.connect(user=alice))
    nested = enqueue(plain, 2 * GIB, plain.connect(user=alice), parent=job)
    admin = enqueue(plain, 3 * GIB)
    plain.reload("[daemon]\nreservations = admins\n")
    plain.call("Release", name="rest")
    plain.call("Release", id=rank)
    assert user.receive().get("error") == "org.varlink.service.PermissionDenied"
    assert (granted_size(nested), granted_size(admin)) == (2 * GIB, 3 * GIB)
