"""Installs the libraries in tests/support/sim, each copy beside a description of its own.

A fault happens at a point. The OpenCL driver's points are load, platforms, devices, context,
build, kernel and unload, and a device's own `fault_point`. NVML's are init, memory and processes.
A fault is a dict of:

    crash=True, hang=True, exit=STATUS, error=CODE, delay_ms=N, noise=TEXT    what happens
    until=PATH     only while that file is missing; a hang ends when it appears
    if_set=NAME    only in a process that has that variable
"""

import json
import shutil
import uuid

from .host import replace_file, split_address
from .paths import built
from .sizes import MIB


class SimulatedLibrary:
    def __init__(self, source, file_name, faults):
        self._source = source
        self._file_name = file_name
        self.faults = faults or {}
        self.machine = self.library = self._events = None

    def install(self, machine):
        """Replaces one of the same name, as a driver update does."""
        self.machine = machine
        self.library = machine.libraries / self._file_name
        self._events = machine.directory / f"{self._file_name}.events"
        self._events.touch()
        self._events.chmod(0o666)
        self.save()
        if not self.library.exists():
            shutil.copy(built(self._source), self.library)

    def save(self):
        """Call it after changing an attribute."""
        description = {**self.describe(), "faults": self.faults, "events": self._events}
        path = self.library.with_name(f"{self._file_name}.json")
        replace_file(path, json.dumps(description, default=str))

    def set_faults(self, **faults):
        """Replaces them all."""
        self.faults = faults
        self.save()

    def reached(self, point):
        """The pid of each process that came to that point, once for each time."""
        events = [line.split() for line in self._events.read_text().splitlines()]
        return [int(pid) for pid, name in events if name == point]


class Nvml(SimulatedLibrary):
    """libnvidia-ml.so.1. What is free, and who uses the rest, comes from the cards."""

    def __init__(self, *cards, version="580.178.04", hides_process_use=False, faults=None):
        super().__init__("tests/support/sim/nvml.so", "libnvidia-ml.so.1", faults)
        self.cards = list(cards)
        self.version = version
        self.hides_process_use = hides_process_use

    def describe(self):
        devices = [self._describe_card(index, card) for index, card in enumerate(self.cards)]
        devices += [
            {**self._describe_device(part), "mig_place": f"{index}/{slot}",
             "gpu_instance": card.partitions.index(part.memory_owner) + 1,
             "compute_instance": slot - card.partitions.index(part.memory_owner)}
            for index, card in enumerate(self.cards)
            for slot, part in enumerate(card.partitions)
        ]
        return {
            "version": self.version, "hides_process_use": self.hides_process_use,
            "cards": len(self.cards), "devices": devices,
        }

    def _describe_device(self, card):
        card.install(self.machine)
        return {
            "name": card.name, "uuid": card.nvidia_uuid, "total": card.size,
            "card": card.describe(),
        }

    def _describe_card(self, index, card):
        domain, bus, slot, _ = split_address(card.pci)
        return {
            **self._describe_device(card),
            "pci": card.pci, "domain": domain, "bus": bus, "slot": slot, "minor": index,
            "display": int(card.display), "mig_mode": 1 if card.partitions else None,
        }


class Cuda(SimulatedLibrary):
    """libcuda.so.1, from tests/support/cuda. Without `defers_mapping` it tells no array's size."""

    def __init__(self, *cards, context_size=518 * MIB, defers_mapping=True):
        super().__init__("tests/support/cuda/libcuda.so", "libcuda.so.1", None)
        self.cards = cards
        self.traits = {"context_size": context_size, "defers_mapping": defers_mapping}

    def describe(self):
        for card in self.cards:
            card.install(self.machine)
        return {**self.traits, "devices": [
            {"uuid": card.uuid, "bytes": list(uuid.UUID(card.uuid).bytes), "card": card.describe()}
            for card in self.cards
        ]}
