"""A real Slurm cluster in a sandbox, set up from what `gpumemctl slurm-config` prints."""

import re
import shlex

from . import sanitizers
from .paths import build_variable, helper
from .processes import need_program, other_user, wait_until
from .sandbox import HOST_NAME, Sandbox, relocated, write_script

HOOKS = ["slurm-prolog", "slurm-task-prolog", "slurm-epilog", "slurm-health"]

CONFIG = """
ClusterName=test
SlurmctldHost={host}
SlurmUser=root
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool-%n
SlurmdPidFile=/run/slurmd-%n.pid
SlurmdLogFile={directory}/slurmd-%n.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
MailProg=/bin/true
KillWait=1
PartitionName=all Nodes=ALL Default=YES
NodeName=DEFAULT CPUs=16
"""

# What tells one node from another lies at the same paths on each, as on real ones.
START_NODE = """
set -e
mount --bind "$1" /run/node
mount --bind "$1/run" /run/gpumem
mkdir -p -m 755 "$1/notes"
mount --bind "$1/notes" /run/gpumem-slurm
shift
exec "$@"
"""

# Jobs get the default socket, and their own node's drivers.
JOB_VARIABLES = {
    "GPUMEM_SOCKET": None,
    "OCL_ICD_VENDORS": "/run/node/vendors",
    "LD_LIBRARY_PATH": "/run/node/lib",
}


class Cluster(Sandbox):
    """`nodes` maps each node's name to its Daemon. Jobs run as `user`, who is no admin."""

    def __init__(self, directory, nodes):
        for program in ("slurmctld", "slurmd", "sbatch", "munged"):
            need_program(program)
        super().__init__(directory, SLURM_CONF=directory / "slurm.conf")
        self.nodes = nodes
        self.user = other_user()
        self.outputs = directory / "outputs"
        self.outputs.mkdir()
        self.outputs.chmod(0o777)

    def start(self, launcher=()):
        """Call configure() first. `launcher` runs each slurmd."""
        self._install_hooks()
        self.run(["mkdir", "/run/munge", "/run/node", "/run/gpumem", "/run/gpumem-slurm"])
        key = self.directory / "munge.key"
        self.run(["mungekey", "--keyfile", key])
        self.run([
            "munged", "--force", "--key-file", key, "--log-file", self.directory / "munged.log",
            "--seed-file", "/run/munge/seed",
        ])
        self.serve("slurmctld", ["slurmctld", "-D"])
        wait_until(lambda: "UP" in self.output("scontrol", "ping", status=None), "slurmctld")
        for name in self.nodes:
            self.serve(f"start-{name}", self._on_node(name, *launcher, "slurmd", "-D", "-N", name))
        wait_until(lambda: set(self.node_states()) == {"idle"}, "the nodes to register")

    def _on_node(self, name, *command):
        directory = self.nodes[name].directory
        return ["unshare", "--mount", "sh", "-c", START_NODE, "sh", directory, *command]

    def _install_hooks(self):
        settings = f"{build_variable('sysconfdir')}/gpumem/slurm.env"
        for hook in HOOKS:
            text = helper(hook).read_text().replace(settings, "SETTINGS")
            text = relocated(text).replace("SETTINGS", str(self.directory / "slurm.env"))
            write_script(self.directory / hook, text)
        self.set_options()

    def set_options(self, prolog="--wait 1s", health=""):
        settings = {
            **sanitizers.environment(foreign=False), **self.variables,
            "prolog_options": prolog, "health_options": health,
        }
        lines = [f"{name}={shlex.quote(str(value))}\n" for name, value in settings.items()]
        (self.directory / "slurm.env").write_text("".join(lines))

    def configure(self, extra="", options=()):
        """`extra` is for slurm.conf, and `options` for slurm-config."""
        lines = CONFIG.format(host=HOST_NAME, directory=self.directory).splitlines()
        gres = ""
        for number, (name, daemon) in enumerate(self.nodes.items()):
            command = ["slurm-config", "--node", name, *options]
            gres += daemon.ctl(*command, "gres.conf").stdout
            *common, own = daemon.ctl(*command, "slurm.conf").stdout.splitlines()
            lines += [line for line in common if line not in lines]
            lines.append(f"{own} NodeHostname={HOST_NAME} Port={7001 + number}")
        text = "\n".join(lines).replace(build_variable("pkglibexecdir"), str(self.directory))
        (self.directory / "slurm.conf").write_text(f"{text}\n{extra}\n")
        (self.directory / "gres.conf").write_text(gres)

    def node_states(self):
        return self.output("sinfo", "--noheader", "--Node", "--format=%t").split()

    def as_user(self, *command, env=None, **options):
        variables = {**JOB_VARIABLES, **(env or {})}
        return self.run(command, env=variables, user=self.user, foreign=True, **options)

    def submit(self, script, *options, env=None):
        """Returns the job's id."""
        return self.as_user(
            "sbatch", "--parsable", f"--chdir={self.outputs}", *options,
            input=f"#!/bin/sh\n{script}\n", env=env,
        ).stdout.strip()

    def field(self, job, name):
        return re.search(rf"\b{name}=(.*)", self.output("scontrol", "show", "job", job))[1]

    def state(self, job):
        return self.field(job, "JobState").split()[0]

    def printed(self, job):
        path = self.outputs / f"slurm-{job}.out"
        return path.read_text() if path.exists() else ""

    def finish(self, job, state="COMPLETED"):
        """Waits until the job and its epilog have ended, and returns its output."""
        wait_until(
            lambda: self.state(job) not in ("PENDING", "RUNNING", "COMPLETING"), f"job {job}"
        )
        assert self.state(job) == state, self.printed(job)
        return self.printed(job)

    def clear(self):
        self.run(["scancel", "--partition=all"])
        wait_until(lambda: not self.output("squeue", "--noheader"), "the queue to empty")

    def health(self, node, env=None, **options):
        """Runs the shipped health check, as that node's slurmd would."""
        variables = {"SLURMD_NODENAME": node, "GPUMEM_SOCKET": None, **(env or {})}
        command = self._on_node(node, self.directory / "slurm-health")
        return self.run(command, env=variables, **options).stdout
