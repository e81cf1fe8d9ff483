"""Real slurmctld and slurmd, each node with its own gpumemd and simulated GPUs.

n1 has two NVIDIA cards, which their driver lists in the opposite order of their device files.
n2 has one AMD card.
"""

import contextlib
import os
import re
import signal
import stat
from pathlib import Path

import pytest

from harness import GIB, MIB, Daemon, Nvml, amd_card, built, nvidia_card, paths, wait_until
from harness.reserving import reservations
from harness.simulated import nvidia, rocr
from harness.slurm import Cluster

ADMINS_RESERVE = "[daemon]\nreservations = admins\n"
ALLOCATION_FAILURE = "-4"
HOLD = "echo started $$; exec sleep 600"


def allocate(*sizes):
    """A command that prints 0 if it gets those buffers on the first device that it sees."""
    program = built("tests/support/sim/try-buffers")
    return f"{program} 0 plain {' '.join(map(str, sizes))} 2> /dev/null"


def make_device_files(daemon):
    """Slurm takes only real ones. Their numbers are in the range kept for local use."""
    names = ["nvidia0", "nvidia1", "nvidiactl", "dri/renderD128"]
    for minor, name in enumerate(names):
        file = daemon.host.add_node(name)
        file.unlink()
        os.mknod(file, stat.S_IFCHR, os.makedev(120, minor))
        file.chmod(0o666)


def nvidia_node(names=("Twin", "Twin")):
    cards = [nvidia_card(8 * GIB, names[n], f"0000:0{n + 1}:00.0") for n in range(2)]
    return cards, [nvidia(*reversed(cards), max_alloc=8 * GIB), Nvml(*cards)]


def amd_node():
    cards = [amd_card(8 * GIB)]
    return cards, [rocr(*cards)]


@contextlib.contextmanager
def new_cluster(**nodes):
    with contextlib.ExitStack() as stack:
        def directory():
            return stack.enter_context(paths.temporary_directory())

        daemons = {
            name: stack.enter_context(Daemon(directory(), ADMINS_RESERVE, drivers))
            for name, (_, drivers) in nodes.items()
        }
        cluster = stack.enter_context(Cluster(directory(), daemons))
        cluster.cards = {name: cards for name, (cards, _) in nodes.items()}
        for daemon in daemons.values():
            make_device_files(daemon)
            daemon.start()
        cluster.configure()
        yield cluster


@pytest.fixture(scope="module")
def shared_cluster():
    with new_cluster(n1=nvidia_node(), n2=amd_node()) as cluster:
        cluster.start()
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """Whatever a test does, afterwards no node is drained and no memory is held."""
    yield shared_cluster
    print(shared_cluster.logs())
    shared_cluster.set_options()
    shared_cluster.clear()
    for cards in shared_cluster.cards.values():
        for card in cards:
            card.hold(0)
    assert held(shared_cluster) == {}
    wait_until(lambda: shared_cluster.node_states() == ["idle", "idle"], "idle nodes")


def held(cluster):
    """For each (job, node), the size on each device."""
    return {
        (reservation["name"].removeprefix("slurm-"), node):
            {grant["device"]: grant["size"] for grant in reservation["grants"]}
        for node, daemon in cluster.nodes.items()
        for reservation in daemon.call("ListReservations")["reservations"]
    }


def ids(cluster, node):
    """In the order of the cards."""
    by_address = {device["pci"]: device["id"] for device in cluster.nodes[node].devices()}
    return [by_address[card.pci] for card in cluster.cards[node]]


def started(cluster, job):
    """Waits for a job that runs HOLD, and returns its pid."""
    return int(wait_until(lambda: cluster.printed(job).partition("started")[2], f"job {job}"))


def test_a_cluster_filled_with_shards_runs_every_job(cluster):
    script = f"{allocate(6 * GIB)}; echo $CUDA_VISIBLE_DEVICES; {HOLD}"
    jobs = [cluster.submit(script, "--gres=shard:7") for _ in range(4)]
    for job in jobs[:3]:
        started(cluster, job)
        assert cluster.printed(job).startswith("0\n")

    grants = held(cluster)
    assert sorted(node for _, node in grants) == ["n1", "n1", "n2"]
    assert {device: size for grant in grants.values() for device, size in grant.items()} == (
        dict.fromkeys(ids(cluster, "n1") + ids(cluster, "n2"), 7 * GIB)
    )
    for job in [job for job, node in grants if node == "n1"]:
        index = int(cluster.output("scontrol", "-d", "show", "job", job).split("IDX:")[1][0])
        gres = (cluster.directory / "gres.conf").read_text().split("File=")
        card = cluster.cards["n1"][int(gres[index + 1].split()[0][-1])]
        assert cluster.printed(job).split()[1] == card.nvidia_uuid
        assert list(grants[job, "n1"]) == [card.uuid]
    assert cluster.health("n1") == cluster.health("n2") == ""

    assert cluster.state(jobs[3]) == "PENDING"
    cluster.run(["scancel", jobs[0]])
    started(cluster, jobs[3])


@pytest.mark.parametrize("node", ["n1", "n2"])
def test_a_greedy_job_is_stopped_at_its_shards(cluster, node):
    script = f"{allocate(GIB, GIB)}; {allocate(*[GIB] * 4)}; srun {allocate(*[GIB] * 4)}"
    job = cluster.submit(script, "--gres=shard:3", f"--nodelist={node}")
    assert cluster.finish(job).split() == ["0", ALLOCATION_FAILURE, ALLOCATION_FAILURE]


@pytest.mark.parametrize("launcher", ["", "srun"])
def test_a_program_that_is_not_held_still_counts_within_its_job(cluster, launcher):
    card, daemon = cluster.cards["n2"][0], cluster.nodes["n2"]
    first = cluster.submit(f"{launcher} sh -c '{HOLD}'", "--gres=shard:4", "--nodelist=n2")
    pid = started(cluster, first)
    card.hold(4 * GIB, pid)
    try:
        wait_until(lambda: reservations(daemon)[0]["grants"][0]["used"] == 4 * GIB, "its use")
        started(cluster, cluster.submit(HOLD, "--gres=shard:3", "--nodelist=n2"))
        assert cluster.health("n2") == ""
        card.hold(6 * GIB, pid)
        wait_until(lambda: "2 GiB beyond jobs'" in cluster.health("n2", status=None), "a finding")
    finally:
        card.hold(0, pid)


def test_steps_and_tasks_share_one_reservation_on_each_node(cluster):
    script = f"srun sh -c 'echo $SLURMD_NODENAME $GPUMEM_RESERVATION $({allocate(GIB)})'; {HOLD}"
    job = cluster.submit(script, "--gres=shard:4", "--nodes=2", "--ntasks-per-node=2")
    started(cluster, job)
    expected = []
    for node, daemon in cluster.nodes.items():
        [reservation] = daemon.call("ListReservations")["reservations"]
        assert reservation["uid"] == cluster.user.uid
        expected += [f"{node} {reservation['id']} 0"] * 2
    assert sorted(cluster.printed(job).splitlines()[:-1]) == expected


@pytest.mark.parametrize("ending", ["completion", "scancel", "kill -9"])
def test_memory_returns_however_the_job_ends(cluster, ending):
    flag = cluster.directory / ending.split()[0]
    job = cluster.submit(
        f"echo started $$; until [ -e {flag} ]; do sleep 0.1; done", "--gres=shard:6"
    )
    pid = started(cluster, job)
    assert [list(grant.values()) for grant in held(cluster).values()] == [[6 * GIB]]
    if ending == "completion":
        flag.touch()
    elif ending == "scancel":
        cluster.run(["scancel", job])
    else:
        os.kill(pid, signal.SIGKILL)
    cluster.finish(job, {"completion": "COMPLETED", "scancel": "CANCELLED"}.get(ending, "FAILED"))
    assert held(cluster) == {}


def test_whole_gpus_give_what_is_available_and_a_step_sees_its_own(cluster):
    cluster.cards["n1"][1].hold(3 * GIB)
    show = "printenv CUDA_VISIBLE_DEVICES"
    job = cluster.submit(
        f"{show}; srun --ntasks=2 --gpus-per-task=1 {show}; {HOLD}", "--gres=gpu:2", "--ntasks=2"
    )
    started(cluster, job)
    assert held(cluster) == {(job, "n1"): dict(zip(ids(cluster, "n1"), [8 * GIB, 5 * GIB]))}
    both, *tasks = cluster.printed(job).split()[:3]
    uuids = sorted(card.nvidia_uuid for card in cluster.cards["n1"])
    assert sorted(both.split(",")) == sorted(tasks) == uuids


def test_a_job_submitted_from_a_step_has_its_own_gpus(cluster):
    inner = "sbatch --parsable --gres=gpu:2 --wrap 'printenv CUDA_VISIBLE_DEVICES'"
    outer = cluster.submit(f"srun {inner}", "--gres=shard:1", "--nodelist=n2")
    assert cluster.finish(cluster.finish(outer).strip()).count("GPU-") == 2
    inner = "sbatch --parsable --wrap 'echo ran$GPUMEM_RESERVATION$GPUMEM_DEVICES'"
    outer = cluster.submit(f"srun {inner}", "--gres=shard:1")
    assert cluster.finish(cluster.finish(outer).strip()) == "ran\n"


def test_a_job_with_no_gpu_is_untouched_and_needs_no_daemon(cluster):
    cluster.nodes["n2"].stop()
    try:
        printed = cluster.as_user("srun", "--nodelist=n2", "env").stdout
    finally:
        cluster.nodes["n2"].start()
    assert "SLURM_JOB_ID" in printed
    assert "GPUMEM" not in printed and "OPENCL_LAYERS" not in printed


def test_a_user_can_divide_a_job_but_not_reserve_beside_it(cluster):
    inside = f"gpumemctl run --memory 1G -- {allocate(768 * MIB, 768 * MIB)}"
    job = cluster.submit(inside, "--gres=shard:4", "--nodelist=n2")
    assert cluster.finish(job).split() == [ALLOCATION_FAILURE]
    beside = cluster.submit("gpumemctl reserve --name mine 1G", "--nodelist=n2")
    cluster.finish(beside, "FAILED")
    assert cluster.field(beside, "ExitCode").startswith(("5:", "6:"))


def test_a_job_whose_memory_is_taken_fails_with_the_reason(cluster):
    cluster.cards["n2"][0].hold(5 * GIB)
    job = cluster.submit("echo ran", "--gres=shard:6", "--nodelist=n2")
    printed = cluster.finish(job, "FAILED")
    assert f"job {job} has no GPU memory on n2" in printed and "6 GiB" in printed
    assert "ran" not in printed.split()
    assert "has no GPU memory" in cluster.field(job, "AdminComment")

    cluster.set_options(health="--drain")
    assert "strays hold 5 GiB" in cluster.health("n2", status=1)


def test_a_job_waits_for_memory_that_comes_back(cluster):
    cluster.set_options(prolog="--wait 60s")
    daemon = cluster.nodes["n2"]
    daemon.call("Reserve", size=5 * GIB, name="admin's", ttl_ms=600_000)
    job = cluster.submit("echo ran", "--gres=shard:6", "--nodelist=n2")
    wait_until(lambda: daemon.call("GetStatistics")["waiters"], "the prolog to wait")
    daemon.call("Release", name="admin's")
    assert cluster.finish(job) == "ran\n"


def test_a_job_can_be_requeued_instead(cluster):
    cluster.set_options(prolog="--wait 1ms --requeue")
    cluster.cards["n2"][0].hold(5 * GIB)
    job = cluster.submit("echo ran", "--gres=shard:6", "--nodelist=n2")
    wait_until(
        lambda: cluster.field(job, "Restarts")[0] == "1" and cluster.state(job) == "PENDING",
        "the job to be requeued",
    )
    assert "has no GPU memory" in cluster.field(job, "AdminComment")


def test_every_task_of_an_array_has_its_own_reservation(cluster):
    job = cluster.submit(HOLD, "--gres=shard:2", "--nodelist=n2", "--array=1-3")
    for task in (1, 2, 3):
        started(cluster, f"{job}_{task}")
    assert [list(grant.values()) for grant in held(cluster).values()] == [[2 * GIB]] * 3


def test_requeueing_the_task_that_has_the_arrays_id_spares_the_others(cluster):
    cluster.set_options(prolog="--wait 1ms --requeue")
    job = cluster.submit(HOLD, "--gres=shard:3", "--nodelist=n2", "--array=1-2", "--hold")
    cluster.run(["scontrol", "release", f"{job}_1"])
    started(cluster, f"{job}_1")
    cluster.cards["n2"][0].hold(4 * GIB)
    cluster.run(["scontrol", "release", f"{job}_2"])
    wait_until(lambda: cluster.field(f"{job}_2", "Restarts")[0] == "1", "the task to be requeued")
    assert cluster.field(f"{job}_2", "JobId").startswith(f"{job} ")
    assert cluster.state(f"{job}_1") == "RUNNING"
    assert "AdminComment" not in cluster.output("scontrol", "show", "job", f"{job}_1")


def test_each_part_of_a_heterogeneous_job_has_its_own_reservation(cluster):
    parts = [f"#SBATCH --nodelist=n{n} --gres=shard:{n + 1}\n" for n in (1, 2)]
    started(cluster, cluster.submit("#SBATCH hetjob\n".join(parts) + HOLD))
    wait_until(lambda: len(held(cluster)) == 2, "both prologs")
    assert sorted(sum(grant.values()) for grant in held(cluster).values()) == [2 * GIB, 3 * GIB]


def test_a_job_cancelled_while_it_waits_leaves_nothing(cluster):
    cluster.set_options(prolog="--wait 60s")
    daemon = cluster.nodes["n2"]
    daemon.call("Reserve", size=5 * GIB, name="admin's", ttl_ms=600_000)
    job = cluster.submit("echo ran", "--gres=shard:6", "--nodelist=n2")
    wait_until(lambda: daemon.call("GetStatistics")["waiters"], "the prolog to wait")
    cluster.run(["scancel", job])
    daemon.call("Release", name="admin's")
    cluster.finish(job, "CANCELLED")
    assert held(cluster) == {}


def test_a_name_cannot_pose_as_an_allocation(cluster):
    name = "x\n     Nodes=n2 CPU_IDs=0 Mem=0 GRES=shard:7(IDX:0)\n"
    job = cluster.submit("echo ran", "--gres=shard:1", "--nodelist=n2", f"--job-name={name}")
    assert "line break" in cluster.finish(job, "FAILED")


def test_the_health_check_releases_what_the_epilog_could_not(cluster):
    daemon = cluster.nodes["n2"]
    ended, running = [cluster.submit(HOLD, "--gres=shard:2", "--nodelist=n2") for _ in range(2)]
    started(cluster, ended)
    started(cluster, running)
    daemon.kill()
    try:
        cluster.run(["scancel", ended])
        cluster.finish(ended, "CANCELLED")
        assert "gpumem" in cluster.health("n2", status=1)
    finally:
        daemon.start()
    assert held(cluster).keys() == {(ended, "n2"), (running, "n2")}
    assert f"released slurm-{ended}" in cluster.health("n2")
    assert held(cluster).keys() == {(running, "n2")}


@pytest.mark.parametrize("variables", [{"SQUEUE_USERS": "root"}, {"SLURMD_NODENAME": "n1"}])
def test_a_health_check_run_by_hand_spares_running_jobs(cluster, variables):
    job = cluster.submit(HOLD, "--gres=shard:2", "--nodelist=n2")
    started(cluster, job)
    cluster.health("n2", env=variables, status=None)
    assert held(cluster).keys() == {(job, "n2")}


def test_a_gpu_that_the_daemon_lacks_drains_the_node_until_mended(cluster):
    daemon, [card] = cluster.nodes["n2"], cluster.cards["n2"]
    gres = cluster.directory / "gres.conf"
    listed = gres.read_text()
    cluster.set_options(health="--drain")
    gres.write_text(listed.replace(str(card.render_node), f"{daemon.directory}/renderD130"))
    try:
        assert "renderD130 is lost" in cluster.health("n2", status=1)
        assert cluster.output("sinfo", "-h", "-n", "n2", "-o", "%E").startswith("gpumem: the GPU")
    finally:
        gres.write_text(listed)
    cluster.health("n2")
    wait_until(lambda: cluster.node_states() == ["idle", "idle"], "n2 to resume")


def test_a_whole_gpu_is_never_one_whose_shards_are_in_use(cluster):
    jobs = []
    for request in ("shard:2", "gpu:1"):
        jobs.append(cluster.submit(HOLD, f"--gres={request}", "--nodelist=n1"))
        started(cluster, jobs[-1])
    shared, whole = (held(cluster)[job, "n1"] for job in jobs)
    assert sorted({**shared, **whole}.values()) == [2 * GIB, 8 * GIB]


@pytest.mark.parametrize("names", [("Twin", "Twin"), ("2 GB (small)", "Large")])
def test_a_gpu_too_small_for_a_shard_beside_one_with_shards(names):
    with new_cluster(n1=nvidia_node(names)) as cluster:
        small, large = ids(cluster, "n1")
        daemon = cluster.nodes["n1"]
        daemon.configure(f"[device]\nmatch_id = {small}\nheap_size = 1G\n", "small.conf")
        daemon.call("Reload")
        cluster.configure()
        cluster.start()
        jobs = [cluster.submit(HOLD, f"--gres={request}") for request in ("shard:2", "gpu:1")]
        for job in jobs:
            started(cluster, job)
        assert held(cluster) == {(jobs[0], "n1"): {large: 2 * GIB}, (jobs[1], "n1"): {small: GIB}}


def detect(cluster, *files):
    """Has Slurm's own stand-in for NVML find those device files, in that order."""
    lines = [
        f"twin|1|0|{','.join('-1' if other == file else '0' for other in files)}|"
        f"{cluster.nodes['n1'].host.root}/dev/{file}\n" for file in files
    ]
    (cluster.directory / "fake_gpus.conf").write_text("".join(lines))


@pytest.mark.parametrize("listed", [True, False], ids=["files-listed", "autodetect-alone"])
def test_autodetect_numbers_the_gpus_in_its_own_order(listed):
    cards, drivers = nvidia_node()
    with new_cluster(n1=(cards, drivers)) as cluster:
        cluster.configure(options=["--shard-size", "512M"])
        gres = cluster.directory / "gres.conf"
        remark, _, *lines = gres.read_text().splitlines()
        gres.write_text("\n".join([remark, "AutoDetect=nvml", *(lines if listed else []), ""]))
        detect(cluster, "nvidia1", "nvidia0")
        cluster.start()
        jobs = [cluster.submit(HOLD, f"--gres={request}") for request in ("shard:4", "gpu:1")]
        for job, size in zip(jobs, (2 * GIB, 8 * GIB)):
            started(cluster, job)
            index = int(cluster.output("scontrol", "-d", "show", "job", job).split("IDX:")[1][0])
            assert held(cluster)[job, "n1"] == {ids(cluster, "n1")[1 - index]: size}
        assert cluster.health("n1") == ""

        cluster.clear()
        detect(cluster, "nvidia0")
        for driver in drivers:
            driver.cards.remove(cards[1])
            driver.save()
        cards[1].unplug()
        cluster.nodes["n1"].call("Rescan")
        assert "is lost" in cluster.health("n1", status=1)
        assert "is lost" in cluster.finish(cluster.submit("true", "--gres=shard:4"), "FAILED")


def test_slurmd_runs_the_health_check():
    with new_cluster(n1=amd_node()) as cluster:
        cluster.cards["n1"][0].hold(3 * GIB)
        # slurmd's first check comes at once, and a figure may be 100 ms old.
        wait_until(lambda: cluster.nodes["n1"].call("GetCapacity")["capacity"][0]["other_use"])
        cluster.start()
        wait_until(lambda: "strays hold 3 GiB" in cluster.logs(), "the finding in slurmd's log")


# slurmd works in a device cgroup of its own, which a namespace shows it as the root.
CONFINE = """
set -e
echo $$ > "$1/cgroup.procs"
shift
exec unshare --cgroup sh -ec '
    mount -t tmpfs tmpfs /sys/fs/cgroup
    mkdir /sys/fs/cgroup/devices
    mount -t cgroup -o devices cgroup /sys/fs/cgroup/devices
    exec "$@"' sh "$@"
"""


@pytest.fixture
def device_cgroup():
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = [Path(f"/sys/fs/cgroup/devices{path}") for _, kind, path in lines if kind == "devices"]
    if not own or not os.access(own[0], os.W_OK):
        pytest.skip("Slurm can constrain devices in a test only with a writable cgroup v1")
    cgroup = own[0] / f"gpumem-test-{os.getpid()}"
    cgroup.mkdir()
    yield cgroup

    def removed():
        with contextlib.suppress(OSError):
            for folder, _, _ in os.walk(cgroup, topdown=False):
                os.rmdir(folder)
        return not cgroup.exists()

    wait_until(removed, "the cgroup to empty")


@pytest.mark.parametrize("swapped", [False, True], ids=["as-printed", "lines-swapped"])
def test_constrained_and_renumbered_devices(device_cgroup, swapped):
    with new_cluster(n1=nvidia_node()) as cluster:
        (cluster.directory / "cgroup.conf").write_text(
            "CgroupPlugin=cgroup/v1\nConstrainDevices=yes\n"
        )
        cluster.configure("TaskPlugin=task/cgroup", ["--shard-size", "512M"])
        gres = cluster.directory / "gres.conf"
        if swapped:
            gres.write_text(re.sub("(?<=nvidia)[01]", lambda n: "10"[int(n[0])], gres.read_text()))
        cluster.start(launcher=["sh", "-c", CONFINE, "sh", device_cgroup])
        started(cluster, cluster.submit(HOLD, "--gres=gpu:1"))
        files = cluster.nodes["n1"].host.root / "dev/nvidia[01]"
        job = cluster.submit(
            f"for file in {files}; do test -w $file && echo $file; done\n"
            f"echo $CUDA_VISIBLE_DEVICES; {allocate(2 * GIB)}; {allocate(2 * GIB, GIB)}; {HOLD}",
            "--gres=shard:6",
        )
        started(cluster, job)
        file, visible, fits, greedy = cluster.printed(job).split()[:4]
        card = cluster.cards["n1"][int(file[-1])]
        assert (visible, fits, greedy) == (card.nvidia_uuid, "0", ALLOCATION_FAILURE)
        assert held(cluster)[job, "n1"] == {card.uuid: 3 * GIB}
        cluster.clear()
