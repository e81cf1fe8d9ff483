"""The promise holds when the daemon's files are lost or stuck, and when the daemon stalls."""

import shutil
import signal

import pytest

from harness import GIB, MIB, need_program, other_user, wait_until
from server import CATCHING_UP, eventually, measured_card, unmeasured_card

# It keeps the file that fills the tmpfs open, and the namespace alive.
MOUNT_A_FULL_TMPFS = """
mount -t tmpfs -o size=1M tmpfs "$0" && exec 3> "$0/filler" && rm "$0/filler" || exit
cat /dev/zero >&3
echo full
read -r _
"""


def assert_they_share(gpu, limit, earlier, newcomer):
    """The newcomer may get nothing, not even a context, until the daemon hears from the other."""
    assert newcomer.fill(touch=False) + earlier.held() <= limit
    eventually(lambda: earlier.fill(touch=False) + newcomer.fill(touch=False),
               lambda held: gpu.is_about(held, limit, processes=1 + len(newcomer.blocks)),
               "the limit to be reached")


@pytest.mark.parametrize("how", ["stop", "kill"])
class TestAFullTmpfsForJobs:
    @pytest.fixture
    def server(self, serve, gpu, how):
        server = serve(gpu, start=False)
        folder = server.runtime_dir / "jobs"
        folder.mkdir()
        holder = server.spawn(
            [need_program("unshare"), "--mount", "sh", "-c", MOUNT_A_FULL_TMPFS, folder]
        )
        if not holder.stdout.readline():
            pytest.skip("cannot mount a file system in a namespace of its own")
        self.in_namespace = [need_program("nsenter"), f"--mount=/proc/{holder.pid}/ns/mnt"]
        server.start(under=self.in_namespace)
        return server

    def restart(self, server, how):
        getattr(server, how)()
        server.start(under=self.in_namespace)

    def test_a_reservation_holds_across_a_restart(self, server, gpu, how):
        reservation = server.reserve("job", 30 * GIB)
        earlier = server.job(inside=reservation, holding=20 * GIB)
        self.restart(server, how)
        newcomer = server.job(inside=reservation)
        assert_they_share(gpu, 30 * GIB, earlier, newcomer)
        earlier.kill()
        eventually(newcomer.fill, lambda held: gpu.is_about(held, 30 * GIB), "it to get the rest")

    def test_the_pool_holds_across_a_restart(self, server, gpu, how):
        earlier = server.job()
        assert earlier.take(60 * GIB, touch=False)
        self.restart(server, how)
        assert not server.grants(21 * GIB)
        assert_they_share(gpu, 80 * GIB, earlier, server.job())


class TestARuntimeFolderThatIsDeleted:
    def delete_and_restart(self, server):
        logged = len(server.log)
        shutil.rmtree(server.runtime_dir, ignore_errors=True)
        wait_until(lambda: server.process.poll() is not None, "the daemon to end", CATCHING_UP)
        assert server.process.returncode > 0
        assert any(word in server.log[logged:] for word in ("runtime", str(server.runtime_dir)))
        server.start()
        assert server.problems() == []

    def test_no_reservation_is_lost(self, server, gpu):
        job = server.job(60 * GIB, holding=40 * GIB)
        server.reserve("inner", GIB, parent=server.reserve("outer", 5 * GIB))
        before = server.reserved_ids()
        self.delete_and_restart(server)
        assert server.reserved_ids() == before
        assert server.grants(15 * GIB) and not server.grants(16 * GIB)
        assert_they_share(gpu, 60 * GIB, job, server.job(inside=job.reservation))

    def test_what_a_job_with_no_reservation_holds_still_counts(self, server, gpu):
        job = server.job()
        assert job.take(60 * GIB, touch=False)
        self.delete_and_restart(server)
        assert not server.grants(21 * GIB)
        assert_they_share(gpu, 80 * GIB, job, server.job())

    def test_what_is_released_afterwards_does_not_come_back(self, serve):
        server = serve(unmeasured_card(80))
        kept, released = server.reserve("kept", GIB), server.reserve("released", GIB)
        self.delete_and_restart(server)
        server.call("Release", id=released)
        server.interrupt("kill")
        assert server.reserved_ids() == {kept}


class TestAReleaseThatCannotBeWrittenDown:
    """It is an error, and changes nothing."""

    def reserve_a_family(self, server):
        outer = server.reserve("outer", 40 * GIB)
        return outer, server.reserve("inner", 10 * GIB, parent=outer)

    def assert_it_fails(self, server, outer, inner):
        assert server.error("Release", id=outer).name == "SystemFailure"
        assert server.reserved_ids() == {outer, inner}

    def assert_it_works_later(self, server, outer, inner):
        server.interrupt("kill")
        assert server.reserved_ids() == {outer, inner}
        server.call("Release", id=outer)
        server.interrupt("kill")
        assert server.reserved_ids() == set() and server.problems() == []

    def test_in_a_folder_that_is_read_only(self, serve):
        server = serve(unmeasured_card(80), user=other_user())
        family = self.reserve_a_family(server)
        (server.runtime_dir / "ledger").chmod(0o500)
        self.assert_it_fails(server, *family)
        (server.runtime_dir / "ledger").chmod(0o700)
        self.assert_it_works_later(server, *family)

    def test_with_a_folder_in_the_place_of_its_file(self, serve):
        server = serve(unmeasured_card(80))
        family = self.reserve_a_family(server)
        [record] = (server.runtime_dir / "ledger").glob(f"*{family[0]}*")
        aside = record.rename(server.directory / "aside")
        record.mkdir()
        self.assert_it_fails(server, *family)
        record.rmdir()
        aside.rename(record)
        self.assert_it_works_later(server, *family)


@pytest.mark.slow
@pytest.mark.parametrize("api, memory", [("opencl", 10 * GIB), ("cuda", 10 * GIB), ("cuda", None)])
def test_a_job_whose_first_call_meets_a_stall_works_once_the_daemon_is_back(serve, api, memory):
    server = serve(measured_card(80, api))
    job = server.job(memory)
    server.process.send_signal(signal.SIGSTOP)
    try:
        job.send("open", job.gpu.name, api)
        # The library gives up on a call after 10 s.
        job.answers_within(11)
    finally:
        server.process.send_signal(signal.SIGCONT)
    job.receive()
    wait_until(lambda: job.take(64 * MIB), "the job to get memory", CATCHING_UP)
    assert job.gpu.is_about(job.fill(), memory or job.gpu.size)
