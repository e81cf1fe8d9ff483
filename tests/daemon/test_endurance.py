"""Kills under load, thousands of connections, and a long mix of requests.

`make soak` runs them at the full length that docs/security.md reports.
"""

import contextlib
import itertools
import json
import random
import threading
import time

from faults.crowd import (
    FULL, close_all, close_descriptors, connect_many, need_descriptors, open_descriptors, request,
    resident, tell_figure,
)
from harness import GIB, KIB, MIB, SANITIZED, Nvml, h100, simulated, wait_until
from harness.reserving import FIRST, capacity, plain_cards, reservations, reserve

HEAP = 4 * GIB


class Worker:
    """Has one request in flight at a time, and remembers what the daemon acknowledged."""

    def __init__(self, number, chance):
        self.number, self.chance = number, chance
        self.held = {}  # id: size
        self.pending = None
        self.acknowledged = 0
        self._serial = itertools.count()

    def choose(self):
        size = self.chance.randrange(1, 512 * MIB)
        if not self.held or self.chance.random() < 0.4:
            label = self.chance.choice(["name", "token"])
            return "Reserve", {"size": size, label: f"{self.number}-{next(self._serial)}"}
        id = self.chance.choice(list(self.held))
        if self.chance.random() < 0.5:
            return "Resize", {"id": id, "size": size}
        return "Release", {"id": id}

    def send(self, client):
        self.pending = self.pending or self.choose()
        client.send(*self.pending)

    def take(self, reply, repeated=False):
        (method, parameters), self.pending = self.pending, None
        error = reply.get("error", "").rpartition(".")[2]
        if method == "Release":
            assert not error or (repeated and error == "NoSuchReservation"), reply
            del self.held[parameters["id"]]
        elif error:
            assert error == "NotEnoughMemory", reply
            return
        else:
            self.held[reply["parameters"]["reservation"]["id"]] = parameters["size"]
        self.acknowledged += 1

    def check(self, found):
        """Takes its own out of `found`. The request that was cut off may have taken effect."""
        method, parameters = self.pending or (None, {})
        for id, size in self.held.items():
            possible = [size, parameters.get("size")] if parameters.get("id") == id else [size]
            assert found.pop(id, None) in possible, f"{id} was lost or changed"


def sizes_by_id(daemon):
    return {each["id"]: each["grants"][0]["size"] for each in reservations(daemon)}


def work_until_killed(daemon, workers, seconds):
    clients = connect_many(daemon, len(workers))
    killer = threading.Timer(seconds, daemon.process.kill)
    killer.start()
    alive = True
    while alive:
        for worker, client in zip(workers, clients):
            with contextlib.suppress(ConnectionError):
                worker.send(client)
        for worker, client in zip(workers, clients):
            if reply := client.receive_bytes():
                worker.take(json.loads(reply))
            alive = alive and reply
    killer.join()
    close_all(clients)
    daemon.kill()


def test_kills_under_load_lose_nothing_and_grant_nothing_twice(gpumemd, capsys):
    kills, chance = 1000 if FULL else 25, random.Random(1)
    daemon = gpumemd(drivers=[plain_cards(4)])
    workers = [Worker(number, chance) for number in range(8)]
    unacknowledged = 0
    for _ in range(kills):
        work_until_killed(daemon, workers, chance.uniform(0, 0.03))
        daemon.start()
        found = sizes_by_id(daemon)
        assert sum(found.values()) == capacity(daemon)["reserved"] <= HEAP
        for worker in workers:
            worker.check(found)
        unacknowledged += len(found)

        # Asking again must find what was granted but not acknowledged, and not grant it anew.
        with contextlib.closing(daemon.connect()) as client:
            for worker in workers:
                if worker.pending:
                    worker.send(client)
                    worker.take(client.receive(), repeated=True)
        assert sizes_by_id(daemon) == {id: size for w in workers for id, size in w.held.items()}
        assert not daemon.problems()

    acknowledged = sum(worker.acknowledged for worker in workers)
    assert acknowledged > kills
    tell_figure(capsys, f"{kills} kills: {acknowledged} acknowledged changes, none lost; "
                        f"{unacknowledged} grants cut off before their reply, none made twice")


def test_4000_connections_are_held_and_served(gpumemd, capsys):
    need_descriptors(4500)
    daemon = gpumemd(drivers=[plain_cards(4)])
    memory, descriptors = resident(daemon), open_descriptors(daemon)
    clients = connect_many(daemon, 4000)
    for _ in range(2):
        for client in clients:
            client.send("GetLimits")
        assert all(client.result()["limits"][0]["heap_size"] == HEAP for client in clients)
    grown = resident(daemon) - memory
    assert SANITIZED or grown < 4000 * 2 * KIB
    close_all(clients)
    wait_until(lambda: open_descriptors(daemon) <= descriptors)
    tell_figure(capsys, f"4000 connections: {grown // 4000} bytes each")


QUERIES = [
    request("GetLimits"), request("GetLimits", {"device": FIRST, "pointer_bits": 32}),
    request("ListDevices"), request("Explain"), request("Fit", {"size": 100 * GIB}),
    request("GetCapacity"), request("ListReservations"), request("GetStatistics"),
    request("GetUse"), request("GetLimits", {"device": "none"}), request("Nothing"),
    request("Reserve", {"size": 2**50}), request("Reserve", {"size": "large"}), b"nonsense\0",
    request("Reserve", {"size": 1, "ttl_ms": 1}),
]


def mixed_round(daemon, chance):
    """Uses each kind of thing that the daemon keeps, and lets it go. Returns how many requests."""
    client, watcher, waiter, stutterer = clients = connect_many(daemon, 4)
    id = reserve(client, HEAP - MIB, devices=[FIRST], name=f"round {chance.random()}")["id"]
    watcher.send("GetCapacity", more=True)
    waiter.send("Reserve", {"size": GIB, "devices": [FIRST], "wait_ms": 60000})
    stutterer.send_bytes(b'{"method":')
    queries = chance.choices(QUERIES, k=92)
    client.send_bytes(b"".join(queries))
    assert all(client.receive_bytes() for _ in queries)

    client.call("Resize", id=id, size=GIB)
    client.call("Release", id=waiter.result()["reservation"]["id"])
    client.call("Attach", api="opencl", id=id)
    client.call("Release", id=id)
    client.call(chance.choices(["GetLimits", "Reload", "Rescan"], [100, 5, 1])[0])
    close_descriptors(client)
    close_all(clients)
    return len(queries) + 8


def at_rest(daemon, client, descriptors=None):
    wait_until(lambda: not reservations(client))
    client.call("GetUse")
    if descriptors:
        wait_until(lambda: open_descriptors(daemon) <= descriptors, "descriptors to be closed")
    return resident(daemon), open_descriptors(daemon)


def test_mixed_requests_leave_memory_and_descriptors_flat(gpumemd, capsys):
    total, chance = 1000000 if FULL else 10000, random.Random(1)
    card = h100("0000:02:00.0")
    daemon = gpumemd(drivers=[plain_cards(4), simulated.nvidia(card), Nvml(card)])
    observer, began = daemon.connect(), time.monotonic()
    _, descriptors = at_rest(daemon, observer)
    sent, readings = 0, []
    for tenth in range(1, 11):
        while sent < total * tenth // 10:
            sent += mixed_round(daemon, chance)
        readings.append(at_rest(daemon, observer, descriptors))
    assert SANITIZED or readings[-1][0] - readings[1][0] < 256 * KIB
    tell_figure(capsys, f"{sent} requests in {time.monotonic() - began:.0f} s; KiB resident and "
                        f"descriptors at each tenth: {[(m // KIB, d) for m, d in readings]}")
