"""A stand-in for /sys, /proc and /dev, to give to --host-root."""

import os
from pathlib import Path

from .sizes import GIB, KIB


class Host:
    def __init__(self, root):
        self.root = Path(root)
        (self.root / "sys/bus/pci/devices").mkdir(parents=True)
        (self.root / "dev").mkdir()
        self.set_memory(64 * GIB)

    def write(self, name, text):
        """Replaces a file in one step, so that no reader sees half of it."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.root / "draft"
        draft.write_text(text)
        os.replace(draft, path)
        return path

    def set_memory(self, total, available=None):
        available = total if available is None else available
        figures = {"MemTotal:": total, "MemFree:": available, "MemAvailable:": available}
        self.write(
            "proc/meminfo",
            "".join(f"{key:16}{size // KIB:8} kB\n" for key, size in figures.items()),
        )
