"""The fixtures that every test may use. harness/__init__.py shows how."""

import contextlib
import fnmatch
import os
import signal

import pytest

from harness import paths, sanitizers
from harness.daemon import Daemon
from harness.machine import Machine


@pytest.fixture(autouse=True)
def no_sanitizer_report():
    """Fails the test if any process that it started, however deep, made a sanitizer report."""
    yield
    reports = sanitizers.take_reports()
    assert not reports, reports


@pytest.fixture
def workdir():
    """Like tmp_path, but short enough for sockets, and other users can read it."""
    with paths.temporary_directory() as directory:
        yield directory


@pytest.fixture
def machine():
    """Makes a Machine: drivers and a host root, with no daemon."""
    with contextlib.ExitStack() as stack:
        def make(*args, **kwargs):
            directory = stack.enter_context(paths.temporary_directory())
            return stack.enter_context(Machine(directory, *args, **kwargs))

        yield make


@pytest.fixture
def gpumemd():
    """Starts a private Daemon and waits for its first probe, unless start or wait is False."""
    with contextlib.ExitStack() as stack:
        def make(*args, start=True, wait=True, **kwargs):
            directory = stack.enter_context(paths.temporary_directory())
            daemon = stack.enter_context(Daemon(directory, *args, **kwargs))
            if start:
                daemon.start(wait=wait)
            return daemon

        yield make


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("slow"):
        pytest.skip("slow; --slow runs it")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    fail_unexpected_skip((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_unexpected_skip((yield).get_result())


def fail_unexpected_skip(report):
    if not os.environ.get("CI") or not report.skipped or hasattr(report, "wasxfail"):
        return
    reason = report.longrepr[2].removeprefix("Skipped: ")
    patterns = (paths.SOURCE_DIR / "tests/expected_skips").read_text().splitlines()
    if not any(fnmatch.fnmatchcase(reason, pattern) for pattern in patterns if pattern):
        report.outcome = "failed"
        report.longrepr = f"skipped, for a reason that tests/expected_skips lacks: {reason}"


def pytest_sessionstart():
    """Programs would inherit signals that `&` or nohup ignore, but do not inherit a handler."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None:
        return

    def count(*outcomes):
        return sum(len(reporter.stats.get(outcome, [])) for outcome in outcomes)

    reporter.write_line(
        f"{count('passed')} passed, {count('failed', 'error')} failed, {count('skipped')} skipped"
    )
