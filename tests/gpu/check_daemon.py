#!/usr/bin/env python3
"""Checks probing, proofs and live capacity on one idle NVIDIA card of at least 24 GiB.

It starts a daemon of its own, with the gpumemd and gpumemctl on PATH. It needs nvidia-smi.
"""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from check_cuda import GIB, MIB, held, output, passes, private_daemon

# A CUDA program that knows nothing of gpumem: it takes as many bytes as each input line says.
HOG = """
import ctypes, sys
cuda, context, block = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
assert cuda.cuInit(0) == cuda.cuCtxCreate_v2(ctypes.byref(context), 0, 0) == 0
for line in sys.stdin:
    print(cuda.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(int(line))), flush=True)
"""


def ask(*command):
    return json.loads(output(["gpumemctl", *command, "--json"]))


def smi(field):
    return output(["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits"]).strip()


def card():
    return smi("uuid")


def capacity():
    time.sleep(0.1)  # a figure may be that old
    return ask("free", "--device", card())["capacity"][0]


def limits():
    return ask("limits", "--device", card())["limits"][0]


@contextlib.contextmanager
def hog(*prefix):
    def take(size):
        print(size, file=process.stdin, flush=True)
        assert process.stdout.readline() == "0\n"

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*prefix, sys.executable, "-c", HOG], **pipes) as process:
        yield take


def the_example_fills_the_largest_buffer():
    example = Path(shutil.which("gpumemd")).parents[1] / "libexec/gpumem/gpumem-example"
    printed = output([example])
    size = int(re.search(r"Buffer: +(\d+)", printed)[1])
    assert "are right" in printed and size > limits()["max_alloc_size"] - MIB, printed
    return f"{size / limits()['heap_size']:.2%} of the heap"


def a_busy_card_is_not_verified():
    with hog() as take:
        take(MIB)
        declined = subprocess.run(["gpumemctl", "verify", "-d", card()], capture_output=True)
    assert b"computing" in declined.stdout + declined.stderr and not limits()["proved"]


def verify_lifts_the_largest_buffer():
    before = limits()
    output(["gpumemctl", "verify", "--device", card()])
    after = limits()
    assert before["max_alloc_size"] == before["heap_size"] // 4 == after["max_svm_alloc_size"]
    assert after["proved"] and after["max_alloc_size"] >= 0.9 * after["heap_size"], after
    return f"from {before['max_alloc_size']} to {after['max_alloc_size']} of {after['heap_size']}"


def the_whole_idle_card_can_be_reserved():
    output([*held(capacity()["heap_size"]), "true"])
    assert smi("memory.used") in ("0", "1"), "the daemon holds GPU memory"


def available_follows_an_unrelated_program():
    errors = []
    with hog() as take:
        for size in (MIB, GIB, 5 * GIB, 10 * GIB):
            take(size)
            figures = capacity()
            errors.append(abs(figures["available"] - int(smi("memory.free")) * MIB))
            assert figures["source"] == "nvml" and figures["age_ms"] <= 100, figures
    assert max(errors) < figures["heap_size"] / 100, errors
    return f"at most {max(errors) / MIB:.1f} MiB from nvidia-smi"


def a_reservations_own_use_counts_once():
    with hog(*held(10 * GIB)) as take:
        take(8 * GIB)
        figures, [reservation] = capacity(), ask("reservations")["reservations"]
    used = reservation["grants"][0]["used"]
    assert 8 * GIB < used < 10 * GIB, reservation
    assert figures["available"] == figures["heap_size"] - 10 * GIB, figures
    return f"{used // MIB} MiB used, other use {figures['other_use']}"


def found_without_opencl():
    [device] = (each for each in ask("status")["devices"] if each["type"] == "gpu")
    assert [driver["platform"] for driver in device["drivers"]] == ["CUDA"], device
    return a_reservations_own_use_counts_once()


def run_checks(vendors, checks):
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for number, library in enumerate(vendors):
            (directory / f"{number}.icd").write_text(f"{library}\n")
        # The second moves the drivers' folder without narrowing the daemon to their devices.
        os.environ.pop("OCL_ICD_VENDORS", None)
        os.environ["OCL_ICD_VENDORS" if vendors else "OPENCL_VENDOR_PATH"] = f"{directory}/"
        os.environ["OCL_ICD_FILENAMES"] = ":".join(vendors)
        with private_daemon(directory):
            print(output(["gpumemctl", "status"]))
            return [passes(check.__name__, check) for check in checks]


def main():
    print(smi("name,driver_version"))
    results = run_checks(["libnvidia-opencl.so.1"], [
        the_example_fills_the_largest_buffer, a_busy_card_is_not_verified,
        verify_lifts_the_largest_buffer, the_example_fills_the_largest_buffer,
        the_whole_idle_card_can_be_reserved, available_follows_an_unrelated_program,
        a_reservations_own_use_counts_once,
    ]) + run_checks([], [found_without_opencl])
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
