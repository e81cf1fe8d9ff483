"""Whole processes: gpumemctl, and the daemon's start."""

from harness import need_program

from . import rigs, targets
from .race import race

COMMANDS = (
    "free", "free --json", "status", "limits", "explain", "fit 1G", "env", "watch --count 1",
    "reservations", "run true", "run --memory 1G true", "reload", "rescan", "metrics",
    "condor-cron", "condor-inventory",
)


def without_gpu(rig):
    clinfo = rig.process_timer(need_program("clinfo"), "-l")
    figures = race(f"Whole process; {rig.name}", {
        "clinfo -l": clinfo, "gpumemctl free": rig.ctl_timer("free"),
        "true": rig.process_timer("true"),
    }, rounds=10)
    targets.FREE_WITHOUT_GPU.judge(figures["gpumemctl free"].median, figures["clinfo -l"].median)
    figures = race(f"Start to a complete table; {rig.name}",
                   {"clinfo -l": clinfo, "gpumemd": rig.start_timer()}, rounds=10)
    targets.START.judge(figures["gpumemd"].median, figures["clinfo -l"].median)


def every_command(rig):
    race(f"Each command of gpumemctl, whole process; {rig.name}", {
        "true": rig.process_timer("true"),
        **{command: rig.ctl_timer(*command.split()) for command in COMMANDS},
    }, lives=1, rounds=10)


def measure(options):
    for make_rig in (rigs.on_simulated_card, rigs.on_many_simulated_cards):
        with make_rig() as rig:
            every_command(rig)
    with rigs.on_simulated_card() as rig:
        race(f"Proving the limits; {rig.name}", {"gpumemctl verify": rig.ctl_timer("verify")},
             lives=1, rounds=2, compared=False)
    with rigs.on_pocl() as rig:
        without_gpu(rig)
