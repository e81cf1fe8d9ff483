"""Calls libgpumem in a process of its own, through tests/support/programs/library_shell.c."""

import json
import re

from . import sanitizers
from .paths import built, staged
from .processes import DEADLINE


def _status_names():
    header = staged("includedir", "gpumem.h").read_text()
    found = re.findall(r"GPUMEM_(?:ERROR_)?(\w+) = (-?\d+)", header)
    return {int(value): name for name, value in found}


class Library:
    """Each method takes a command of library_shell.c and its arguments; None is NULL."""

    def __init__(self, machine, socket_path=None, **options):
        shell = built("tests/support/programs/library-shell")
        command = [shell, *([socket_path] if socket_path else [])]
        self.process = machine.spawn(command, errors="surrogateescape", **options)
        self.message = None

    def send(self, *words):
        line = "\t".join("-" if word is None else str(word) for word in words)
        print(line, file=self.process.stdin, flush=True)

    def receive(self):
        """The status's name, less its prefix, and the rows of the result."""
        line = self.process.stdout.readline()
        assert line, f"it ended with {self.process.wait()}: {self.process.stderr.read()}"
        status, self.message, rows = json.loads(line)
        return _status_names()[status], rows

    def status(self, *words):
        self.send(*words)
        return self.receive()[0]

    def rows(self, *words):
        self.send(*words)
        status, rows = self.receive()
        assert status == "OK", self.message
        return rows

    def one(self, *words):
        [row] = self.rows(*words)
        return row

    def finish(self):
        """Lets it end, which is when a sanitizer finds leaks. It must have printed nothing."""
        assert self.process.communicate(timeout=DEADLINE) == ("", "")
        assert self.process.returncode == 0, (self.process.returncode, sanitizers.take_reports())
