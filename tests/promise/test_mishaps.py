"""The promise holds when the daemon's files are lost or stuck, and when the daemon stalls."""

import contextlib
import os
import resource
import shutil
import signal
from pathlib import Path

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


def mount_a_full_tmpfs(server, folder):
    """Returns a prefix for commands that are to see it, and the file that fills it."""
    holder = server.spawn(
        [need_program("unshare"), "--mount", "sh", "-c", MOUNT_A_FULL_TMPFS, folder]
    )
    if not holder.stdout.readline():
        pytest.skip("cannot mount a file system in a namespace of its own")
    enter = [need_program("nsenter"), f"--mount=/proc/{holder.pid}/ns/mnt"]
    return enter, f"/proc/{holder.pid}/fd/3"


def assert_it_gets_the_rest(gpu, limit, idle, newcomer):
    """Beside a process that makes no call."""
    eventually(lambda: newcomer.fill(touch=False) + idle.held(),
               lambda held: gpu.is_about(held, limit, processes=2), "the limit to be reached")


@pytest.mark.parametrize("how", ["stop", "kill"])
class TestAFullTmpfsForJobs:
    @pytest.fixture
    def server(self, serve, gpu, how):
        server = serve(gpu, start=False)
        folder = server.runtime_dir / "jobs"
        folder.mkdir()
        self.in_namespace, _ = mount_a_full_tmpfs(server, folder)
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
        assert_it_gets_the_rest(gpu, 30 * GIB, earlier, newcomer)
        earlier.kill()
        eventually(newcomer.fill, lambda held: gpu.is_about(held, 30 * GIB), "it to get the rest")

    def test_the_pool_holds_across_a_restart(self, server, gpu, how):
        earlier = server.job()
        assert earlier.take(60 * GIB, touch=False)
        self.restart(server, how)
        assert not server.grants(21 * GIB)
        assert_it_gets_the_rest(gpu, 80 * GIB, earlier, server.job())

    def test_the_spare_files_go_with_their_job(self, server, how):
        spare = server.state_dir / "spare-jobs"
        job = server.job(holding=GIB)
        assert len(list(spare.iterdir())) == 2
        job.kill()
        wait_until(lambda: not list(spare.iterdir()), "the files to go")
        job = server.job(holding=GIB)
        getattr(server, how)()
        job.kill()
        # As at a reboot, which ends the ledger and leaves the files.
        shutil.rmtree(server.runtime_dir / "ledger")
        backup_of(server).unlink()
        server.start(under=self.in_namespace)
        assert not list(spare.iterdir())


def backup_of(server):
    return server.state_dir / "ledger.backup"


def lose_the_ledger(server, **options):
    server.kill()
    shutil.rmtree(server.runtime_dir / "ledger")
    server.start(**options)


@pytest.mark.parametrize("how", ["stop", "kill"])
class TestARuntimeFolderThatIsDeletedWhileTheDaemonIsDown:
    def delete_and_restart(self, server, how):
        getattr(server, how)()
        shutil.rmtree(server.runtime_dir)
        server.start()
        assert server.problems() == []

    def test_no_reservation_is_lost_and_none_comes_back(self, server, gpu, how):
        job = server.job(60 * GIB, holding=40 * GIB)
        server.reserve("inner", GIB, parent=server.reserve("outer", 5 * GIB))
        released = server.reserve("released", GIB)
        server.call("Release", id=released)
        before = server.reserved_ids()
        self.delete_and_restart(server, how)
        assert server.reserved_ids() == before
        assert server.grants(15 * GIB) and not server.grants(16 * GIB)
        newcomer = server.job(inside=job.reservation)
        eventually(lambda: newcomer.fill(touch=False) + job.fill(touch=False),
                   lambda held: gpu.is_about(held, 60 * GIB, processes=1 + len(newcomer.blocks)),
                   "the limit to be reached")

    def test_what_one_process_takes_to_the_new_files_is_not_free_in_the_old(self, server, how):
        reservation = server.reserve("job", 60 * GIB)
        # Beside this one, a refusal makes a process call the daemon.
        server.reserve("inner", GIB, parent=reservation)
        mover = server.job(inside=reservation, holding=40 * GIB)
        other = server.job(inside=reservation, holding=GIB)
        self.delete_and_restart(server, how)
        assert not mover.take(30 * GIB)
        assert other.fill(touch=False) <= 19 * GIB

    def test_what_a_job_with_no_reservation_holds_still_counts(self, server, how):
        assert server.job().take(60 * GIB, touch=False)
        self.delete_and_restart(server, how)
        assert server.grants(17 * GIB) and not server.grants(21 * GIB)


def test_the_backup_has_each_change_before_it_is_acknowledged(serve):
    server = serve(unmeasured_card(80))
    with contextlib.closing(server.connect()) as client:
        for number in range(20):
            client.call("Reserve", name=f"burst {number}", size=GIB)
        client.call("Resize", name="burst 0", size=5 * GIB)
        client.call("Release", name="burst 1")
        lose_the_ledger(server)
    assert len(server.reserved_ids()) == 19
    server.await_available(57 * GIB)


def test_the_backup_stays_small_and_whole_through_many_changes(serve):
    server = serve(unmeasured_card(80))
    kept = {server.reserve("first", GIB)}
    with contextlib.closing(server.connect()) as client:
        for _ in range(3000):
            client.call("Reserve", name="x" * 255, size=GIB)
            client.call("Release", name="x" * 255)
    kept.add(server.reserve("last", GIB))
    assert backup_of(server).stat().st_size < 1.01 * MIB
    lose_the_ledger(server)
    assert server.reserved_ids() == kept


def test_a_backup_that_is_behind_brings_nothing_back(serve):
    server = serve(unmeasured_card(80))
    kept, released = server.reserve("kept", GIB), server.reserve("released", GIB)
    behind = backup_of(server).read_text()
    server.call("Release", id=released)
    server.kill()
    backup_of(server).write_text(behind)
    server.start()
    assert server.reserved_ids() == {kept}
    lose_the_ledger(server)
    assert server.reserved_ids() == {kept}


class TestAStateFolderOnAFullDisk:
    @pytest.fixture
    def server(self, serve):
        server = serve(unmeasured_card(80), start=False)
        server.state_dir.mkdir(exist_ok=True)
        self.in_namespace, self.filler = mount_a_full_tmpfs(server, server.state_dir)
        os.truncate(self.filler, MIB // 2)
        server.start(under=self.in_namespace)
        self.released = server.reserve("released", GIB)
        server.run(["sh", "-c", 'cat /dev/zero >> "$0"', self.filler], status=1)
        return server

    def test_the_backup_goes_on_in_the_space_that_it_has(self, server):
        for _ in range(50):
            assert server.grants(GIB)
        kept = server.reserve("kept", GIB)
        server.call("Release", id=self.released)
        lose_the_ledger(server, under=self.in_namespace)
        assert server.reserved_ids() == {kept} and "incomplete" not in server.log

    def test_one_that_does_not_fit_keeps_what_it_has(self, server):
        for number in range(40):
            server.reserve(f"later {number}", GIB)
        server.call("Resize", id=self.released, size=2 * GIB)
        # A daemon that stops tries once more to write all of it.
        server.stop()
        shutil.rmtree(server.runtime_dir / "ledger")
        server.start(under=self.in_namespace)
        assert self.released in server.reserved_ids()

    def test_a_backup_that_does_not_fit_stops_nothing_and_catches_up(self, server):
        kept = [server.reserve(f"kept {number}", GIB) for number in range(40)]
        server.call("Release", id=self.released)
        assert "this backup is incomplete: No space left on device" in server.log
        os.truncate(self.filler, 0)
        backup = Path(f"/proc/{server.process.pid}/root{backup_of(server)}")
        wait_until(lambda: kept[-1] in backup.read_text(), "the backup to catch up")
        lose_the_ledger(server, under=self.in_namespace)
        assert server.reserved_ids() == set(kept)
        assert server.log.count("this backup is incomplete") == 1


def test_a_backup_that_is_deleted_is_back_at_the_next_change(serve):
    server = serve(unmeasured_card(80))
    earlier = server.reserve("earlier", GIB)
    backup_of(server).unlink()
    later = server.reserve("later", GIB)
    lose_the_ledger(server)
    assert server.reserved_ids() == {earlier, later}


def test_the_backup_does_not_bring_back_a_damaged_record_whose_memory_is_promised(serve):
    server = serve(unmeasured_card(80))
    damaged = server.reserve("damaged", 60 * GIB)
    server.stop()
    [record] = (server.runtime_dir / "ledger").glob(f"*{damaged}*")
    record.write_text("{")
    server.start()
    later = server.reserve("later", 60 * GIB)
    server.stop()
    shutil.rmtree(server.runtime_dir)
    server.start()
    assert server.reserved_ids() == {later}


def test_a_state_folder_that_turns_read_only_stops_no_restart(serve):
    server = serve(unmeasured_card(80), user=other_user())
    kept = server.reserve("kept", GIB)
    server.stop()
    server.run(["chmod", "-R", "a-w", server.state_dir])
    server.start()
    assert server.reserved_ids() == {kept}


def test_a_second_daemon_cannot_share_the_backup(serve):
    first, second = serve(unmeasured_card(80)), serve(unmeasured_card(80), start=False)
    second.state_dir = first.state_dir
    refusal = second.run(second.command, status=1).stderr
    assert f"already running in {first.state_dir}; choose another with --state-dir" in refusal


def test_a_ledger_folder_that_is_emptied_is_filled_up_to_a_line_that_was_cut_short(serve):
    server = serve(unmeasured_card(80))
    kept = server.reserve("kept", GIB)
    server.reserve("cut short", GIB)
    server.stop()
    backup_of(server).write_text(backup_of(server).read_text()[:-20])
    server.run(["sh", "-c", 'rm "$0"/ledger/*', server.runtime_dir])
    server.start()
    assert server.reserved_ids() == {kept} and server.problems() == []


def test_what_a_power_cut_leaves_of_the_backup_is_no_problem(serve):
    server = serve(unmeasured_card(80))
    server.reserve("earlier", GIB)
    server.stop()
    _, record = backup_of(server).read_text().splitlines()
    backup_of(server).write_text(f"{'0' * 32}\n{record[:60]}{chr(0) * 100}\n")
    shutil.rmtree(server.runtime_dir)
    server.start()
    assert server.reserved_ids() == set() and server.problems() == []


def test_jobs_files_that_are_deleted_are_read_before_the_daemon_stops(server, gpu):
    job = server.job(60 * GIB, holding=40 * GIB)
    for file in (server.runtime_dir / "jobs").iterdir():
        file.unlink()
    server.interrupt("stop")
    assert_it_gets_the_rest(gpu, 60 * GIB, job, server.job(inside=job.reservation))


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
        assert_it_gets_the_rest(gpu, 60 * GIB, job, server.job(inside=job.reservation))

    def test_one_process_goes_on_while_another_is_idle(self, server, gpu):
        idle = server.job(60 * GIB, holding=10 * GIB)
        busy = server.job(inside=idle.reservation, holding=20 * GIB)
        self.delete_and_restart(server)
        assert_it_gets_the_rest(gpu, 60 * GIB, idle, busy)
        server.interrupt("kill")
        idle.kill()
        eventually(busy.fill, lambda held: gpu.is_about(held, 60 * GIB), "it to get the rest")

    def test_what_a_job_with_no_reservation_holds_still_counts(self, server, gpu):
        job = server.job()
        assert job.take(60 * GIB, touch=False)
        self.delete_and_restart(server)
        assert not server.grants(21 * GIB)
        assert_it_gets_the_rest(gpu, 80 * GIB, job, server.job())

    def test_so_does_that_of_a_process_which_cannot_open_its_new_files(self, server):
        job = server.job()
        assert job.take(60 * GIB, touch=False)
        self.delete_and_restart(server)
        most = max(map(int, os.listdir(f"/proc/{job.pid}/fd"))) + 1
        resource.prlimit(job.pid, resource.RLIMIT_NOFILE, (most, most))
        assert not job.take(GIB, touch=False)
        assert not server.grants(21 * GIB)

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
