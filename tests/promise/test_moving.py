"""A process that reserves or releases for itself takes its memory along to another job."""

import shutil

import pytest

from actor import GRANTED
from harness import GIB, MIB, built, wait_until
from harness.reserving import SECOND
from server import measured_card, unmeasured_card


def start_job_that_can_stall(server):
    outage = server.directory / "outage"
    preloaded = server.environment(foreign=True).get("LD_PRELOAD", "")
    preloaded += f" {built('tests/support/faults/outage.so')}"
    return server.job(holding=MIB, env={"LD_PRELOAD": preloaded, "OUTAGE": outage}), outage


def assert_it_counts_halfway_back(server, job, outage):
    reservation = job.reserve(50 * GIB)
    assert job.take(20 * GIB)
    outage.touch()
    server.call("Release", id=reservation)
    job.send("on", job.gpu.name, "take", MIB, True)
    wait_until(outage.read_text, "the move to stall")
    assert not server.grants(61 * GIB)
    outage.unlink()
    assert job.receive() == GRANTED
    assert server.grants(59 * GIB)


def test_its_memory_counts_halfway_back_to_a_job_that_it_was_in(serve):
    server = serve(unmeasured_card(80))
    assert_it_counts_halfway_back(server, *start_job_that_can_stall(server))


@pytest.mark.parametrize("how", ["stop", "kill"])
@pytest.mark.parametrize("inside", [False, True], ids=["pool", "reservation"])
def test_its_memory_counts_once_after_three_moves_and_a_restart(serve, inside, how):
    server = serve(unmeasured_card(80))
    outer = server.reserve("outer", 80 * GIB) if inside else None
    job = server.job(inside=outer, holding=20 * GIB)
    job.call("release", job.reserve(25 * GIB))
    assert job.take(MIB) and job.reserve(25 * GIB) and job.take(MIB)
    server.interrupt(how)
    assert server.job(inside=outer).fill() == 55 * GIB


def test_the_jobs_that_it_leaves_end(serve):
    server = serve(unmeasured_card(80))
    job = server.job(holding=GIB)

    def files_after_rounds(rounds):
        for _ in range(rounds):
            reservation = job.reserve(10 * GIB)
            assert job.take(5 * GIB)
            job.free()
            job.call("release", reservation)
            assert job.take(MIB)
            job.free()
        return len(list((server.runtime_dir / "jobs").iterdir()))

    assert files_after_rounds(2) == files_after_rounds(20)


@pytest.mark.parametrize("memory", [None, 70 * GIB], ids=["pool", "reservation"])
def test_its_other_threads_are_not_refused_meanwhile(serve, memory):
    server = serve(measured_card(80, "cuda"))
    job = server.job(memory, holding=20 * GIB)
    card = job.gpu
    outcomes = job.call("reserve_and_release_beside_threads", card.name, 25 * GIB, card.device, 60)
    assert outcomes == [GRANTED]


@pytest.mark.parametrize("cause", ["it reserves", "its counters are deleted"])
def test_it_brings_what_it_holds_on_a_card_that_is_still_being_probed(serve, cause):
    quick, slow = unmeasured_card(8), unmeasured_card(80, SECOND, "Slow")
    server = serve(quick, slow)
    job = server.job()
    assert cause == "it reserves" or job.reserve(2 * GIB, quick)
    assert job.open(quick) and job.take(60 * GIB, slow, touch=False)
    go_on = server.directory / "go on"
    slow.drivers[0].set_faults(load={"hang": True, "until": go_on})
    server.stop()
    if cause == "its counters are deleted":
        shutil.rmtree(server.runtime_dir)
    server.start(wait=False)
    wait_until(lambda: sum("still being probed" in each for each in server.problems()) == 1,
               "one card to be ready")
    assert cause != "it reserves" or job.reserve(2 * GIB, quick)
    assert job.take(GIB, quick)
    go_on.touch()
    server.wait_for_probes()
    assert server.grants(17 * GIB, devices=[slow.device])
    assert not server.grants(21 * GIB, devices=[slow.device])
