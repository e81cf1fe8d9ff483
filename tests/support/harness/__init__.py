"""Runs the staged programs on a machine of the test's own making.

    def test_half_the_heap(gpumemd):
        daemon = gpumemd("[defaults]\\nheap_size = 50%\\n", drivers=[pocl(gib=4)])
        assert daemon.call("GetLimits")["limits"][0]["heap_size"] == 2 * GIB
        assert "2 GiB" in daemon.ctl("limits").stdout
        daemon.connect(user=other_user()).error("Reload")

drivers.py has the real drivers; simulated.py, cards.py and libraries.py the simulated ones.

`make check` stages the build and runs everything; PYTEST_ARGS selects. After that, pytest can be
run by hand, with GPUMEM_BUILD_DIR set if the build is not in build/.
"""

from .cards import Card, amd_card, h100, intel_card, nvidia_card
from .daemon import Daemon
from .drivers import Driver, clover, intel_cpu, newer_pocl, pocl, rusticl
from .host import Host
from .libraries import Nvml
from .loader import assert_limits_hold, clinfo, try_buffers
from .machine import Machine
from .paths import BUILD_DIR, SOURCE_DIR, build_variable, built, helper, staged
from .processes import User, base_environment, need_program, other_user, resident_memory, run
from .processes import wait_until
from .sanitizers import SANITIZED
from .sizes import GIB, KIB, MIB
from .varlink import Client, VarlinkError

__all__ = [
    "BUILD_DIR", "GIB", "KIB", "MIB", "SANITIZED", "SOURCE_DIR",
    "Card", "Client", "Daemon", "Driver", "Host", "Machine", "Nvml", "User", "VarlinkError",
    "amd_card", "assert_limits_hold", "base_environment", "build_variable", "built", "clinfo",
    "clover", "h100", "helper", "intel_card", "intel_cpu", "need_program", "newer_pocl",
    "nvidia_card", "other_user", "pocl", "resident_memory", "run", "rusticl", "staged",
    "try_buffers", "wait_until",
]
