"""What a user would ask an NVIDIA card's own tools, asked of gpumem instead."""

import contextlib
import time

from . import footprint, targets
from .race import Timer, race, race_first_repeats

NVIDIA_SMI = ["nvidia-smi", "--query-gpu=memory.free", "--format=csv,noheader,nounits"]
# Longer than a measurement stays fresh, so that each poll asks the card.
POLL_SECONDS = 0.15
SETTLE_SECONDS = 0.5


def after(action):
    @contextlib.contextmanager
    def around():
        action()
        yield

    return around


def free(rig, when, target, around, rounds):
    """A simulated card has no nvidia-smi."""
    peer = {"nvidia-smi": rig.process_timer(*NVIDIA_SMI, around=around)} if rig.is_gpu else {}
    figures = race_first_repeats(f"Free memory, whole process, {when}; {rig.name}", {
        **peer, "gpumemctl free": rig.ctl_timer("free", around=around),
    }, rounds=rounds)
    if peer:
        target.judge(figures["gpumemctl free"].median, figures["nvidia-smi"].median)


def first_figures(rig):
    device = rig.devices()[0]["id"]
    figures = race_first_repeats(f"A new process's first figure; {rig.name}", {
        "NVML": Timer(rig, ["nvml"]),
        "OpenCL": Timer(rig, ["opencl", "query", 1, 0]),
        "gpumem_get_limits": Timer(rig, ["library", "limits", 1, device]),
        "gpumem_get_limits of the default device": Timer(rig, ["library", "limits", 1]),
        "gpumem_prepare": Timer(rig, ["library", "prepare", 1]),
    }, rounds=20)
    if rig.is_gpu:
        targets.FIRST_TO_NVML.judge(figures["gpumem_get_limits"].median, figures["NVML"].median)
        targets.FIRST_TO_OPENCL.judge(figures["gpumem_get_limits"].median, figures["OpenCL"].median)


def later_figures(rig):
    race(f"A later figure, in process; {rig.name}", {
        "NVML": Timer(rig, ["nvml"]),
        "gpumem_get_capacity": Timer(rig, ["library", "capacity", 1]),
        "gpumem_reserve and gpumem_release": Timer(rig, ["library", "reserve", 1]),
    })


def memory_held(rig):
    def free_mib():
        return int(rig.run(NVIDIA_SMI).stdout.split()[0])

    rig.ctl("free")
    footprint.print_resident(rig, rig.name)
    beside_sampler = free_mib()
    rig.stop()
    targets.GPU_MEMORY.judge(free_mib() - beside_sampler)


def restart_and_settle(rig):
    """The pause keeps the end of the probes out of what is timed."""
    rig.restart()
    time.sleep(SETTLE_SECONDS if rig.is_gpu else 0)


def measure(rig, options):
    cold = after(lambda: restart_and_settle(rig))
    free(rig, "the sampler must start", targets.FREE_COLD, cold, rounds=7)
    free(rig, "polled", targets.FREE_POLLED, after(lambda: time.sleep(POLL_SECONDS)), rounds=15)
    first_figures(rig)
    later_figures(rig)
    if rig.is_gpu:
        memory_held(rig)


def measure_slow_polling(rig, options):
    """One pause serves both, and ours goes first after it."""
    rig.ctl("free")
    figures = race_first_repeats(f"Free memory, whole process, after 30 s; {rig.name}", {
        "gpumemctl free": rig.ctl_timer("free", around=after(lambda: time.sleep(30))),
        "nvidia-smi": rig.process_timer(*NVIDIA_SMI),
    }, rounds=1)
    targets.FREE_POLLED_SLOWLY.judge(figures["gpumemctl free"].median, figures["nvidia-smi"].median)
