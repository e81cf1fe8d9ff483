"""Reservations, in a ledger that is nearly empty and in one that is full."""

from harness import GIB, MIB

from . import rigs, targets
from .race import Timer, race
from .rigs import SERVER_CPU, request

PAIR = [request("Reserve", size=MIB, name="timed", ttl_ms=60_000), request("Release", name="timed")]


def library(work):
    return lambda rig: Timer(rig, ["library", work, 1], SERVER_CPU)


PAIRS = {
    "Reserve and Release, socket": lambda rig: rig.socket_timer(PAIR, SERVER_CPU, steps=2),
    "Reserve and release, library": library("reserve"),
}
OTHERS = {
    "Resize, library": library("resize"),
    "Resize until a watch tells of it, library": library("watch"),
    "Join, socket": lambda rig: rig.socket_timer([request("Join")], SERVER_CPU),
    "ListReservations, socket":
        lambda rig: rig.socket_timer([request("ListReservations")], SERVER_CPU),
    "ListReservations, library": library("reservations"),
    "gpumemctl reserve, resize and release, from sh": lambda rig: rig.process_timer(
        "sh", "-ec", "gpumemctl reserve --name n 1G; gpumemctl resize n 2G; gpumemctl release n"
    ),
    "gpumemctl metrics": lambda rig: rig.ctl_timer("metrics"),
    "gpumemctl reservations": lambda rig: rig.ctl_timer("reservations"),
    "gpumemctl status": lambda rig: rig.ctl_timer("status"),
    "gpumemctl run --memory 1G true": lambda rig: rig.process_timer(*rig.job(GIB), "true"),
    "A daemon's start to its table": lambda rig: rig.start_timer(),
}


def compare(title, make_timer, few, many, **options):
    figures = race(f"{title}; {few.name}; one core",
                   {"10 live": make_timer(few), "10,000 live": make_timer(many)}, **options)
    return figures["10,000 live"].median / figures["10 live"].median


def measure(options):
    with rigs.on_simulated_card() as few, rigs.on_simulated_card() as many:
        for rig, count in ((few, 10), (many, 10_000)):
            rig.pin()
            rig.fill_ledger(count)
        targets.FULL_LEDGER.judge(
            max(compare(*pair, few, many, rounds=10) for pair in PAIRS.items())
        )
        for other in OTHERS.items():
            compare(*other, few, many, lives=1)
