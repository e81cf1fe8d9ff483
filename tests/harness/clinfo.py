"""What the real loader shows to a program, as clinfo tells it."""

import collections
import re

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
