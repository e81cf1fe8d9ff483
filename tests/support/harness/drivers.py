"""The real OpenCL drivers that need no GPU. Asking for one that is missing skips the test."""

import functools
import os
from pathlib import Path

import pytest

from .processes import need_program, run

SYSTEM_VENDORS = Path("/etc/OpenCL/vendors")


class Driver:
    """What NAME.icd holds, and the variables that every process on the machine needs for it."""

    def __init__(self, name, library, env=None):
        self.name = name
        self.library = library
        self.env = env or {}

    def install(self, machine):
        (machine.vendors / f"{self.name}.icd").write_text(f"{self.library}\n")
        machine.variables.update(self.env)


def _installed(name, env):
    icd = SYSTEM_VENDORS / f"{name}.icd"
    if not icd.exists():
        pytest.skip(f"{icd} is not installed")
    return Driver(name, icd.read_text().strip(), env)


def pocl(gib=1, devices=1):
    """PoCL with that many identical CPU devices, each of that size."""
    names = " ".join(["pthread"] * devices)
    return _installed("pocl", {"POCL_MEMORY_LIMIT": gib, "POCL_DEVICES": names})


def _named(name, variable, what):
    if variable not in os.environ:
        pytest.skip(f"this needs {what}; name its library in {variable}")
    return Driver(name, os.environ[variable])


def newer_pocl():
    """conda-forge has it as pocl-cpu."""
    return _named("pocl", "GPUMEM_NEWER_POCL", "PoCL 7 or later")


def intel_cpu():
    """conda-forge has it as intel-opencl-rt."""
    return _named("intel", "GPUMEM_INTEL_CPU", "Intel's driver for CPUs")


def rusticl():
    return _installed("rusticl", {"RUSTICL_ENABLE": "llvmpipe"})


def clover():
    driver = _installed("mesa", {"LP_CL": "1"})
    if not _clover_runs_on_the_cpu():
        pytest.skip("this Mesa's Clover has no CPU device")
    return driver


@functools.cache
def _clover_runs_on_the_cpu():
    variables = {"OCL_ICD_VENDORS": str(SYSTEM_VENDORS / "mesa.icd"), "LP_CL": "1"}
    return "llvmpipe" in run([need_program("clinfo"), "--list"], env=variables).stdout
