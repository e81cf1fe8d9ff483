"""Many clients at once, and an honest one beside a flood."""

import contextlib
import os
import shutil
import socket

from harness import User, built, wait_until

from . import rigs, targets
from .race import race
from .rigs import CLIENT_CPU, OTHER_CPUS, request

REDIS_GET = "*2\r\n$3\r\nGET\r\n$1\r\nk\r\n"
FLOODERS = {"its own user's": None}
if os.geteuid() == 0:
    FLOODERS["another user's"] = User(65534, 65534)


def start_redis(rig, size):
    """Its reply to REDIS_GET has that many bytes, and a NUL near their end."""
    path = rig.serve(lambda path: [
        "redis-server", "--port", 0, "--unixsocket", path, "--save", "", "--dir", path.parent,
    ])
    value = b"x" * (size - len(f"${size}\r\n\0\r\n")) + b"\0"
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(path))
        connection.sendall(b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$%d\r\n%s\r\n" % (len(value), value))
        assert connection.recv(100) == b"+OK\r\n"
    return path


def crowds(rig):
    text = request("GetLimits")
    size = len(rig.reply_to(text)) + 1
    ways = {"bare echo": (text, rig.echo(text)), "GetLimits": (text, None)}
    if shutil.which("redis-server"):
        ways["Redis GET"] = (REDIS_GET, start_redis(rig, size))
    for clients in (1, 50, 1000):
        race(f"{clients:,} clients, {size} bytes; {rig.name}; two cores", {
            way: rig.socket_timer([sent], CLIENT_CPU, clients=clients, path=path)
            for way, (sent, path) in ways.items()
        }, burst_us=40_000)


def flood(rig, text, user):
    """Makes a context manager, inside which the flood goes on."""
    @contextlib.contextmanager
    def going_on():
        command = [built("tests/bench/flood"), rig.socket_path, text]
        process = rig.spawn_on(OTHER_CPUS, command, user=user)
        assert process.stdout.readline(), process.stderr.read()
        yield
        assert process.poll() is None, process.stderr.read()
        process.kill()
        process.communicate()
        # What it had sent is still served after it has gone.
        wait_until(rig.is_asleep, "the daemon to rest")

    return going_on


def floods(rig, *methods):
    """Returns the worst ratio of the honest client's p99 to its own alone."""
    honest = [request("GetLimits", device=rig.devices()[0]["id"])]
    timers = {"alone": rig.socket_timer(honest, CLIENT_CPU)}
    for whose, user in FLOODERS.items():
        for method in methods:
            timers[f"beside {whose} {method}"] = rig.socket_timer(
                honest, CLIENT_CPU, around=flood(rig, request(method), user)
            )
    figures = race(f"GetLimits beside a flood; {rig.name}", timers, lives=1, burst_us=100_000)
    alone = figures.pop("alone")
    return max(each.p99 for each in figures.values()) / alone.p99


def measure(options):
    with rigs.on_simulated_card() as rig:
        rig.pin()
        crowds(rig)
        targets.FLOOD.judge(floods(rig, "GetLimits", "GetCapacity", "Explain"))
        rig.fill_ledger(10_000)
        rig.name += ", 10,000 reservations"
        costly = floods(rig, "ListReservations")
    with rigs.on_many_simulated_cards() as rig:
        rig.pin()
        targets.COSTLY_FLOOD.judge(max(costly, floods(rig, "GetLimits", "Explain")))
