#!/usr/bin/env python3
"""Checks the OpenCL layer on an idle NVIDIA card of at least 24 GiB.

It starts a daemon of its own, with the gpumemd and gpumemctl on PATH. It needs nvidia-smi.
Every check runs under each loader that the dynamic linker knows.
"""

import argparse
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from check_cuda import output, passes, private_daemon

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS / "support"))
import opencl_puppet  # noqa: E402
from opencl_puppet import ALLOCATION_FAILURE, INVALID_BUFFER_SIZE, SUCCESS  # noqa: E402

MIB, GIB = 1 << 20, 1 << 30
LIMIT = 10 * GIB
DRIVER = "libnvidia-opencl.so.1"


def held(size=LIMIT):
    return ["gpumemctl", "run", f"--memory={size}B", "--wait=10s", "--"]


@contextlib.contextmanager
def job(loader, size=LIMIT):
    command = [*held(size), *opencl_puppet.command(loader)]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        puppet = opencl_puppet.Puppet(process)
        assert puppet.open() == SUCCESS
        assert puppet.figures()[0] == size, "the layer is not in force"
        yield puppet


def used_by(puppet):
    query = ["--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
    rows = (map(int, line.split(",")) for line in output(["nvidia-smi", *query]).splitlines())
    return dict(rows)[puppet.pid()] * MIB


def grab(puppet, sizes, method="buffer"):
    """Creates all that it can, and only then makes the driver commit it."""
    got = sum(size * puppet.take_all(size, method)[0] for size in sizes)
    assert puppet.touch() == SUCCESS, "a buffer that was granted does not work"
    return got


def greedy_beside_a_full_neighbour(loader):
    available = json.loads(output(["gpumemctl", "free", "--json"]))["capacity"][0]["available"]
    rest = (available - LIMIT) // (2 * MIB) * (2 * MIB) - 8 * MIB
    sizes = [GIB, 32 * MIB, 2 * MIB]
    with job(loader) as greedy:
        got = grab(greedy, sizes)
        with job(loader, rest) as neighbour:
            its_share = grab(neighbour, sizes)
            used, its_use = used_by(greedy), used_by(neighbour)
    assert 9 * GIB < got and used <= LIMIT and rest - GIB < its_share and its_use <= rest
    return (f"got {got // MIB} MiB, used {used // MIB} of {LIMIT // MIB}; "
            f"the neighbour got {its_share // MIB}, used {its_use // MIB} of {rest // MIB}")


def awkward_sizes_stay_within_the_limit(loader):
    uses = []
    for method, size in [("buffer", 700 << 10), ("buffer", MIB + 4), ("buffer", 2 * MIB + 4),
                         ("buffer_nv", 33 * MIB), ("svm", 3 * MIB)]:
        with job(loader, 2 * GIB) as puppet:
            grab(puppet, [size], method)
            uses.append(used_by(puppet) // MIB)
    assert all(1800 < used <= 2048 for used in uses), uses
    return f"used {uses} MiB of 2048"


def the_largest_buffer_works_again_and_again(loader):
    with job(loader) as puppet:
        _, largest = puppet.figures()
        assert puppet.buffer(largest + 1) == INVALID_BUFFER_SIZE
        assert puppet.buffer(largest) == SUCCESS
        assert puppet.holds_data([*range(0, largest, 256 * MIB), largest - 8])
        assert puppet.buffer(2 * MIB) == ALLOCATION_FAILURE
        assert puppet.renew(largest, 30) == SUCCESS
        used = used_by(puppet)
        assert used <= LIMIT
        puppet.release()
        grab(puppet, [GIB, 2 * MIB])
        assert puppet.renew(2 * MIB, 3000) == SUCCESS
    return f"{largest // MIB} MiB, using {used // MIB}"


def known_loaders():
    paths = re.findall(r"libOpenCL\.so\.1 .*=> (.*)", output(["/sbin/ldconfig", "-p"]))
    return sorted({os.path.realpath(path) for path in paths})


def check_loader(loader):
    print(f"{loader}, which {'has' if b'OPENCL_LAYERS' in Path(loader).read_bytes() else 'lacks'} "
          "layers", flush=True)
    checks = [greedy_beside_a_full_neighbour, awkward_sizes_stay_within_the_limit,
              the_largest_buffer_works_again_and_again]
    return [passes(check.__name__, lambda: check(loader)) for check in checks]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loader", action="append", help="a libOpenCL.so.1; may be repeated")
    options = parser.parse_args()
    loaders = options.loader or known_loaders()
    if not loaders:
        parser.error("there is no OpenCL loader")
    print(output(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]))
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "nvidia.icd").write_text(f"{DRIVER}\n")
        # Each loader reads at least one of these.
        os.environ.update(OCL_ICD_VENDORS=f"{directory}/", OCL_ICD_FILENAMES=DRIVER)
        with private_daemon(directory):
            results = [result for loader in loaders for result in check_loader(loader)]
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
