"""A private gpumemd on a private machine."""

import contextlib
import json
import os
import signal
import socket
import sys

from .machine import Machine
from .paths import staged
from .processes import DEADLINE, wait_until
from .varlink import Client

# The kernel notes who calls connect(). The test keeps its copy of the socket and does the talking.
CONNECT_AND_WAIT = """
import socket, sys
with socket.socket(fileno=int(sys.argv[1])) as shared:
    shared.connect(sys.argv[2])
print(flush=True)
sys.stdin.read()
"""


class Daemon(Machine):
    """When the test ends, a daemon that was not killed must be alive and must stop cleanly.

    `config` is the text of gpumem.conf, or None for no file. `user` is who the daemon runs as.
    """

    def __init__(self, directory, config="", drivers=(), env=None, user=None):
        super().__init__(directory, drivers, env)
        self.user = user
        self.process = None
        self.config_path = directory / "gpumem.conf"
        self.runtime_dir = directory / "run"
        self.state_dir = directory / "state"
        self.socket_path = self.runtime_dir / "gpumem.sock"
        self.variables["GPUMEM_SOCKET"] = self.socket_path
        for own in (self.runtime_dir, self.state_dir):
            own.mkdir()
            if user:
                os.chown(own, user.uid, user.gid)
        self._log_path = directory / "gpumemd.log"
        self._log_path.touch()
        if config is not None:
            self.configure(config)

    def __exit__(self, *exception):
        try:
            if self.process:
                self.stop()
        finally:
            super().__exit__(*exception)
            print(f"gpumemd's log:\n{self.log}")

    @property
    def command(self):
        return [
            staged("sbindir", "gpumemd"), "--config", self.config_path,
            "--runtime-dir", self.runtime_dir, "--state-dir", self.state_dir,
            "--host-root", self.host.root,
        ]

    @property
    def log(self):
        """All that it has printed, over every start."""
        return self._log_path.read_text(errors="replace")

    def configure(self, text, drop_in=None):
        """Writes gpumem.conf, or gpumem.conf.d/DROP_IN, from text or bytes. Does not reload."""
        path = self.directory / "gpumem.conf.d" / drop_in if drop_in else self.config_path
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    def start(self, wait=True, under=(), **options):
        """Returns once it listens and, with `wait`, has probed. The options are spawn's.

        `under` is a command that ends by executing the daemon, such as unshare.
        """
        with self._log_path.open("ab") as log:
            self.process = self.spawn(
                [*under, *self.command], user=self.user, stdout=log, stderr=log, **options
            )
        wait_until(self._listens, "gpumemd to listen")
        if wait:
            self.wait_for_probes()

    def _listens(self):
        assert self.process.poll() is None, f"gpumemd did not start:\n{self.log}"
        with socket.socket(socket.AF_UNIX) as attempt:
            return attempt.connect_ex(str(self.socket_path)) == 0

    def wait_for_probes(self):
        wait_until(
            lambda: self.error("GetLimits", device="no-such-device").name != "NotReady",
            "the first probe to end",
        )

    def stop(self):
        process, self.process = self.process, None
        assert process.poll() is None, f"gpumemd died with {process.returncode}:\n{self.log}"
        process.terminate()
        assert process.wait(DEADLINE) == 0, f"gpumemd ended with {process.returncode}:\n{self.log}"

    def kill(self):
        process, self.process = self.process, None
        process.send_signal(signal.SIGKILL)
        process.wait()

    def restart(self, wait=True):
        self.stop()
        self.start(wait)

    def connect(self, user=None, own_process=False):
        """A Client. With either argument the caller is a new process, client.process.

        Without, it is pytest itself, which outlives the test and is every program's ancestor.
        """
        connection = self._cleanup.enter_context(socket.socket(socket.AF_UNIX))
        if not user and not own_process:
            connection.connect(str(self.socket_path))
            return Client(connection)
        shared = connection.fileno()
        process = self.spawn(
            [sys.executable, "-IS", "-c", CONNECT_AND_WAIT, shared, self.socket_path],
            user=user, pass_fds=[shared],
        )
        assert process.stdout.readline(), process.stderr.read()
        return Client(connection, process)

    def call(self, method, /, **parameters):
        """Client.call on a connection of its own."""
        with contextlib.closing(self.connect()) as client:
            return client.call(method, **parameters)

    def error(self, method, /, **parameters):
        """Client.error on a connection of its own."""
        with contextlib.closing(self.connect()) as client:
            return client.error(method, **parameters)

    def devices(self):
        return self.call("ListDevices")["devices"]

    def problems(self):
        """Each as "source: message"."""
        problems = self.call("ListDevices")["problems"]
        return [f"{problem['source']}: {problem['message']}" for problem in problems]

    def limits(self, device=None, **parameters):
        """Those of one device, which need not be named if it is the only one."""
        [limits] = self.call("GetLimits", device=device, **parameters)["limits"]
        return limits

    def explain(self, device=None):
        [explanation] = self.call("Explain", device=device)["explanations"]
        return explanation

    def fit(self, size, device=None, **parameters):
        [fit] = self.call("Fit", size=size, device=device, **parameters)["fits"]
        return fit

    def verify(self, device=None, **parameters):
        """The verdict on one device under one driver."""
        [verdict] = self.call("Verify", device=device, **parameters)["verdicts"]
        return verdict

    def handed_out(self, **parameters):
        """The environment that GetLimits gives."""
        return self.call("GetLimits", **parameters)["environment"]

    def ctl(self, *arguments, **options):
        """Runs gpumemctl, which must succeed unless `status` says otherwise; see Machine.run."""
        return self.run([staged("bindir", "gpumemctl"), *arguments], **options)

    def ctl_json(self, command, *arguments, **options):
        return json.loads(self.ctl(command, "--json", *arguments, **options).stdout)
