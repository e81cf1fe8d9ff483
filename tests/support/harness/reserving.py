"""What the tests of reservations share: cards that only the ledger counts, and short calls."""

from . import simulated
from .cards import Card
from .processes import wait_until
from .sizes import GIB

HOUR_MS = 3600 * 1000
NO_KNOWN_VENDOR = 0x1234
FIRST, SECOND = "0000:01:00.0", "0000:02:00.0"


def plain_cards(*gibs):
    """A driver with a card of each size, at FIRST, SECOND and so on."""
    return simulated.unknown(*(
        Card("Plain", size * GIB, NO_KNOWN_VENDOR, f"0000:{bus:02x}:00.0")
        for bus, size in enumerate(gibs, 1)
    ))


def reserve(caller, size, **parameters):
    return caller.call("Reserve", size=size, **parameters)["reservation"]


def reservations(caller):
    return caller.call("ListReservations")["reservations"]


def capacity(caller, device=FIRST):
    [figures] = caller.call("GetCapacity", device=device)["capacity"]
    return figures


def available(caller, device=FIRST):
    return capacity(caller, device)["available"]


def grants(reservation):
    return {grant["device"]: grant["size"] for grant in reservation["grants"]}


def end_process(client):
    """Kills the process that the daemon takes for this client's."""
    client.process.kill()
    client.process.wait()


def waiting_sizes(daemon):
    return [waiter["size"] for waiter in daemon.call("GetStatistics")["waiters"]]


def enqueue(daemon, size, **parameters):
    before = waiting_sizes(daemon)
    client = daemon.connect()
    client.send("Reserve", {"size": size, "wait_ms": HOUR_MS, **parameters})
    wait_until(lambda: waiting_sizes(daemon) == [*before, size], "the request to queue")
    return client
