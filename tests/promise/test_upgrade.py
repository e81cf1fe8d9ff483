"""An upgrade from the first release, under running jobs. It is built from git's history."""

import dataclasses
import os
import shutil
from pathlib import Path

import pytest

from harness import GIB, MIB, SOURCE_DIR, build_variable, need_program, run, staged
from harness.paths import temporary_directory
from harness.reserving import SECOND, grants, reservations
from harness.sources import build_step, own_build
from server import Server, measured_card, unmeasured_card
from test_moving import assert_it_counts_halfway_back, start_job_that_can_stall

pytestmark = own_build

RELEASE = "be95b5c"


@pytest.fixture(scope="module")
def release():
    """The folder that it is installed under."""
    git = [need_program("git"), "-c", "safe.directory=*", "-C", SOURCE_DIR]
    if run([*git, "cat-file", "-e", f"{RELEASE}:./configure.ac"], status=None).returncode:
        pytest.skip(f"this checkout has no commit {RELEASE}")
    if run([need_program("pkg-config"), "--exists", "inih"], status=None).returncode:
        pytest.skip("inih, which that release needs, is not installed")
    with temporary_directory() as directory:
        run([*git, "archive", "--output", directory / "release.tar", RELEASE])
        (directory / "m4").mkdir()
        folders = [f"--{name}={build_variable(name)}"
                   for name in ("prefix", "bindir", "sbindir", "libdir")]
        for command in (
            ["tar", "--no-same-owner", "-xf", "release.tar"],
            [need_program("autoreconf"), "--install"],
            ["./configure", "--disable-dependency-tracking", *folders, "CFLAGS=-O0"],
            ["make", f"-j{len(os.sched_getaffinity(0))}"],
            ["make", "install", f"DESTDIR={directory}/stage"],
        ):
            build_step(command, directory)
        yield directory / "stage" / build_variable("prefix").lstrip("/")


class UpgradedServer(Server):
    """It has an installation of its own, whose files are replaced as a package manager does."""

    def __init__(self, directory, gpus, config, release):
        super().__init__(directory, gpus, config)
        self.prefix = shutil.copytree(release, directory / "installation", symlinks=True)
        self.variables["LD_LIBRARY_PATH"] = f"{self.libraries}:{self.installed('libdir', '')}"

    def installed(self, directory, name):
        return self.prefix / staged(directory, name).relative_to(staged("prefix"))

    @property
    def command(self):
        return [self.installed("sbindir", "gpumemd"), *super().command[1:]]

    def upgrade(self, how="stop"):
        getattr(self, how)()
        shutil.rmtree(self.prefix)
        shutil.copytree(staged("prefix"), self.prefix, symlinks=True)
        self.start()
        assert self.problems() == []


@pytest.fixture
def server(serve, gpu, release):
    return serve(gpu, kind=UpgradedServer, release=release)


def ledger(server):
    """All that must not change, by id."""
    return {
        each["id"]: (each["name"], each["uid"], grants(each), each["parent"], sorted(each["pids"]),
                     each["enforced"], each["expires_in_ms"] is None)
        for each in reservations(server) if not each["elastic"]
    }


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_the_ledger_and_the_proofs_load_whole(serve, release, alice, how):
    gpus = measured_card(80), unmeasured_card(8, SECOND)
    server = serve(*gpus, kind=UpgradedServer, release=release)

    def proofs():
        return [[driver["proof"] for driver in server.explain(gpu.device)["drivers"]]
                for gpu in gpus]

    server.call("Verify")
    server.reserve("endless", 2 * GIB, ttl_ms=None, devices=[gpu.device for gpu in gpus])
    outer = server.reserve("outer", 20 * GIB, alice)
    server.reserve("inner", 5 * GIB, alice, parent=outer)
    nested = server.job(6 * GIB, inside=outer, user=alice, holding=GIB)
    unnamed = server.job(10 * GIB, holding=GIB)
    bundler = server.program()
    own = [bundler.reserve(3 * GIB), bundler.reserve(4 * GIB)]
    assert all(own) and bundler.take(5 * GIB)
    unreserved = server.job(holding=GIB)
    before = ledger(server), proofs()
    # They are one job now, and so both show its enforcement.
    for each in own:
        before[0][each] = (*before[0][each][:5], ["opencl"], True)
    assert len(before[0]) == 7 and all(any(drivers) for drivers in before[1])

    server.upgrade(how)
    assert (ledger(server), proofs()) == before
    server.await_available(40 * GIB, processes=1)
    for job, size in [(nested, 6 * GIB), (unnamed, 10 * GIB), (bundler, 7 * GIB)]:
        assert server.gpu.is_about(job.fill(), size)
    assert server.gpu.is_about(server.job(inside=outer, user=alice).fill(), 9 * GIB)

    # The new daemon reads what it has written over the old records, and ends them as it should.
    for job in (nested, unnamed, bundler, unreserved):
        job.kill()
    server.restart()
    assert sorted(name for name, *_ in ledger(server).values()) == ["endless", "inner", "outer"]
    assert server.problems() == []


def test_a_running_job_keeps_its_limit(server, gpu):
    job = server.job(30 * GIB, holding=10 * GIB)
    server.upgrade()
    assert gpu.is_about(job.fill(), 30 * GIB)
    server.await_available(50 * GIB)
    job.kill()
    server.await_available(80 * GIB)


@pytest.mark.parametrize("memory", [None, 30 * GIB], ids=["pool", "reservation"])
def test_so_does_one_that_has_not_used_its_card_yet(server, gpu, memory):
    job = server.job(memory)
    server.upgrade()
    assert gpu.is_about(job.fill(), memory or 80 * GIB)
    job.free_all()
    assert gpu.is_about(job.fill(), memory or 80 * GIB)


@pytest.mark.parametrize("memory", [None, 30 * GIB], ids=["pool", "reservation"])
def test_it_is_told_its_limit_before_it_has_a_context(serve, release, memory):
    server = serve(measured_card(80, "cuda"), kind=UpgradedServer, release=release)
    job = server.job(memory)
    server.upgrade()
    assert job.call("cuda_total") == (memory or 80 * GIB)


def test_a_running_cuda_program_can_take_up_opencl(serve, release):
    cuda, plain = measured_card(80, "cuda"), unmeasured_card(80, SECOND)
    server = serve(cuda, plain, kind=UpgradedServer, release=release)
    job = server.job(30 * GIB, gpus=[cuda, plain], holding=10 * GIB)
    server.upgrade()
    assert job.fill(plain) == job.call("on", plain.name, "total") == 30 * GIB
    assert cuda.is_about(job.fill(cuda), 30 * GIB)


def test_on_one_card_the_two_count_once(serve, release):
    cuda = measured_card(80, "cuda")
    # A program has one API for each name, and finds an OpenCL device by the start of its name.
    opencl = dataclasses.replace(cuda, name=cuda.name[:-1], api="opencl")
    server = serve(cuda, kind=UpgradedServer, release=release)
    job = server.job(30 * GIB, holding=5 * GIB)
    server.upgrade()
    assert job.take(12 * GIB, opencl)
    assert cuda.is_about(job.fill(cuda), 18 * GIB, processes=2)


def test_an_earlier_layer_finds_every_device_in_the_new_module(serve, release):
    gpus = unmeasured_card(80), unmeasured_card(80, SECOND, "Other")
    server = serve(*gpus, kind=UpgradedServer, release=release)
    job = server.job(30 * GIB, gpus=gpus)
    job.call("load_layer")
    loaded = Path(f"/proc/{job.pid}/maps").read_text()
    assert "gpumem-layer.so" in loaded and "gpumem-budget.so" not in loaded
    server.upgrade()
    assert [job.fill(gpu) for gpu in gpus] == [30 * GIB] * 2


def test_a_command_that_waits_runs_after_a_later_upgrade(serve, release):
    server = serve(unmeasured_card(80), kind=UpgradedServer, release=release)
    server.upgrade()
    blocker = server.reserve("all", 80 * GIB)
    ctl = server.installed("bindir", "gpumemctl")
    waiter = server.spawn([ctl, "run", "--memory=10G", "--wait", "echo", "ran"])
    assert "waiting for 10 GiB" in waiter.stderr.readline()
    server.upgrade()
    server.call("Release", id=blocker)
    assert waiter.stdout.read() == "ran\n" and waiter.wait() == 0


def test_new_processes_share_the_count_of_a_running_job(server, gpu):
    job = server.job(30 * GIB, holding=10 * GIB)
    server.upgrade()
    child, joiner = job.child(), server.job(inside=job.reservation)
    assert child.take(5 * GIB, touch=False)
    assert gpu.is_about(joiner.fill(touch=False), 15 * GIB, processes=3)
    assert not job.take(2 * GIB)
    joiner.free_all()
    assert gpu.is_about(job.fill(), 25 * GIB, processes=3)


def test_a_resize_reaches_a_running_job(server, gpu):
    job = server.job(30 * GIB, holding=10 * GIB)
    server.upgrade()
    for size in (20 * GIB, 40 * GIB):
        server.call("Resize", id=job.reservation, size=size)
        assert gpu.is_about(job.fill(), size)


def test_a_running_job_with_no_reservation_still_grows(server, gpu):
    server.reserve("promised", 30 * GIB)
    job = server.job(holding=10 * GIB)
    server.upgrade()
    assert gpu.is_about(job.fill(), 50 * GIB)


def test_a_running_job_grows_again_after_a_later_restart(server, gpu):
    job = server.job(holding=10 * GIB)
    server.upgrade()
    assert job.take(GIB)
    server.interrupt("kill")
    assert server.grants(60 * GIB)
    assert gpu.is_about(job.fill(), 80 * GIB)


def test_a_running_job_with_no_reservation_cannot_take_a_later_one(server, gpu):
    old = server.job(holding=10 * GIB)
    server.upgrade()
    server.job(holding=20 * GIB)
    reserved = server.job(40 * GIB)
    assert old.fill() <= 20 * GIB
    assert gpu.is_about(reserved.fill(), 40 * GIB)


def test_a_running_job_counts_while_it_moves(serve, release):
    server = serve(unmeasured_card(80), kind=UpgradedServer, release=release)
    job, outage = start_job_that_can_stall(server)
    server.upgrade()
    assert_it_counts_halfway_back(server, job, outage)


def test_a_running_job_that_has_moved_counts_once_after_a_restart(serve, release):
    server = serve(unmeasured_card(80), kind=UpgradedServer, release=release)
    job = server.job(holding=20 * GIB)
    server.upgrade()
    assert job.reserve(25 * GIB) and job.take(MIB)
    server.interrupt("stop")
    assert server.grants(55 * GIB) and not server.grants(56 * GIB)


def test_a_running_job_counts_beyond_what_it_reserves(serve, release):
    server = serve(unmeasured_card(80), kind=UpgradedServer, release=release)
    job = server.job(holding=30 * GIB)
    server.upgrade()
    assert job.reserve(10 * GIB) and not job.take(MIB)
    assert server.grants(50 * GIB) and not server.grants(51 * GIB)


def test_a_running_job_counts_when_it_releases_on_a_full_card(serve, release):
    server = serve(unmeasured_card(80), kind=UpgradedServer, release=release)
    job = server.job(holding=MIB)
    server.upgrade()
    reservation = job.reserve(20 * GIB)
    assert job.take(20 * GIB - MIB)
    server.reserve("rest", 60 * GIB)
    job.call("release", reservation)
    assert not job.take(MIB) and not server.grants(GIB)
