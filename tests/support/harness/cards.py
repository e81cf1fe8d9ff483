"""Simulated cards: the hardware, which several simulated drivers may show at once."""

import dataclasses
import tempfile
import uuid
from pathlib import Path

from .host import AMD, INTEL, NVIDIA, replace_file
from .sizes import GIB, MIB


class Card:
    """`reserved` is memory that the firmware keeps. `gtt` is the host memory that it can map.

    A driver's install() plugs in the cards that it shows. A card with no `pci` is not in sysfs.
    """

    def __init__(self, name, size, vendor, pci, kernel_driver=None, *,
                 reserved=0, gtt=8 * GIB, display=False, kfd=True):
        self.name = name
        self.size = size
        self.vendor = vendor
        self.pci = pci
        self.kernel_driver = kernel_driver
        self.capacity = size - reserved
        self.gtt = gtt
        self.display = display
        self.kfd = kfd and kernel_driver == "amdgpu"
        self.uuid = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{name} {pci}"))
        self.parent = None
        self.partitions = []
        self.memory_owner = self
        self.host = self.folder = self.gpu_id = self.render_node = None

    def partition(self, name, size):
        """Adds a MIG instance or an AMD partition, which has its parent's address."""
        part = Card(name, size, self.vendor, self.pci, self.kernel_driver)
        part.uuid = str(uuid.uuid5(uuid.UUID(self.uuid), str(len(self.partitions))))
        part.parent = self
        self.partitions.append(part)
        return part

    def compute_instances(self, name, size, count):
        """Adds a MIG GPU instance of that size, and returns the devices that share its memory."""
        parts = [self.partition(name, size) for _ in range(count)]
        for part in parts:
            part.memory_owner = parts[0]
        return parts

    def seen(self, **traits):
        """This card with traits of its own, for a driver that shows several."""
        return View(self, traits)

    @property
    def nvidia_uuid(self):
        return f"{'MIG' if self.parent else 'GPU'}-{self.uuid}"

    def install(self, machine):
        if self.host is machine.host:
            return
        self.host = machine.host
        if self.memory_owner is not self:
            self.memory_owner.install(machine)
            self.folder = self.memory_owner.folder
            return
        self.folder = Path(tempfile.mkdtemp(prefix="card-", dir=machine.directory))
        self.folder.chmod(0o777)
        if self.parent:
            self.parent.install(machine)
        elif self.pci:
            self._add_to_sysfs()
        if self.kfd and not self.partitions:
            self.gpu_id = self.host.add_kfd_node(self.pci)

    def _add_to_sysfs(self):
        self.host.add_pci_device(self.pci, self.vendor, self.kernel_driver)
        if self.kernel_driver not in (None, "fglrx"):
            self.render_node = self.host.add_drm_device(self.pci, self.display)
        if self.kernel_driver == "amdgpu":
            self.host.set_amdgpu_memory(
                self.pci, vram_total=self.size, vram_used=0, gtt_total=self.gtt, gtt_used=0
            )

    def unplug(self):
        self.host.remove_pci_device(self.pci)
        self.host = None

    @property
    def _in_amdgpu_files(self):
        return self.kernel_driver == "amdgpu" and not self.parent

    def describe(self):
        """For tests/support/sim/card.h."""
        return {
            "folder": str(self.folder),
            "capacity": self.capacity,
            "sysfs": str(self.host.pci_devices / self.pci) if self._in_amdgpu_files else None,
            "kfd": str(self.host.kfd_processes) if self.gpu_id else None,
            "gpu_id": self.gpu_id,
        }

    def hold(self, size, pid=0, graphics=False):
        """Sets what a process uses, without its running a driver. Pid 0 is nobody known.

        NVML, amdgpu's files and KFD show it, and drivers have that much less to give. amdgpu's
        total counts what real processes hold again from their next allocation on.
        """
        name = f"held-{pid}-{'graphics' if graphics else 'compute'}"
        replace_file(self.folder / name, f"{pid} {size} 0 {int(graphics)}\n")
        if self._in_amdgpu_files:
            held = sum(int(file.read_text().split()[1]) for file in self.folder.glob("held-*"))
            self.host.set_amdgpu_memory(self.pci, vram_used=held)
        if self.gpu_id and pid and not graphics:
            self.host.set_kfd_use(pid, self.gpu_id, size or None)


@dataclasses.dataclass
class View:
    card: Card
    traits: dict


def amd_card(size, name="Radeon", pci="0000:03:00.0", kernel_driver="amdgpu", **options):
    return Card(name, size, AMD, pci, kernel_driver, **options)


def intel_card(size, name="Intel(R) Arc(TM) A770 Graphics", pci="0000:04:00.0", **options):
    return Card(name, size, INTEL, pci, "i915", **options)


def nvidia_card(size, name="NVIDIA GeForce", pci="0000:01:00.0", **options):
    return Card(name, size, NVIDIA, pci, "nvidia", **options)


def h100(pci="0000:01:00.0", **options):
    """With the sizes that a real one gave."""
    reserved = 480 * MIB
    return nvidia_card(
        85_017_493_504 + reserved, "NVIDIA H100 80GB HBM3", pci, reserved=reserved, **options
    )
