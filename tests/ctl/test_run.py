"""gpumemctl run, as whoever starts it sees it."""

import contextlib
import os
import select
import shutil
import signal
import subprocess
import sys

import pytest

from harness import GIB, MIB, Nvml, h100, pocl, simulated, staged, wait_until
from harness.processes import DEADLINE
from harness.reserving import reservations, reserve
from jobs import is_running, layer, run_words

# Prints each signal's number as it comes. Real-time signals queue, so a double cannot hide.
LISTENER = [sys.executable, "-ISuc", """
import os, signal, sys
wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGRTMIN, signal.SIGRTMAX}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(os.getpid())
while True:
    print(signal.sigwaitinfo(wanted).si_signo)
"""]
HELD = 64 * MIB


@pytest.fixture
def daemon(gpumemd):
    return gpumemd(drivers=[pocl()])


@pytest.fixture
def two_cards(gpumemd):
    cards = h100(), h100("0000:02:00.0")
    return gpumemd(drivers=[simulated.nvidia(*cards), Nvml(*cards)]), cards


def shell(daemon, script, memory=HELD, devices=(), **options):
    return daemon.run([*run_words(memory, devices), "sh", "-c", script], foreign=True, **options)


def state_of(pid):
    with open(f"/proc/{pid}/stat") as stat:
        return stat.read().rpartition(")")[2].split()[0]


def test_streams_and_status_pass_through_and_the_reservation_is_gone(daemon):
    result = shell(daemon, 'cat; echo "$GPUMEM_RESERVATION" >&2; exit 42', input="in", status=42)
    assert result.stdout == "in" and result.stderr.strip()
    assert reservations(daemon) == []
    for _ in range(20):
        shell(daemon, "true", GIB)


def test_a_relative_socket_still_works_after_the_job_changes_directory(daemon):
    relative = {"GPUMEM_SOCKET": daemon.socket_path.name}
    script = "cd / && gpumemctl limits --json"
    assert str(HELD) in shell(daemon, script, env=relative, cwd=daemon.runtime_dir).stdout


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGQUIT, signal.SIGPIPE])
def test_a_fatal_signal_is_mirrored(daemon, number):
    shell(daemon, f"ulimit -c 0; kill -{int(number)} $$", status=-number)


def test_statuses_of_its_own(daemon):
    assert "cannot run /absent: " in daemon.ctl("run", "/absent", status=127).stderr
    daemon.ctl("run", "/dev/null", status=126)
    assert "2 GiB" in shell(daemon, "echo ran", 2 * GIB, status=125).stderr
    assert "absent" in shell(daemon, "echo ran", None, ["absent"], status=125).stderr
    for usage in ["--wait", "true"], ["--memory=0B", "true"], ["--memory=8", "true"], []:
        assert "--help" in daemon.ctl("run", *usage, status=125).stderr
    ended = shell(daemon, "echo ran", None, env={"GPUMEM_RESERVATION": "gone"}, status=125)
    assert "GPUMEM_RESERVATION" in ended.stderr
    daemon.stop()
    assert shell(daemon, "echo ran", None, status=125).stdout == ""


def test_the_command_inherits_what_run_did_and_nothing_more(daemon):
    def unusual():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        os.close(0)

    for command in ["grep", "^Sig[BI]", "/proc/self/status"], ["ls", "/proc/self/fd"]:
        bare, held = (daemon.run([*prefix, *command], preexec_fn=unusual).stdout
                      for prefix in ([], run_words(HELD)))
        assert held == bare


def test_each_signal_arrives_once(daemon):
    job = daemon.spawn([*run_words(HELD), *LISTENER])
    job.stdout.readline()
    for send in os.kill, os.killpg:
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGRTMIN:
            send(job.pid, number)
            os.kill(job.pid, signal.SIGRTMAX)
            assert [int(job.stdout.readline()) for _ in range(2)] == [number, signal.SIGRTMAX]


def test_the_terminal_passes_through(daemon):
    master, terminal = os.openpty()
    script = 'read -r line </dev/tty; echo "$line"; exec "$@"'
    job = daemon.spawn([*run_words(HELD), "sh", "-c", script, "sh", *LISTENER],
                       preexec_fn=lambda: os.close(os.open(os.ttyname(terminal), os.O_RDWR)))
    os.write(master, b"typed\n")
    assert job.stdout.readline() == "typed\n"
    job.stdout.readline()
    os.write(master, b"\x03")
    assert int(job.stdout.readline()) == signal.SIGINT
    os.kill(job.pid, signal.SIGRTMAX)
    assert int(job.stdout.readline()) == signal.SIGRTMAX
    os.close(master)
    os.close(terminal)


@contextlib.contextmanager
def shell_job(daemon, command):
    """In a group of its own in our session: the kernel ignores a stop in an orphaned group."""
    with subprocess.Popen([*run_words(HELD), *command], env=daemon.environment(),
                          stdout=subprocess.PIPE, preexec_fn=os.setpgrp) as job:
        try:
            yield job
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)


def test_stopping_and_continuing(daemon):
    with shell_job(daemon, LISTENER) as job:
        command = int(job.stdout.readline())
        for send, target in (os.kill, job.pid), (os.killpg, job.pid), (os.kill, command):
            send(target, signal.SIGTSTP)
            wait_until(lambda: state_of(job.pid) == state_of(command) == "T", "both to stop")
            send(target, signal.SIGCONT)
            wait_until(lambda: "T" not in (state_of(job.pid), state_of(command)), "both to run")


def test_a_command_that_stops_itself_and_is_then_killed(daemon):
    with shell_job(daemon, ["sh", "-c", "echo $$; kill -STOP $$"]) as job:
        command = int(job.stdout.readline())
        wait_until(lambda: state_of(job.pid) == "T", "run to stop")
        os.kill(command, signal.SIGKILL)
        assert job.wait(DEADLINE) == -signal.SIGKILL


def test_a_command_that_will_not_stop_keeps_run_going(daemon):
    with shell_job(daemon, ["env", "--ignore-signal=TSTP", *LISTENER]) as job:
        job.stdout.readline()
        os.killpg(job.pid, signal.SIGTSTP)
        os.kill(job.pid, signal.SIGRTMAX)
        assert select.select([job.stdout], [], [], DEADLINE)[0]
        assert int(job.stdout.readline()) == signal.SIGRTMAX


def test_killing_run_kills_the_command(daemon):
    job = daemon.spawn([*run_words(HELD), *LISTENER])
    command = int(job.stdout.readline())
    job.kill()
    wait_until(lambda: not is_running(command) and not reservations(daemon), "the job to end")


def test_a_pipe_closes_when_the_command_closes_it(daemon):
    job = daemon.spawn([*run_words(HELD), "sh", "-c", "exec cat >/dev/null"])
    assert select.select([job.stdout], [], [], DEADLINE)[0] and job.stdout.read() == ""
    assert job.poll() is None


def test_children_left_running_keep_the_reservation(daemon):
    child = int(shell(daemon, "setsid sleep 600 >/dev/null 2>&1 & echo $!").stdout)
    try:
        daemon.restart()
        assert [each["grants"][0]["size"] for each in reservations(daemon)] == [HELD]
    finally:
        os.kill(child, signal.SIGKILL)
    wait_until(lambda: not reservations(daemon), "the reservation to end")


def test_it_waits_and_says_what_for(daemon):
    blocker = reserve(daemon, GIB)["id"]
    daemon.ctl("run", "--memory=64M", "--wait=50ms", "true", status=125)
    job = daemon.spawn([*run_words(HELD)[:-1], "--wait", "echo", "ran"])
    assert "waiting for 64 MiB" in job.stderr.readline()
    daemon.call("Release", id=blocker)
    assert job.stdout.read() == "ran\n" and job.wait() == 0


def test_a_job_inside_a_job_comes_out_of_it(daemon):
    inner = "gpumemctl run --memory {} -- printenv OPENCL_LAYERS OCL_ICD_FILENAMES"
    assert shell(daemon, inner.format("64M")).stdout.split() == [str(layer())] * 2
    shell(daemon, inner.format("65M"), status=125)


def test_the_chosen_cards_are_the_only_ones_shown(two_cards):
    daemon, cards = two_cards
    first, second = (card.uuid for card in cards)

    def shown(memory, devices=(), **options):
        output = shell(daemon, 'echo "${CUDA_VISIBLE_DEVICES-all}"', memory, devices, **options)
        return output.stdout.strip().replace("GPU-", "").split(",")

    assert shown(None) == ["all"]
    assert shown(None, [second]) == [second]
    assert shown(GIB, [second, first]) == [second, first]
    assert shown(GIB, env={"CUDA_VISIBLE_DEVICES": cards[1].nvidia_uuid}) == [second]
    daemon.call("Reserve", size=70 * GIB, devices=[first], name="neighbour")
    assert shown(GIB) == [second]
    assert shown(20 * GIB, [second, first], status=125) == [""]
    assert len(reservations(daemon)) == 1


def test_a_program_with_no_use_for_a_device_loads_no_driver(two_cards):
    daemon, _ = two_cards
    result = shell(daemon, "cat /proc/self/maps; gpumemctl reservations --json", GIB)
    assert "gpumem-cuda.so" in result.stdout and '"enforced":[]' in result.stdout.replace(" ", "")
    assert not any(name in result.stdout for name in ("OpenCL", "gpumem-budget", "gpumem-layer"))


def test_it_waits_for_a_slow_probe_rather_than_leave_cuda_unheld(gpumemd, workdir):
    card, probed = h100(), workdir / "probed"
    nvml = Nvml(card, faults={"init": {"hang": True, "until": probed}})
    daemon = gpumemd(drivers=[simulated.nvidia(card), nvml], wait=False)
    job = daemon.spawn([*run_words(), "printenv", "LD_PRELOAD"], foreign=True)
    assert "waiting for gpumemd to probe" in job.stderr.readline()
    probed.touch()
    assert "gpumem-cuda.so" in job.stdout.read()


def test_it_says_that_cuda_is_not_held_without_nvml(gpumemd):
    daemon = gpumemd(drivers=[simulated.nvidia(h100())])
    assert "CUDA programs are not held to the limit: NVML" in shell(daemon, "true", GIB).stderr


def test_a_missing_module_is_never_silent(two_cards, workdir):
    daemon, _ = two_cards
    prefix = shutil.copytree(staged("prefix"), workdir / "copy", symlinks=True)
    modules = prefix / staged("pkglibdir").relative_to(staged("prefix"))
    command = [prefix / "bin" / "gpumemctl", "run", "true"]
    (modules / "gpumem-cuda.so").unlink()
    assert "CUDA programs are not held" in daemon.run(command).stderr
    (modules / "gpumem-layer.so").unlink()
    assert "gpumem-layer.so is missing" in daemon.run(command, status=125).stderr
