"""Times gpumem beside its peers, on the CPUs that this process may use."""

import argparse
import os
import platform
import resource
import sys

import pytest

from . import card, commands, enforcement, footprint, growth, ledger, load, queries, race, rigs
from . import targets


def on(make_rig, measure):
    def group(options):
        with make_rig() as rig:
            measure(rig, options)

    return group


GROUPS = {
    "queries": queries.measure,
    "load": load.measure,
    "ledger": ledger.measure,
    "growth": growth.measure,
    "commands": commands.measure,
    "footprint": footprint.measure,
    "layer": on(rigs.on_pocl, enforcement.measure_layer),
    "card": on(rigs.on_simulated_card, card.measure),
    "shim": on(rigs.on_simulated_card, enforcement.measure_shim),
    "gpu-card": on(rigs.on_gpu, card.measure),
    "gpu-polling": on(rigs.on_gpu, card.measure_slow_polling),
    "gpu-layer": on(rigs.on_gpu, enforcement.measure_layer),
    "gpu-shim": on(rigs.on_gpu, enforcement.measure_shim),
}


def group_name(text):
    if text not in GROUPS:
        raise argparse.ArgumentTypeError(f"{text} is none of {', '.join(GROUPS)}")
    return text


def parse_arguments():
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("groups", nargs="*", type=group_name, metavar="GROUP",
                        help=f"of {', '.join(GROUPS)}; all by default")
    parser.add_argument("--hami", type=os.path.abspath, metavar="LIBRARY",
                        help="HAMi-core's libvgpu.so, for gpu-shim to compare with")
    parser.add_argument("--effort", type=float, default=1, metavar="FACTOR",
                        help="take that many times as many samples")
    options = parser.parse_args()
    if options.hami and not os.path.isfile(options.hami):
        parser.error(f"{options.hami} is no file")
    return options


def describe_machine():
    with open("/proc/cpuinfo") as lines:
        models = [line.partition(":")[2].strip() for line in lines if "model name" in line]
    print(f"{models[0] if models else platform.machine()}, CPUs {rigs.CPUS}, "
          f"Linux {platform.release()}, load average {os.getloadavg()[0]:.1f}")


def main():
    options = parse_arguments()
    race.effort = options.effort
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    sys.stdout.reconfigure(line_buffering=True)
    describe_machine()
    for name in options.groups or GROUPS:
        print(f"\n== {name} ==")
        try:
            GROUPS[name](options)
        except pytest.skip.Exception as reason:
            print(f"skipped: {reason}")
    targets.print_verdicts()


main()
