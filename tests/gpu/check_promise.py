#!/usr/bin/env python3
"""Checks that a reservation can be filled, on one idle NVIDIA card of at least 64 GiB.

It starts a daemon of its own, with the gpumemd and gpumemctl on PATH. It needs nvidia-smi, an
OpenCL loader, and PyTorch in this Python.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from check_cuda import GIB, MIB, Job, output, passes, private_daemon
from check_opencl import DRIVER, SUCCESS, grab, known_loaders, opencl_puppet
from cuda_jobs import fill

RESERVED = 40 * GIB
# A context takes about 520 MiB, and PyTorch's code and cuBLAS add to it. See docs/cuda.md.
CONTEXT, HEADROOM = GIB, 256 * MIB
NO_ROOM = 5
# PyTorch asks the driver for up to 20 MiB more than a block needs.
ROUNDING = 64 * MIB


class Worker:
    """The PyTorch program. Each method answers one line of its input."""

    def __init__(self):
        import torch

        self.torch = torch
        self.blocks = []

    def start(self):
        """Before memory runs out, cuBLAS gets its workspace, and `sum` pins room for scalars."""
        self.matrix = self.torch.ones(1024, 1024, device="cuda")
        self.product = self.matrix @ self.matrix
        self.sum = self.product.sum()
        self.multiply()

    def fill(self):
        def allocate(size):
            return self.torch.ones(size, dtype=self.torch.uint8, device="cuda")

        self.blocks += fill(allocate, self.torch.OutOfMemoryError)[0]

    def free_half(self):
        half = self.held() // 2
        while self.held() > half:
            del self.blocks[0]
        self.torch.cuda.synchronize()
        self.torch.cuda.empty_cache()

    def multiply(self):
        self.torch.matmul(self.matrix, self.matrix, out=self.product)
        assert self.product.sum().item() == 1024 ** 3

    def held(self):
        return sum(block.numel() for block in self.blocks)


def work():
    worker = Worker()
    for line in sys.stdin:
        getattr(worker, line.strip())()
        print(json.dumps({"pid": os.getpid(), "got": worker.held()}), flush=True)


def run(*options):
    return ["gpumemctl", "run", *options, "--"]


def torch_job(*options, **variables):
    return Job([*run(*options), sys.executable, __file__, "--work"], **variables)


def tell(jobs, *commands):
    """All of them at once. Returns their last reports."""
    for command in commands:
        for job in jobs:
            print(command, file=job.process.stdin, flush=True)
        reports = [job.report() for job in jobs]
    return reports


def uses():
    """By pid, as nvidia-smi counts."""
    query = ["--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
    rows = (map(int, line.split(",")) for line in output(["nvidia-smi", *query]).splitlines())
    return {pid: used * MIB for pid, used in rows}


def capacity():
    devices = json.loads(output(["gpumemctl", "free", "--json"]))["capacity"]
    [card] = [device for device in devices if device["source"] == "nvml"]
    return card


def wait_until_idle():
    deadline = time.monotonic() + 20
    while (card := capacity())["available"] != card["heap_size"]:
        assert time.monotonic() < deadline, f"the card is not idle: {card}"
        time.sleep(0.1)
    return card["heap_size"]


def is_granted(size):
    command = ["gpumemctl", "reserve", "--ttl=1ms", f"{size}B"]
    result = subprocess.run(command, text=True, capture_output=True)
    assert result.returncode in (0, NO_ROOM), result.stderr
    return result.returncode == 0


@contextlib.contextmanager
def reservation(size):
    made = output(["gpumemctl", "reserve", "--quiet", f"{size}B"]).strip()
    try:
        yield made
    finally:
        output(["gpumemctl", "release", made])


@contextlib.contextmanager
def three_greedy_jobs():
    """They have no reservation. Each has a context before any takes the rest."""
    with contextlib.ExitStack() as stack:
        jobs = [stack.enter_context(torch_job()) for _ in range(3)]
        tell(jobs, "start")
        yield jobs


def take_the_pool(jobs, pool):
    reports, used = tell(jobs, "fill", "multiply"), uses()
    total = sum(used[report["pid"]] for report in reports)
    summary = f"the three use {total // MIB} MiB of {pool // MIB}"
    assert pool - len(jobs) * (HEADROOM + ROUNDING) <= total <= pool, summary
    return summary


def fill_the_reservation(job, size):
    [report] = tell([job], "start", "fill", "multiply")
    got, used = report["got"], uses()[report["pid"]]
    summary = f"the reserved job got {got // MIB} MiB and uses {used // MIB} of {size // MIB}"
    assert size - HEADROOM - ROUNDING <= used <= size and got >= used - CONTEXT, summary
    return summary


def a_reserved_job_that_starts_last_fills_its_reservation():
    heap = wait_until_idle()
    with reservation(RESERVED) as made, three_greedy_jobs() as greedy:
        summaries = [take_the_pool(greedy, heap - RESERVED)]
        with torch_job(GPUMEM_RESERVATION=made) as job:
            summaries.append(fill_the_reservation(job, RESERVED))
            tell(greedy, "multiply")
    return "; ".join(summaries)


def what_greedy_jobs_free_can_be_reserved_and_filled():
    heap = wait_until_idle()
    # Half of their blocks is a little less than half of the card, since their contexts stay.
    size = (heap - 3 * (CONTEXT + HEADROOM + ROUNDING)) // 2 // GIB * GIB
    with three_greedy_jobs() as greedy:
        summaries = [take_the_pool(greedy, heap)]
        assert not is_granted(GIB), "a full card granted 1 GiB"
        tell(greedy, "free_half")
        with reservation(size) as made, torch_job(GPUMEM_RESERVATION=made) as job:
            summaries.append(take_the_pool(greedy, heap - size))
            summaries.append(fill_the_reservation(job, size))
    return "; ".join(summaries)


@contextlib.contextmanager
def opencl_job(*options):
    command = [*run(*options), *opencl_puppet.command(known_loaders()[0])]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        puppet = opencl_puppet.Puppet(process)
        assert puppet.open() == SUCCESS
        yield puppet


def untouched_opencl_buffers_count():
    rest = wait_until_idle() - RESERVED
    with opencl_job() as lazy:
        assert all(lazy.buffer(GIB) == SUCCESS for _ in range(RESERVED // GIB))
        shown = uses()[lazy.pid()]
        assert shown < 2 * GIB, "this driver takes memory at once, so the check shows nothing"
        assert not is_granted(rest), "the memory of untouched buffers was promised again"
        size = (rest - GIB) // GIB * GIB
        with opencl_job(f"--memory={size}B") as reserved:
            grab(lazy, [GIB, 32 * MIB])
            got = grab(reserved, [GIB, 32 * MIB, 2 * MIB])
    summary = (f"{RESERVED // MIB} MiB of buffers showed as {shown // MIB}; "
               f"the reserved job got {got // MIB} of {size // MIB}")
    assert got > size - GIB, summary
    return summary


CHECKS = {
    "last": a_reserved_job_that_starts_last_fills_its_reservation,
    "freed": what_greedy_jobs_free_can_be_reserved_and_filled,
    "untouched": untouched_opencl_buffers_count,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=CHECKS, help="may be repeated")
    parser.add_argument("--work", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        return work()
    print(output(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]))
    checks = [CHECKS[name] for name in options.only or CHECKS]
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "nvidia.icd").write_text(f"{DRIVER}\n")
        # Each loader reads at least one of these.
        os.environ.update(OCL_ICD_VENDORS=f"{directory}/", OCL_ICD_FILENAMES=DRIVER)
        with private_daemon(directory):
            results = [passes(check.__name__, check) for check in checks]
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
