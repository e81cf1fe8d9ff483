"""How the daemon's processor time grows with ten times the jobs, waiters or rules."""

import ctypes
import json
import os
import selectors
import statistics
import sys
import time

from harness import GIB, MIB, wait_until
from harness.reserving import HOUR_MS, reservations, waiting_sizes

from . import race, rigs, targets

RUNS = 7

# Starts processes one after another. Each makes the calls, and lives until the input ends.
CROWD = """
import json, os, socket, sys

def call(connection, method, parameters):
    request = {"method": f"io.gpumem.{method}", "parameters": parameters}
    connection.sendall(json.dumps(request).encode() + b"\\0")
    data = b""
    while not data.endswith(b"\\0"):
        data += connection.recv(1 << 20) or sys.exit("the daemon hung up")
    reply = json.loads(data[:-1])
    assert "error" not in reply and reply["parameters"].get("granted", True), reply

for _ in range(int(sys.argv[1])):
    reader, writer = os.pipe()
    if os.fork() == 0:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(os.environ["GPUMEM_SOCKET"])
            for method, parameters in json.loads(sys.argv[2]):
                call(connection, method, parameters)
        os.write(writer, b".")
        os.read(0, 1)
        os._exit(0)
    os.close(writer)
    os.read(reader, 1) or sys.exit(1)
    os.close(reader)
print("ready", flush=True)
for _ in range(int(sys.argv[1])):
    os.wait()
"""
ATTACH = ["Attach", {"api": "opencl", "in_steps": True}]


def processor_time(rig):
    """In seconds, of all the daemon's threads, once it has nothing left to do."""
    wait_until(rig.is_asleep, "the daemon to rest")
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(rig.process.pid, ctypes.byref(clock)) == 0
    return time.clock_gettime(clock.value)


def come_and_go(rig, count, calls):
    crowd = rig.spawn([sys.executable, "-IS", "-c", CROWD, count, json.dumps(calls)])
    assert crowd.stdout.readline(), os.read(crowd.stderr.fileno(), 4096).decode()
    assert len(reservations(rig)) == count
    crowd.stdin.close()
    crowd.wait()
    wait_until(lambda: rig.is_asleep() and not reservations(rig), "the jobs to end")


def attach(rig, count):
    come_and_go(rig, count, [ATTACH])


def allocate(rig, count):
    """As a program does, each first asks how much there is."""
    ask, take = (["Extend", {"device": rig.devices()[0]["id"], "size": size}]
                 for size in (0, 16 * MIB))
    come_and_go(rig, count, [ATTACH, ask, take])


def reserve(rig, count):
    come_and_go(rig, count, [["Reserve", {"size": 16 * MIB}], ATTACH])


def queue_and_drain(rig, count):
    """Each waits for most of the card, so they are served one by one."""
    terms = {"size": 50 * GIB, "ttl_ms": HOUR_MS}
    admin = rig.connect()
    held = admin.call("Reserve", name="first", **terms)
    with selectors.DefaultSelector() as waiters:
        for number in range(count):
            waiter = rig.connect()
            waiter.send("Reserve", {"name": f"waiter-{number}", "wait_ms": HOUR_MS, **terms})
            waiters.register(waiter.socket, selectors.EVENT_READ, waiter)
            # So that the daemon cannot deal with many arrivals in one pass.
            wait_until(rig.is_asleep, "the daemon to rest")
        wait_until(lambda: len(waiting_sizes(rig)) == count, "all to wait")
        for _ in range(count):
            admin.call("Release", id=held["reservation"]["id"])
            [(served, _)] = waiters.select(60)
            held = served.data.result()
            waiters.unregister(served.fileobj)
            served.data.close()


def load_rules(rig, count):
    """Half are for the cards of other machines, and half for other users."""
    rig.configure("".join(
        f"[device card-{number}]\nmatch_id = GPU-{number:08x}-0000-0000-0000-000000000000\n"
        f"heap_size = 10G\n[device user-{number}]\nmatch_user = {100_000 + number}\n"
        "heap_size = 5G\n"
        for number in range(count // 2)
    ))
    for method in ("Reload", "Rescan", "GetLimits"):
        rig.call(method)


# A user may have 1,024 jobs and as many waiters.
LOADS = {
    "jobs with no reservation attach, 64 simulated cards":
        (targets.MORE_JOBS, lambda: rigs.on_plain_cards(64), attach, 100),
    "they allocate, 1 simulated H100":
        (targets.MORE_ALLOCATING_JOBS, rigs.on_simulated_card, allocate, 100),
    "jobs reserve and attach, 1 simulated H100":
        (targets.MORE_RESERVED_JOBS, rigs.on_simulated_card, reserve, 100),
    "waiters queue and drain, 1 simulated H100":
        (targets.MORE_WAITERS, rigs.on_simulated_card, queue_and_drain, 100),
    "rules are loaded and applied, 1 simulated card":
        (targets.MORE_RULES, lambda: rigs.on_plain_cards(1), load_rules, 2000),
}


def cost(make_rig, load, count):
    with make_rig() as rig:
        before = processor_time(rig)
        load(rig, count)
        return processor_time(rig) - before


def measure(options):
    runs = max(1, round(RUNS * race.effort))
    print(f"gpumemd's processor time; the median of {runs}, each on a new daemon")
    for title, (target, make_rig, load, count) in LOADS.items():
        # In turns, so that a disturbance falls on both.
        pairs = [[cost(make_rig, load, size) for size in (count, 10 * count)] for _ in range(runs)]
        few, many = map(statistics.median, zip(*pairs))
        target.judge(many, few)
        print(f"  {title:54}{count:>6,}: {few * 1000:7.1f} ms  {10 * count:>6,}: "
              f"{many * 1000:8.1f} ms  {target.measured:5.1f}x, of at most {target.most}")
