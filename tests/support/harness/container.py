"""A throw-away machine with real systemd: this one's /usr, with changes kept in memory."""

import contextlib
import os
import shlex
import subprocess
import uuid
from pathlib import Path

import pytest

from .drivers import pocl
from .paths import temporary_directory
from .processes import need_program, run, wait_until, words

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# nspawn gets a cgroup, a /run and mounts of its own, so that it needs no systemd outside.
ISOLATE = """
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /sys/fs/cgroup
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t tmpfs tmpfs "$0"
mkdir "$0/usr"
exec "$@"
"""


def _own_cgroup():
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    root = next((mount[1] for mount in mounts if mount[2] == "cgroup2"), None)
    if root is None or not os.access(root, os.W_OK):
        pytest.skip("no cgroup2 file system can be written here")
    return Path(root + Path("/proc/self/cgroup").read_text().split("0::")[1].strip())


def _remove_cgroup(cgroup):
    wait_until(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), "an empty cgroup")
    for directory, _, _ in os.walk(cgroup, topdown=False):
        os.rmdir(directory)


class Container:
    """PoCL is its one driver. Files put in `shared` appear inside, under /shared."""

    def __init__(self):
        if os.geteuid() != 0:
            pytest.skip("only root can start a container")
        need_program("systemd-nspawn")
        self._driver = pocl()
        self._cleanup = contextlib.ExitStack()

    def __enter__(self):
        with self._cleanup as cleanup:
            self._directory = cleanup.enter_context(temporary_directory())
            self.shared = self._directory / "shared"
            self.shared.mkdir()
            self._boot()
            self._cleanup = cleanup.pop_all()
        self.write("/etc/OpenCL/vendors/pocl.icd", self._driver.library)
        self.run("systemctl", "set-environment", "POCL_MEMORY_LIMIT=1")
        return self

    def __exit__(self, *exception):
        with self._cleanup:
            print(self.run("journalctl", "--no-pager", "--lines=60", status=None).stdout)

    def _nspawn_command(self):
        changes = self._directory / "changes"
        changes.mkdir()
        # With no id it would be a first boot, which enables every unit that is installed.
        machine_id = self._directory / "machine-id"
        machine_id.write_text(f"{uuid.uuid4().hex}\n")
        return [
            "unshare", "--mount", "sh", "-ec", ISOLATE, changes,
            "systemd-nspawn", "--register=no", "--keep-unit", "--private-network", "--quiet",
            "--directory=/", "--volatile=yes", "--link-journal=no", "--console=pipe",
            f"--overlay=/usr:{changes}/usr:/usr", f"--bind-ro={machine_id}:/etc/machine-id",
            *(["--bind-ro=/etc/alternatives"] if os.path.isdir("/etc/alternatives") else []),
            f"--bind={self.shared}:/shared", "--boot", "--", "--unit=basic.target",
        ]

    def _boot(self):
        cgroup = _own_cgroup() / f"gpumem-test-{self._directory.name}"
        cgroup.mkdir()
        self._cleanup.callback(_remove_cgroup, cgroup)
        log = self._directory / "nspawn.log"
        with log.open("w") as output:
            self._nspawn = subprocess.Popen(
                words(self._nspawn_command()), env={"PATH": PATH},
                stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                preexec_fn=lambda: (cgroup / "cgroup.procs").write_text("0"),
            )
        self._cleanup.callback(self._nspawn.wait)
        self._cleanup.callback((cgroup / "cgroup.kill").write_text, "1")

        def find_init():
            assert self._nspawn.poll() is None, f"the container did not start:\n{log.read_text()}"
            members = cgroup / "payload/init.scope/cgroup.procs"
            return members.exists() and members.read_text().split()

        self._init = min(map(int, wait_until(find_init, "the container's systemd")))
        wait_until(lambda: self.state("basic.target") == "active", "the container to boot")

    def _enter(self, command, user):
        become = ["setpriv", f"--reuid={user}", "--regid=65534", "--clear-groups"] if user else []
        return ["nsenter", f"--target={self._init}", "--all", *become, *command]

    def run(self, *command, user=None, **options):
        """processes.run inside, as root or as the user of that name."""
        return run(self._enter(command, user), env={"PATH": PATH, "LANG": "C.UTF-8"}, **options)

    def shell(self, script, **options):
        return self.run("sh", "-ec", script, **options)

    def write(self, path, text):
        quoted = shlex.quote(path)
        self.shell(f'mkdir -p "$(dirname {quoted})"; cat > {quoted}', input=text)

    def exists(self, path):
        return self.run("test", "-e", path, status=None).returncode == 0

    def show(self, unit, name):
        """One of a unit's properties."""
        command = ["systemctl", "show", "--value", f"--property={name}", unit]
        return self.run(*command, status=None).stdout.strip()

    def state(self, unit):
        return self.show(unit, "ActiveState")
