"""Many clients and many users from one process, and what the daemon holds for them."""

import contextlib
import fcntl
import json
import os
import resource
import select
import signal
import termios

import pytest

from harness import KIB, SANITIZED, wait_until

# `make soak` sets it: tests then run at their full length, and print their figures.
FULL = bool(os.environ.get("GPUMEM_SOAK"))

only_in_soak = pytest.mark.skipif(not FULL, reason="it is slow; `make soak` runs it")


def need_descriptors(count):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < count:
        pytest.skip(f"the hard limit on descriptors is {most}, and this needs {count}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def descriptor_limit(count):
    """For Daemon.start's preexec_fn."""
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (count, count))


@contextlib.contextmanager
def acting_as(user):
    """The kernel notes the effective ids at connect(), so that needs no process of its own."""
    if user is None:
        yield
        return
    groups, gid = os.getgroups(), os.getegid()
    os.setgroups(user.groups)
    os.setegid(user.gid)
    os.seteuid(user.uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(gid)
        os.setgroups(groups)


def connect_many(daemon, count, user=None):
    with acting_as(user):
        return [daemon.connect() for _ in range(count)]


def connect_as(daemon, user):
    return connect_many(daemon, 1, user)[0]


def close_all(clients):
    for client in clients:
        client.close()


def request(method, parameters=None, **flags):
    call = {"method": f"io.gpumem.{method}", "parameters": parameters or {}, **flags}
    return json.dumps(call, separators=(",", ":"), ensure_ascii=False).encode() + b"\0"


def pipeline(client, requests):
    """The whole reply to each request. Sends in batches that no buffer is too small for."""
    replies = []
    for start in range(0, len(requests), 100):
        batch = requests[start:start + 100]
        client.send_bytes(b"".join(batch))
        replies += [client.receive() for _ in batch]
    return replies


def limit_in(reply):
    """The limit that a whole reply names, or None if it is no error."""
    if "error" not in reply:
        return None
    assert reply["error"] == "io.gpumem.LimitExceeded", reply
    return reply["parameters"]["limit"]


def with_news(clients):
    """Those that have something to read."""
    poll = select.poll()
    for client in clients:
        poll.register(client.socket, select.POLLIN)
    ready = {descriptor for descriptor, _ in poll.poll(0)}
    return [client for client in clients if client.socket.fileno() in ready]


def hung_up(client):
    poll = select.poll()
    poll.register(client.socket, select.POLLHUP)
    return bool(poll.poll(0))


def unread_by_daemon(client):
    return any(fcntl.ioctl(client.socket, termios.TIOCOUTQ, bytes(4)))


def close_descriptors(client):
    while client.descriptors:
        os.close(client.descriptors.pop())


@contextlib.contextmanager
def paused(daemon):
    """What is sent meanwhile reaches the daemon all at once."""
    wait_until_asleep(daemon)
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def _status(daemon, field):
    with open(f"/proc/{daemon.process.pid}/status") as status:
        return next(line.split()[1] for line in status if line.startswith(f"{field}:"))


def resident(daemon):
    return int(_status(daemon, "VmRSS")) * KIB


def assert_never_held(daemon, size):
    """A sanitizer holds freed memory back, so its figures say nothing."""
    assert SANITIZED or int(_status(daemon, "VmHWM")) * KIB < size


def open_descriptors(daemon):
    return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))


def wait_until_asleep(daemon):
    """One that spins is never seen asleep."""
    wait_until(lambda: _status(daemon, "State") == "S", "the daemon to sleep")


def tell_figure(capsys, text):
    if FULL:
        with capsys.disabled():
            print(f"\n{text}")
