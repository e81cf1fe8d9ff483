"""Where things are.

Programs run from copies in a scratch folder, because another user may be unable to read the build
tree. That also shows that an installation works wherever it is put.
"""

import atexit
import contextlib
import functools
import os
import shutil
import tempfile
from pathlib import Path

import pytest

SOURCE_DIR = Path(__file__).resolve().parents[3]
BUILD_DIR = Path(os.environ.get("GPUMEM_BUILD_DIR", SOURCE_DIR / "build")).resolve()


@functools.cache
def build_variable(name):
    """A make variable that `make stage` noted, such as CC, CFLAGS or prefix."""
    note = BUILD_DIR / "stage.vars"
    if not note.exists():
        pytest.exit(f"{BUILD_DIR} has no staged installation; run `make check` there", 2)
    return dict(line.split("=", 1) for line in note.read_text().splitlines())[name]


@functools.cache
def scratch():
    """A folder that lasts for the whole run. Not under TMPDIR: socket paths must be short."""
    os.umask(0o022)
    directory = Path(tempfile.mkdtemp(prefix="gpumem-", dir="/tmp"))
    directory.chmod(0o755)
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return directory


@contextlib.contextmanager
def temporary_directory():
    # A job that is just ending may still update a simulated card's files. What it leaves goes
    # with the scratch folder.
    with tempfile.TemporaryDirectory(prefix="t", dir=scratch(), ignore_cleanup_errors=True) as name:
        os.chmod(name, 0o755)
        yield Path(name)


@functools.cache
def _stage():
    return shutil.copytree(BUILD_DIR / "stage", scratch() / "stage", symlinks=True)


def staged(directory, name=""):
    """An installed file, by make's name for its folder: staged("bindir", "gpumemctl")."""
    return _stage() / build_variable(directory).lstrip("/") / name


def helper(name):
    """One of the installed helpers: helper("gpumem-probe")."""
    return staged("pkglibexecdir", name)


@functools.cache
def built(name):
    """A check program or library, never libtool's wrapper: built("tests/support/sim/icd.so")."""
    plain = BUILD_DIR / name
    linked = plain.parent / ".libs" / plain.name
    copy = scratch() / "build" / name
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(linked if linked.exists() else plain, copy)
    copy.chmod(0o755)
    return copy
