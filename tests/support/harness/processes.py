"""Running programs, as this user or another, and waiting for things to happen."""

import dataclasses
import os
import shutil
import subprocess
import time

import pytest

from . import sanitizers
from .paths import scratch, staged

# Seconds. Generous, since it only bounds a test that is failing anyway.
DEADLINE = 60


@dataclasses.dataclass(frozen=True)
class User:
    uid: int
    gid: int
    groups: tuple = ()


def other_user(uid=65534, gid=None, groups=()):
    """Someone who is no admin, by default nobody. Skips the test unless it runs as root."""
    if os.geteuid() != 0:
        pytest.skip("only root can act as another user")
    return User(uid, uid if gid is None else gid, tuple(groups))


def need_program(name):
    """The path of a program on PATH. Skips the test if there is none."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def base_environment(foreign=False, **changes):
    """Little of the caller's, with the staged programs and library first. None unsets."""
    variables = {
        "PATH": f"{staged('bindir')}:{staged('sbindir')}:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": staged("libdir"),
        "LANG": "C.UTF-8",
        "PYTHONDONTWRITEBYTECODE": "1",
        # Nothing listens there, so that no test reaches a daemon that it did not start.
        "GPUMEM_SOCKET": scratch() / "absent.sock",
        **sanitizers.environment(foreign),
        **changes,
    }
    return {name: str(value) for name, value in variables.items() if value is not None}


def popen_options(user, options):
    chosen = {"text": True, "cwd": scratch(), "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    if user:
        chosen.update(user=user.uid, group=user.gid, extra_groups=user.groups)
    return {**chosen, **options}


def words(command):
    return [word if isinstance(word, bytes) else str(word) for word in command]


def run(command, *, status=0, user=None, env=None, timeout=DEADLINE, **options):
    """subprocess.run, capturing text. Requires the exit status `status`, unless that is None."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run(
        words(command), env=env or base_environment(), timeout=timeout,
        **popen_options(user, options),
    )
    assert status in (None, result.returncode), (
        f"{result.args} ended with {result.returncode}\n{result.stdout}\n{result.stderr}"
    )
    return result


def wait_until(condition, what="the condition", timeout=DEADLINE):
    """Polls until condition() is true, and returns its value."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(pause)
        pause = min(2 * pause, 0.1)
    return value


def resident_memory(pid):
    with open(f"/proc/{pid}/statm") as sizes:
        return int(sizes.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
