"""A host of the test's own for other people's servers: its own loopback, name, /run and mounts."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from . import processes
from .paths import build_variable, staged
from .processes import need_program, wait_until

HOST_NAME = "sandbox"
# Resolvers pass over a machine that has no address but 127.0.0.1.
ADDRESS = "127.0.0.2"

SET_UP = f"""
set -e
ip link set lo up
ip address add {ADDRESS}/32 dev lo
hostname {HOST_NAME}
mount -t tmpfs -o mode=755 tmpfs /run
mount --bind "$1" /etc/hosts
echo ready
exec cat
"""


def relocated(text):
    """Installed text, with the paths in it moved to where the staged installation is."""
    return text.replace(f"{build_variable('prefix')}/", f"{staged('prefix')}/")


def write_script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


class Sandbox:
    """Skips the test where namespaces cannot be made. `variables` are for every process in it."""

    def __init__(self, directory, **variables):
        if os.geteuid() != 0:
            pytest.skip("only root can give a server namespaces of its own")
        need_program("ip")
        self.directory = directory
        self.variables = variables
        self._servers = []
        hosts = directory / "hosts"
        hosts.write_text(f"127.0.0.1 localhost\n{ADDRESS} {HOST_NAME}\n")
        self._holder = subprocess.Popen(
            [need_program("unshare"), "--net", "--mount", "--uts", "sh", "-c", SET_UP, "sh", hosts],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
        )
        said = self._holder.stdout.readline()
        if said != "ready\n":
            self._holder.communicate()
            pytest.skip(f"cannot make namespaces here: {said}")
        self._network = os.readlink(f"/proc/{self._holder.pid}/ns/net")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        wait_until(lambda: not self._kill_inmates(), "the sandbox to empty")
        self._holder.communicate()
        for server in self._servers:
            server.wait()
        print(self.logs())

    def _kill_inmates(self):
        """Servers detach their children, but all that the test started are in its network."""
        found = False
        for link in Path("/proc").glob("[0-9]*/ns/net"):
            with contextlib.suppress(OSError):
                if os.readlink(link) == self._network:
                    os.kill(int(link.parts[2]), signal.SIGKILL)
                    found = True
        return found

    def _entering(self, command, user):
        ids = ["--setuid", user.uid, "--setgid", user.gid] if user else []
        target = ["--target", self._holder.pid, "--net", "--mount", "--uts"]
        return ["nsenter", *target, *ids, "env", f"--chdir={self.directory}", *command]

    def run(self, command, *, env=None, foreign=False, user=None, **options):
        """processes.run inside; `env` holds changes to its environment."""
        environment = processes.base_environment(foreign, **{**self.variables, **(env or {})})
        return processes.run(self._entering(command, user), env=environment, **options)

    def output(self, *command, **options):
        return self.run(command, **options).stdout.strip()

    def serve(self, name, command, env=None):
        """Starts a server, whose output goes to NAME.log."""
        environment = processes.base_environment(**{**self.variables, **(env or {})})
        with (self.directory / f"{name}.log").open("ab") as log:
            self._servers.append(subprocess.Popen(
                processes.words(self._entering(command, None)), env=environment,
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True,
            ))

    def logs(self):
        return "".join(
            f"--- {log.name}\n{log.read_text(errors='replace')[-6000:]}"
            for log in sorted(self.directory.glob("*.log"))
        )
