"""Starts jobs under `gpumemctl run`, for the tests of enforcement."""

import functools
import os
import shutil
from pathlib import Path

import pytest

import opencl_puppet
from harness import staged, wait_until
from harness.paths import scratch
from harness.reserving import reservations

SYSTEM_LOADER = "libOpenCL.so.1"


def layer():
    return staged("pkglibdir", "gpumem-layer.so")


def _loader(variable, default, what):
    path = Path(os.environ.get(variable, default))
    if not path.is_file():
        pytest.skip(f"this needs {what}; name its libOpenCL.so.1 in {variable}")
    return path


def cuda_loader():
    """It ignores layers. conda-forge has it as cuda-opencl."""
    return _loader("GPUMEM_CUDA_LOADER", "/usr/local/cuda/lib64/libOpenCL.so.1", "CUDA's loader")


def newer_loader():
    """One that reads .lay files. conda-forge has it as ocl-icd."""
    return _loader("GPUMEM_NEWER_LOADER", "", "ocl-icd 2.3.2 or later")


def khronos_loader():
    """From v2026.05.29 it starts layers another way, and ends them."""
    return _loader("GPUMEM_KHRONOS_LOADER", "", "Khronos's loader")


def run_words(memory=None, devices=()):
    options = [f"--device={device}" for device in devices]
    options += [f"--memory={memory}B"] if memory else []
    return [staged("bindir", "gpumemctl"), "run", *options, "--"]


def loader_environment(machine):
    """CUDA's loader joins the folder and the file's name with nothing between them."""
    return {"OCL_ICD_VENDORS": f"{machine.vendors}/"}


@functools.cache
def _readable_puppet():
    """Another user may be unable to read the source tree."""
    return shutil.copy(opencl_puppet.__file__, scratch())


def start_puppet(machine, prefix=(), loader=SYSTEM_LOADER, env=None, **options):
    process = machine.spawn(
        [*prefix, *opencl_puppet.command(loader, _readable_puppet())],
        env={**loader_environment(machine), **(env or {})}, foreign=True, **options,
    )
    return opencl_puppet.Puppet(process)


def open_job(daemon, memory=None, devices=(), **options):
    """A puppet under `run`, with a context on its first device."""
    puppet = start_puppet(daemon, run_words(memory, devices), **options)
    assert puppet.open() == opencl_puppet.SUCCESS
    return puppet


def open_member(daemon, reservation, **options):
    """The same, in a reservation that exists."""
    return open_job(daemon, env={"GPUMEM_RESERVATION": reservation}, **options)


def wait_for_use(daemon, size):
    """Until the daemon shows that much in use in its only reservation."""
    wait_until(lambda: reservations(daemon)[0]["grants"][0]["used"] == size, f"a use of {size}")


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
