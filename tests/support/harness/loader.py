"""What a program gets from the real loader, to hold the daemon's answers against."""

import collections
import re

from .paths import built
from .processes import need_program

Shown = collections.namedtuple("Shown", "name global_mem_size max_alloc_size address_bits")


def clinfo(machine, env=None):
    """Each device that a program on the machine sees, with those changes to its environment."""
    def ask(query):
        command = [need_program("clinfo"), "--raw", "--prop", query]
        output = machine.run(command, env=env, foreign=True).stdout
        return re.findall(rf"\s{query}\s+(.*)", output)

    names = ask("CL_DEVICE_NAME")
    numbers = [
        map(int, ask(f"CL_DEVICE_{figure}"))
        for figure in ("GLOBAL_MEM_SIZE", "MAX_MEM_ALLOC_SIZE", "ADDRESS_BITS")
    ]
    return [Shown(*device) for device in zip(names, *numbers)]


def try_buffers(machine, *sizes, env=None, device=0, host_pointer=False):
    """Holds and uses buffers of those sizes at once. Returns OpenCL's first error, or 0."""
    kind = "host-pointer" if host_pointer else "plain"
    command = [built("tests/support/sim/try-buffers"), device, kind, *sizes]
    return int(machine.run(command, env=env).stdout)


def assert_limits_hold(daemon, device=None, index=0):
    """Under the environment handed out, the loader's device `index` gives what was promised."""
    limits, env = daemon.limits(device), daemon.handed_out()
    shown = clinfo(daemon, env)[index]
    assert 0 < limits["max_alloc_size"] <= limits["heap_size"] <= shown.global_mem_size
    assert limits["address_bits"] == shown.address_bits
    assert try_buffers(daemon, limits["max_alloc_size"], env=env, device=index) == 0
    return limits
