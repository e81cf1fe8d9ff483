"""What the daemon and its helpers keep in memory, and how often they wake when nobody calls."""

import contextlib
import time
from pathlib import Path

from harness import GIB, KIB, MIB

from . import race, rigs, targets

IDLE_SECONDS = 5


def status_of(folder):
    lines = (folder / "status").read_text().splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


def family_of(rig):
    """The folders under /proc of the daemon, and then of its helpers."""
    pid = rig.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [Path(f"/proc/{each}") for each in (pid, *children)]


def print_resident(rig, when):
    """Returns the daemon's own size, in MiB."""
    sizes = []
    print(f"\nResident; {when}")
    # A helper that has just ended has no size.
    for status in (each for each in map(status_of, family_of(rig)) if "VmRSS" in each):
        whole, own = (int(status[key][0]) * KIB / MIB for key in ("VmRSS", "RssAnon"))
        print(f"  {status['Name'][0]:44}{whole:6.1f} MiB, of which {own:.1f} is not shared")
        sizes.append(whole)
    return sizes[0]


def count_switches(rig):
    threads = [thread for folder in family_of(rig) for thread in (folder / "task").iterdir()]
    return sum(int(status_of(thread)["voluntary_ctxt_switches"][0]) for thread in threads)


def wake_ups(rig):
    """No watchdog is asked for here, so there should be none at all."""
    time.sleep(0.2)
    before = count_switches(rig)
    time.sleep(IDLE_SECONDS * race.effort)
    count = count_switches(rig) - before
    print(f"\nWake-ups in {IDLE_SECONDS * race.effort:g} s, with 10 reservations: {count}")
    return count


def use_once(rig):
    for command in ("status", "limits", "explain", "reload"):
        rig.ctl(command)
    rig.run([*rig.job(GIB), "true"])


def measure(options):
    with rigs.on_simulated_card() as rig:
        rig.fill_ledger(10)
        use_once(rig)
        targets.RESIDENT.judge(print_resident(rig, f"{rig.name}, 10 reservations"))
        targets.WAKE_UPS.judge(wake_ups(rig))
        with contextlib.ExitStack() as stack:
            for _ in range(1000):
                stack.enter_context(contextlib.closing(rig.connect())).call("GetLimits")
            print_resident(rig, "the same with 1,000 clients")
    with rigs.on_simulated_card() as rig:
        rig.fill_ledger(10_000)
        print_resident(rig, f"{rig.name}, 10,000 reservations")
        rig.call("ListReservations")
        time.sleep(0.2)
        targets.RESIDENT_FULL.judge(print_resident(rig, "the same, after listing them"))
    with rigs.on_many_simulated_cards() as rig:
        use_once(rig)
        print_resident(rig, rig.name)
