"""What a build with -fsanitize=address,undefined needs."""

import functools
import shutil
import subprocess
from pathlib import Path

from .paths import build_variable, scratch

SANITIZED = "-fsanitize=address" in build_variable("CFLAGS")


@functools.cache
def _reports():
    directory = scratch() / "reports"
    directory.mkdir()
    directory.chmod(0o777)
    return directory


@functools.cache
def _suppressions(name):
    return "suppressions=" + shutil.copy(Path(__file__).with_name(name), scratch())


@functools.cache
def _runtime():
    command = [*build_variable("CC").split(), "-print-file-name=libasan.so"]
    return subprocess.check_output(command, text=True).strip()


def environment(foreign):
    """A foreign program is one built without sanitizers that loads our libraries.

    It needs the runtime preloaded, and its leaks are its own.
    """
    if not SANITIZED:
        return {}
    log = f"log_path={_reports()}/report"
    variables = {
        # `gpumemctl run` may put its own library first in LD_PRELOAD. GCC 12's runtime guesses
        # the size of a module's thread-local block from its address, and at some the leak check
        # then crashes.
        "ASAN_OPTIONS": f"{log}:verify_asan_link_order=0:intercept_tls_get_addr=0",
        "UBSAN_OPTIONS": f"{log}:halt_on_error=1:print_stacktrace=1",
        "LSAN_OPTIONS": f"{_suppressions('leaks.supp')}:print_suppressions=0",
    }
    if foreign:
        variables["ASAN_OPTIONS"] += f":detect_leaks=0:{_suppressions('foreign.supp')}"
        # Clover throws exceptions, and ASan looks for the C++ runtime only as it starts.
        variables["LD_PRELOAD"] = f"{_runtime()}:libstdc++.so.6"
    return variables


def take_reports():
    """The text of the reports made since the last call."""
    text = ""
    for report in _reports().iterdir():
        text += report.read_text(errors="replace")
        report.unlink()
    return text
