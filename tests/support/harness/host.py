"""A simulated /sys, /proc and /dev, to give to --host-root. Device nodes are plain files."""

import os
import shutil
import uuid
from pathlib import Path

from .sizes import GIB, KIB

AMD = 0x1002
INTEL = 0x8086
NVIDIA = 0x10DE

VGA_CONTROLLER = 0x030000
KFD = "sys/class/kfd/kfd"


def replace_file(path, text):
    """In one step, so that no reader sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    draft.write_text(text)
    os.replace(draft, path)
    return path


def split_address(pci):
    """Domain, bus, device and function."""
    return [int(part, 16) for part in pci.replace(".", ":").split(":")]


class Host:
    def __init__(self, root):
        self.root = Path(root)
        self.pci_devices = self.root / "sys/bus/pci/devices"
        self.pci_devices.mkdir(parents=True)
        self.kfd_processes = self.root / KFD / "proc"
        self._drm_devices = 0
        self._kfd_nodes = 0
        self.set_memory(64 * GIB)

    def write(self, name, text):
        return replace_file(self.root / name, text)

    def set_memory(self, total, available=None):
        available = total if available is None else available
        figures = {"MemTotal:": total, "MemFree:": available, "MemAvailable:": available}
        self.write(
            "proc/meminfo",
            "".join(f"{key:16}{size // KIB:8} kB\n" for key, size in figures.items()),
        )

    def reboot(self):
        """Only the boot's id changes, and only for what is remembered about devices."""
        self.write("proc/sys/kernel/random/boot_id", f"{uuid.uuid4()}\n")

    def add_node(self, name, mode=0o666):
        node = self.write(f"dev/{name}", "")
        node.chmod(mode)
        return node

    def add_pci_device(self, pci, vendor, kernel_driver=None, pci_class=VGA_CONTROLLER):
        folder = self.pci_devices / pci
        self.write(folder / "class", f"{pci_class:#08x}\n")
        self.write(folder / "vendor", f"{vendor:#06x}\n")
        if kernel_driver:
            (self.root / "sys/bus/pci/drivers" / kernel_driver).mkdir(parents=True, exist_ok=True)
            (folder / "driver").symlink_to(f"../../drivers/{kernel_driver}")
        # Simulated drivers keep its files up to date, whoever runs them.
        folder.chmod(0o777)
        return folder

    def remove_pci_device(self, pci):
        """The folder is kept, since sysfs gives its inode's number to no other."""
        (self.pci_devices / pci).rename(self.root / f"unplugged-{uuid.uuid4()}")

    def add_drm_device(self, pci, display=False):
        """A card with one connector. Returns its render node."""
        number, self._drm_devices = self._drm_devices, self._drm_devices + 1
        drm = self.pci_devices / pci / "drm"
        status = "connected\n" if display else "disconnected\n"
        self.write(drm / f"card{number}/card{number}-DP-1/status", status)
        (drm / f"renderD{128 + number}").mkdir()
        return self.add_node(f"dri/renderD{128 + number}")

    def set_amdgpu_memory(self, pci, **sizes):
        """The keys are vram_total, vram_used, gtt_total and gtt_used."""
        for name, size in sizes.items():
            self.write(self.pci_devices / pci / f"mem_info_{name}", f"{size}\n")

    def add_kfd_node(self, pci):
        """Returns its gpu_id. Node 0 is the CPU."""
        if self._kfd_nodes == 0:
            self._write_kfd_node(0, "cpu_cores_count 16\nsimd_count 0\nlocation_id 0\ndomain 0\n")
            self.kfd_processes.mkdir()
            self.kfd_processes.chmod(0o777)
            self.add_node("kfd")
        domain, bus, device, function = split_address(pci)
        location = bus << 8 | device << 3 | function
        gpu_id = 40000 + self._kfd_nodes
        self._write_kfd_node(
            gpu_id, f"cpu_cores_count 0\nsimd_count 80\nlocation_id {location}\ndomain {domain}\n"
        )
        return gpu_id

    def _write_kfd_node(self, gpu_id, properties):
        self.write(f"{KFD}/topology/nodes/{self._kfd_nodes}/gpu_id", f"{gpu_id}\n")
        self.write(f"{KFD}/topology/nodes/{self._kfd_nodes}/properties", properties)
        self._kfd_nodes += 1

    def set_kfd_use(self, pid, gpu_id, size):
        """None is for a process that has left."""
        if size is None:
            shutil.rmtree(self.kfd_processes / str(pid), ignore_errors=True)
        else:
            self.write(self.kfd_processes / f"{pid}/vram_{gpu_id}", f"{size}\n")

    def set_fdinfo(self, pid, fd, kernel_driver, pci, client_id, usage):
        """`usage` holds the other drm- keys, such as {"resident-vram0": "512 MiB"}."""
        keys = {"driver": kernel_driver, "client-id": client_id, "pdev": pci, **usage}
        lines = "".join(f"drm-{key}:\t{value}\n" for key, value in keys.items())
        self.write(f"proc/{pid}/fdinfo/{fd}", f"pos:\t0\nflags:\t02100002\nmnt_id:\t26\n{lines}")
