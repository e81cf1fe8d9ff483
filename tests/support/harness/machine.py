"""A private machine: its own drivers and its own /sys, so that real GPUs disturb no test."""

import contextlib
import functools
import os
import signal
import subprocess

from . import processes
from .host import Host
from .paths import scratch, staged


@functools.cache
def _cache(uid):
    """Compiled kernels are kept for the whole run: building them is most of a PoCL test."""
    directory = scratch() / f"cache-{uid}"
    directory.mkdir()
    directory.chmod(0o777)
    return directory


class Machine:
    """`drivers` are installed in order. `env` holds variables for every process on it."""

    def __init__(self, directory, drivers=(), env=None):
        self.directory = directory
        self.host = Host(directory / "host")
        self.vendors = directory / "vendors"
        self.vendors.mkdir()
        # On LD_LIBRARY_PATH, for simulated vendor libraries.
        self.libraries = directory / "lib"
        self.libraries.mkdir()
        self.variables = {
            "OCL_ICD_VENDORS": self.vendors,
            "LD_LIBRARY_PATH": f"{self.libraries}:{staged('libdir')}",
        }
        self._cleanup = contextlib.ExitStack()
        for driver in drivers:
            driver.install(self)
        self.variables.update(env or {})

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._cleanup.close()

    def environment(self, changes=None, *, foreign=False, user=None):
        """For a program on this machine. A change to None unsets a variable.

        Pass foreign=True if it, or a child, is not built here but loads our libraries, as clinfo
        and Python do under the layer; see sanitizers.py.
        """
        cache = _cache(user.uid if user else os.geteuid())
        caches = {"XDG_CACHE_HOME": cache, "POCL_CACHE_DIR": cache / "pocl"}
        variables = {**caches, **self.variables, **(changes or {})}
        return processes.base_environment(foreign, **variables)

    def run(self, command, *, env=None, foreign=False, user=None, **options):
        """processes.run on this machine; `env` holds changes to its environment."""
        environment = self.environment(env, foreign=foreign, user=user)
        return processes.run(command, env=environment, user=user, **options)

    def spawn(self, command, *, env=None, foreign=False, user=None, **options):
        """A Popen with three text pipes. Its process group is killed when the test ends."""
        options.setdefault("stdin", subprocess.PIPE)
        process = subprocess.Popen(
            processes.words(command), env=self.environment(env, foreign=foreign, user=user),
            start_new_session=True, **processes.popen_options(user, options),
        )
        self._cleanup.callback(_end, process)
        return process


def _end(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    with contextlib.suppress(BrokenPipeError), process:
        pass
