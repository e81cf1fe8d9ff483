"""Building from a copy of the sources, with none of this build's settings."""

import os

import pytest

from .paths import BUILD_DIR
from .processes import run
from .sanitizers import SANITIZED

# The marks of a test that builds the project again.
own_build = [
    pytest.mark.slow,
    pytest.mark.skipif(SANITIZED, reason="under the sanitizers: its own build would have none"),
]


def build_step(command, directory):
    environment = {"PATH": os.environ["PATH"], "HOME": str(directory), "LANG": "C.UTF-8"}
    return run(command, cwd=directory, env=environment, timeout=900)


def unpack_release(directory):
    """Runs `make dist`, and returns the folder that its tarball unpacks to."""
    build_step(["make", "dist"], BUILD_DIR)
    tarball = max(BUILD_DIR.glob("gpumem-*.tar.gz"), key=os.path.getmtime)
    build_step(["tar", "--no-same-owner", "-xf", tarball], directory)
    return directory / tarball.name.removesuffix(".tar.gz")
