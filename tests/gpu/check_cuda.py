#!/usr/bin/env python3
"""Checks the CUDA shim on a machine with one idle NVIDIA card of at least 24 GiB.

It starts a daemon of its own, with the gpumemd and gpumemctl on PATH. It needs cc, nvcc and
nvidia-smi, and PyTorch, JAX and CuPy in this Python.
"""

import argparse
import collections
import concurrent.futures
import contextlib
import functools
import json
import os
import select
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "support/cuda"))
from checks import CHECKS, GIB, LIMIT, MIB  # noqa: E402

PARTS = ("driver", "frameworks", "sharing")
ALLOCATORS = {
    "default": "",
    "expandable segments": "expandable_segments:True",
    "cudaMallocAsync": "backend:cudaMallocAsync",
}


def held(size=LIMIT):
    return ["gpumemctl", "run", "--memory", f"{size}B", "--wait", "--"]


def output(command):
    result = subprocess.run(command, text=True, capture_output=True, timeout=120)
    assert result.returncode == 0, f"{command}: {result.returncode}\n{result.stderr[-2000:]}"
    return result.stdout


class Watcher(threading.Thread):
    """Keeps the most that nvidia-smi has shown for each process."""

    def __init__(self):
        super().__init__()
        self.peaks = collections.Counter()
        self.done = threading.Event()

    def look(self):
        query = ["--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
        for line in output(["nvidia-smi", *query]).splitlines():
            pid, used = map(int, line.split(","))
            self.peaks[pid] = max(self.peaks[pid], used * MIB)

    def run(self):
        while not self.done.wait(0.02):
            self.look()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.done.set()
        self.join()


class Job(contextlib.AbstractContextManager):
    """A program that prints a report, and holds its memory until its input ends."""

    def __init__(self, command, **variables):
        self.errors = tempfile.TemporaryFile("w+")
        self.process = subprocess.Popen(
            command, env={**os.environ, **variables}, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.errors,
        )

    def reports_within(self, seconds):
        return bool(select.select([self.process.stdout], [], [], seconds)[0])

    def report(self):
        line = self.process.stdout.readline() if self.reports_within(120) else ""
        self.errors.seek(0)
        assert line, self.errors.read()[-2000:]
        return json.loads(line)

    def __exit__(self, *exception):
        self.process.stdin.close()
        try:
            self.process.wait(10)
        finally:
            self.process.terminate()


def judge(job, watcher, limit=LIMIT):
    report = job.report()
    watcher.look()
    peak = watcher.peaks[report["pid"]]
    summary = f"got {report['got'] // MIB} MiB, peak {peak // MIB} MiB, {report['error']}"
    assert limit - 1.5 * GIB <= report["got"] <= peak <= limit, summary
    return summary


def fills(watcher, command, **variables):
    with Job(held() + command, **variables) as job:
        return judge(job, watcher)


def framework(name):
    return [sys.executable, HERE / "cuda_jobs.py", name]


def trains_alike(allocator):
    variables = {"CUBLAS_WORKSPACE_CONFIG": ":4096:8", "PYTORCH_CUDA_ALLOC_CONF": allocator}
    command = framework("torch_trains")
    with Job(command, **variables) as bare, Job(held() + command, **variables) as ours:
        expected, losses = bare.report()["losses"], ours.report()["losses"]
    assert losses == expected and losses[-1] < losses[0] / 2, (expected, losses)
    return f"{len(losses)} equal losses, from {losses[0]:.6f} to {losses[-1]:.6f}"


def framework_checks(watcher, filler):
    for name, setting in ALLOCATORS.items():
        yield f"PyTorch, {name}", functools.partial(
            fills, watcher, framework("torch_fills"), PYTORCH_CUDA_ALLOC_CONF=setting
        )
        yield f"training, {name}", functools.partial(trains_alike, setting)
    yield "JAX", lambda: fills(watcher, framework("jax_fills"), XLA_PYTHON_CLIENT_MEM_FRACTION=".9")
    yield "CuPy", lambda: fills(watcher, framework("cupy_fills"))
    yield "nvcc, static", lambda: fills(watcher, [filler])


def heap_size():
    devices = json.loads(output(["gpumemctl", "free", "--json"]))["capacity"]
    [card] = [device for device in devices if device["source"] == "nvml"]
    return card["heap_size"]


def eight_share_and_one_waits(watcher, filler):
    size = heap_size() * 2 // 17 // MIB * MIB
    with contextlib.ExitStack() as stack:
        jobs = [stack.enter_context(Job(held(size) + [filler])) for _ in range(8)]
        summaries = {judge(job, watcher, size) for job in jobs}
        ninth = stack.enter_context(Job(held(size) + [filler]))
        assert not ninth.reports_within(2), "the ninth did not wait"
        jobs[0].process.stdin.close()
        return f"{size // MIB} MiB each: {summaries | {judge(ninth, watcher, size)}}"


def passes(name, function):
    try:
        print(f"ok    {name} {function() or ''}\n", end="", flush=True)
        return True
    except Exception:
        print(f"FAIL  {name}\n{traceback.format_exc(-1)}", end="", flush=True)
        return False


def run_parts(parts, directory):
    filler = directory / "fill"
    output(["nvcc", "-cudart=static", "-arch=native", "-o", filler, HERE / "cuda_fill.cu"])
    at_once = max(1, heap_size() // (LIMIT + GIB))
    with Watcher() as watcher, concurrent.futures.ThreadPoolExecutor(at_once) as threads:
        checks = list(framework_checks(watcher, filler)) if "frameworks" in parts else []
        checks += [
            (name, functools.partial(
                output, [*held(), sys.executable, HERE.parent / "support/cuda/checks.py", name]
            ))
            for name in CHECKS if "driver" in parts
        ]
        results = list(threads.map(lambda check: passes(*check), checks))
        if "sharing" in parts:
            results.append(passes("sharing", lambda: eight_share_and_one_waits(watcher, filler)))
    return results


@contextlib.contextmanager
def private_daemon(directory):
    socket, config = directory / "gpumem.sock", directory / "gpumem.conf"
    os.environ["GPUMEM_SOCKET"] = str(socket)
    config.touch()
    command = ["gpumemd", "--config", config, "--runtime-dir", directory, "--state-dir", directory]
    with subprocess.Popen(command) as daemon:
        try:
            while not socket.exists() and daemon.poll() is None:
                time.sleep(0.01)
            output(["gpumemctl", "rescan"])
            yield
        finally:
            daemon.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="may be repeated")
    options = parser.parse_args()
    print(output(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]))
    with tempfile.TemporaryDirectory() as directory, private_daemon(Path(directory)):
        results = run_parts(options.only or PARTS, Path(directory))
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
