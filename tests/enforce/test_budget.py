"""One budget for a job: across processes and threads, deaths, restarts and resizes."""

import json
import os
import signal
import subprocess

import pytest

from harness import BUILD_DIR, GIB, MIB, SOURCE_DIR, Nvml, build_variable, built, h100
from harness import need_program, other_user, pocl, run, simulated, wait_until
from harness.reserving import reservations, reserve
from jobs import is_running, layer, open_job, open_member, run_words
from jobs import start_puppet, wait_for_use
from opencl_puppet import ALLOCATION_FAILURE, SUCCESS

CHURN = "tests/support/programs/opencl-churn"


@pytest.fixture
def daemon(gpumemd):
    return gpumemd(drivers=[pocl(gib=2)])


def kill(puppet):
    pid = puppet.pid()
    os.kill(pid, signal.SIGKILL)
    puppet.process.wait()


def test_four_processes_get_exactly_ten_buffers(daemon):
    job = reserve(daemon, GIB)["id"]
    members = [open_member(daemon, job) for _ in range(4)]
    for _ in range(20):
        for member in members:
            member.send("take_all", 100 * MIB)
        assert sum(member.receive()[0] for member in members) == 10
        for member in members:
            member.release_all()


def test_a_killed_process_is_refunded(daemon):
    job = reserve(daemon, 100 * MIB)["id"]
    victim, survivor = open_member(daemon, job), open_member(daemon, job)
    victim.buffer(60 * MIB)
    survivor.buffer(10 * MIB)
    wait_for_use(daemon, 70 * MIB)
    assert survivor.buffer(90 * MIB) == ALLOCATION_FAILURE
    kill(victim)
    wait_for_use(daemon, 10 * MIB)
    assert survivor.buffer(90 * MIB) == SUCCESS


def test_a_process_stopped_or_killed_while_charging_holds_nobody_up(daemon):
    job = reserve(daemon, 100 * MIB)["id"]
    survivor = open_member(daemon, job)
    for _ in range(5):
        victim = daemon.spawn([built(CHURN), 4, 10**9, MIB, 2], foreign=True,
                              env={"GPUMEM_RESERVATION": job, "OPENCL_LAYERS": layer()})
        assert victim.stderr.readline() == "started\n"
        wait_until(lambda: reservations(daemon)[0]["grants"][0]["used"], "the first charge")
        victim.send_signal(signal.SIGSTOP)
        assert survivor.buffer(90 * MIB) == SUCCESS
        victim.kill()
        victim.wait()
        assert survivor.buffer(10 * MIB) == SUCCESS
        survivor.release_all()


def test_a_forked_child_has_charges_of_its_own(daemon):
    parent = open_job(daemon, 100 * MIB)
    parent.buffer(60 * MIB)
    assert parent.in_child("take_all", 10 * MIB) == [4, ALLOCATION_FAILURE]
    parent.in_child("release_all")
    assert parent.take_all(10 * MIB) == [4, ALLOCATION_FAILURE]


def test_a_child_does_not_keep_its_dead_parents_charges(daemon):
    job = reserve(daemon, 100 * MIB)["id"]
    parent = open_member(daemon, job)
    parent.buffer(100 * MIB)
    child = parent.fork_idler()
    kill(parent)
    assert open_member(daemon, job).buffer(100 * MIB) == SUCCESS
    assert is_running(child)


def test_exec_refunds(daemon):
    job = open_job(daemon, 100 * MIB)
    job.buffer(100 * MIB)
    wait_for_use(daemon, 100 * MIB)
    job.send("become", "cat")
    wait_for_use(daemon, 0)


def test_closing_every_descriptor_loses_nobodys_charges(daemon):
    job = reserve(daemon, 100 * MIB)["id"]
    closer, other = open_member(daemon, job), open_member(daemon, job)
    closer.buffer(50 * MIB)
    other.buffer(50 * MIB)
    closer.close_descriptors()
    assert closer.buffer(1) == other.buffer(1) == ALLOCATION_FAILURE


def test_a_process_that_closed_every_descriptor_still_gets_what_the_dead_held(daemon):
    job = reserve(daemon, 100 * MIB)["id"]
    closer, victim = open_member(daemon, job), open_member(daemon, job)
    closer.buffer(50 * MIB)
    victim.buffer(50 * MIB)
    closer.close_descriptors()
    kill(victim)
    assert closer.take_all(10 * MIB) == [5, ALLOCATION_FAILURE]
    assert open_member(daemon, job).buffer(1) == ALLOCATION_FAILURE


def test_the_counters_file_does_not_take_the_place_of_a_closed_stream(daemon):
    job = start_puppet(daemon, run_words(100 * MIB))
    assert job.open_without_streams() == []
    assert job.take_all(10 * MIB) == [10, ALLOCATION_FAILURE]


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_a_job_stays_limited_through_a_restart(daemon, end):
    job = open_job(daemon, 100 * MIB)
    job.buffer(40 * MIB)
    getattr(daemon, end)()
    assert job.take_all(20 * MIB) == [3, ALLOCATION_FAILURE]
    job.release()
    reservation = job.variable("GPUMEM_RESERVATION")
    late = start_puppet(daemon, env={"GPUMEM_RESERVATION": reservation, "OPENCL_LAYERS": layer()})
    late.send("open")
    daemon.start()
    assert late.receive() == SUCCESS
    wait_until(lambda: late.figures()[0] == 100 * MIB, "the latecomer to join")
    assert late.take_all(10 * MIB) == [2, ALLOCATION_FAILURE]
    wait_for_use(daemon, 100 * MIB)
    daemon.call("Resize", id=reservation, size=120 * MIB)
    assert job.take_all(10 * MIB) == [2, ALLOCATION_FAILURE]


@pytest.mark.slow
def test_a_process_that_started_while_the_daemon_was_down_joins_later(daemon):
    job = reserve(daemon, 100 * MIB)["id"]
    daemon.stop()
    program = start_puppet(daemon, env={"GPUMEM_RESERVATION": job, "OPENCL_LAYERS": layer()})
    assert program.open() == SUCCESS
    assert program.buffer(MIB) == ALLOCATION_FAILURE
    daemon.start()
    wait_until(lambda: program.buffer(100 * MIB) == SUCCESS, "the program to join")
    assert program.buffer(1) == ALLOCATION_FAILURE
    assert f"cannot join reservation {job}: cannot reach gpumemd" in program.finish()


def test_a_process_that_starts_during_a_slow_probe_waits_for_its_card(gpumemd, workdir):
    card, probed = h100(), workdir / "probed"
    driver = simulated.nvidia(card)
    daemon = gpumemd(drivers=[driver, Nvml(card)])
    job = reserve(daemon, GIB)["id"]
    driver.set_faults(load={"hang": True, "until": probed, "if_set": "SLOW"})
    daemon.variables["SLOW"] = "1"
    daemon.restart(wait=False)
    program = start_puppet(
        daemon, env={"GPUMEM_RESERVATION": job, "OPENCL_LAYERS": layer(), "SLOW": None})
    program.send("devices")
    wait_until(lambda: reservations(daemon)[0]["pids"], "the program to ask")
    probed.touch()
    assert program.receive() == [card.name]
    assert program.figures()[0] == GIB


def test_a_resize_reaches_a_running_job(daemon):
    job = reserve(daemon, 100 * MIB)["id"]
    member = open_member(daemon, job)
    member.buffer(50 * MIB)
    daemon.call("Resize", id=job, size=200 * MIB)
    assert member.figures() == [200 * MIB, 200 * MIB]
    assert member.take_all(50 * MIB)[0] == 3
    member.release_all()
    daemon.call("Resize", id=job, size=50 * MIB)
    assert member.take_all(25 * MIB)[0] == 2


def test_a_reload_reaches_a_running_job_and_keeps_its_charges(daemon):
    job = reserve(daemon, 100 * MIB)["id"]
    member, other = open_member(daemon, job), open_member(daemon, job)
    member.buffer(80 * MIB)
    daemon.configure("[defaults]\nalloc_percent = 10\n")
    daemon.call("Reload")
    assert member.figures() == [100 * MIB, 10 * MIB]
    assert other.take_all(10 * MIB)[0] == 2


def test_a_released_reservation_gives_no_more(daemon):
    job = reserve(daemon, 100 * MIB)["id"]
    member = open_member(daemon, job)
    daemon.call("Release", id=job)
    assert member.buffer(MIB) == ALLOCATION_FAILURE
    assert f"reservation {job} has ended" in member.finish()


def test_a_job_without_a_reservation_yields_to_those_with_one(daemon):
    job = open_job(daemon)
    reserve(daemon, 2 * GIB - 100 * MIB)
    assert job.take_all(50 * MIB) == [2, ALLOCATION_FAILURE]
    assert "the memory that others have neither reserved nor used is 100 MiB" in job.finish()


def test_a_users_cap_holds_across_jobs(gpumemd):
    user = other_user()
    daemon = gpumemd(f"[device cap]\nmatch_user = {user.uid}\nheap_size = 100M\n", [pocl()])
    holder = daemon.spawn([*run_words(60 * MIB), "cat"], user=user)
    wait_until(lambda: reservations(daemon) or holder.poll(), "the first job")
    job = open_job(daemon, user=user)
    assert job.take_all(10 * MIB) == [4, ALLOCATION_FAILURE]
    assert "the user's cap is 40 MiB" in job.finish()


@pytest.mark.parametrize("memory", [None, GIB])
def test_charges_follow_a_process_into_a_reservation_of_its_own(daemon, memory):
    job = open_job(daemon, memory)
    job.buffer(60 * MIB)
    assert job.reserve_own(100 * MIB) == 0
    assert job.figures()[0] == 100 * MIB
    assert job.take_all(10 * MIB)[0] == 4
    job.release_all()
    assert job.take_all(10 * MIB)[0] == 10


def counters_of(puppet):
    folder = f"/proc/{puppet.pid()}/fd"
    return next(f"{folder}/{fd}" for fd in os.listdir(folder)
                if os.readlink(f"{folder}/{fd}").endswith(".tally"))


@pytest.mark.parametrize("damage", ["truncate", "scribble"])
def test_a_damaged_counters_file_harms_no_other_job(daemon, damage):
    careless, neighbour = open_job(daemon, 100 * MIB), open_job(daemon, 100 * MIB)
    careless.buffer(MIB)
    with open(counters_of(careless), "r+b") as counters:
        if damage == "truncate":
            counters.truncate(7)
        else:
            counters.write(b"\1" * 4096 + (b"\xff" * 6 + b"\0" * 26) * 4096)
    assert neighbour.take_all(10 * MIB)[0] == 10
    wait_until(lambda: 100 * MIB in (each["grants"][0]["used"] for each in reservations(daemon)))
    assert daemon.call("GetCapacity")["capacity"][0]["reserved"] == 200 * MIB


def churn(daemon, memory, *arguments, prefix=()):
    result = daemon.run([*run_words(memory), *prefix, built(CHURN), *arguments], foreign=True)
    return json.loads(result.stdout)


def test_threads_never_exceed_the_limit(daemon):
    counts = churn(daemon, 20 * MIB, 8, 5000, MIB, 25)
    assert counts["most_alive"] <= 20 < counts["granted"]
    assert counts["refused"] > 0


def test_threads_that_just_fit_are_never_refused(daemon):
    assert churn(daemon, 32 * MIB, 8, 300, MIB, 4, "fill")["refused"] == 0


def test_allocating_makes_no_system_call(gpumemd, workdir):
    card = h100()
    daemon = gpumemd(drivers=[simulated.nvidia(card), Nvml(card)])

    def count_calls(cycles):
        log = workdir / "calls"
        churn(daemon, 2 * GIB, 1, cycles, MIB, 4, prefix=[need_program("strace"), "-fo", log])
        return sum("mmap" not in call for call in log.read_text().splitlines())

    assert count_calls(10000) < count_calls(10) + 100


def test_waiting_beside_an_untouched_buffer_seldom_reads_its_pages(daemon, workdir):
    log = workdir / "calls"
    strace = [need_program("strace"), "-fo", log, "-e", "trace=openat"]
    job = start_puppet(daemon, [*run_words(GIB), *strace])
    assert job.open() == job.buffer(512 * MIB) == SUCCESS
    assert job.holds_data(list(range(0, 8 * 10000, 8)))
    job.finish()
    assert 0 < log.read_text().count("pagemap") < 2000


def build_with_thread_sanitizer(directory):
    """The modules and the program; this cannot be mixed with the main build's sanitizers."""
    make = ["make", "-j2", "CFLAGS=-O1 -g -fsanitize=thread"]
    if subprocess.run(f"echo 'int main(){{}}' | {build_variable('CC')} -fsanitize=thread -xc - "
                      "&& ./a.out", shell=True, cwd=directory).returncode:
        pytest.skip("ThreadSanitizer does not run here")
    if SOURCE_DIR == BUILD_DIR:
        pytest.skip("the source tree is configured, so there can be no second build")
    run([SOURCE_DIR / "configure", "-q", f"CC={build_variable('CC')}"], cwd=directory, timeout=600)
    run([*make, "gpumem-layer.la", "gpumem-budget.la", CHURN, "tests/support/sim/icd.la"],
        cwd=directory, timeout=600)


@pytest.mark.slow
def test_threads_under_thread_sanitizer(gpumemd, workdir):
    build_with_thread_sanitizer(workdir)
    card = h100()
    driver = simulated.nvidia(card, late_callback_ms=1)
    daemon = gpumemd(drivers=[driver, Nvml(card)])
    job = reserve(daemon, 2 * GIB)["id"]
    os.replace(workdir / "tests/support/sim/.libs/icd.so", driver.library)
    # The simulated card guards its books with flock(), which the sanitizer does not know.
    (workdir / "suppressions").write_text("race:account_change\n")
    environment = {
        "GPUMEM_RESERVATION": job, "OPENCL_LAYERS": workdir / ".libs/gpumem-layer.so",
        "TSAN_OPTIONS": f"suppressions={workdir}/suppressions",
    }
    racers = [daemon.spawn([workdir / CHURN, 6, 150, 32 * MIB, 8, "fill"], env=environment)
              for _ in range(2)]
    wait_until(lambda: reservations(daemon)[0]["enforced"], "the layer to attach")
    daemon.call("Reload")
    for racer in racers:
        counts, errors = racer.communicate(timeout=600)
        assert racer.returncode == 0 and "ThreadSanitizer" not in errors, errors
        assert json.loads(counts)["refused"] > 0
