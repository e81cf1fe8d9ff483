"""The clients in docs/own-scheduler.md, run as they are printed."""

import json
import re
import sys

import pytest

from harness import GIB, SOURCE_DIR, amd_card, need_program
from harness.simulated import rocr


@pytest.fixture(params=["python", "sh"])
def scheduler(request):
    """A command that runs its arguments inside 2 GiB."""
    page = (SOURCE_DIR / "docs/own-scheduler.md").read_text()
    program = "".join(re.findall(rf"^```{request.param}\n(.*?)^```", page, re.M | re.S))
    if request.param == "python":
        return [sys.executable, "-c", program]
    need_program("socat")
    need_program("jq")
    return ["sh", "-c", program, "sh"]


def test_a_job_runs_inside_its_reservation(gpumemd, scheduler):
    daemon = gpumemd(drivers=[rocr(amd_card(8 * GIB))])
    printed = daemon.run([*scheduler, "gpumemctl", "limits", "--json"], foreign=True).stdout
    assert json.loads(printed)["limits"][0]["heap_size"] == 2 * GIB
    assert daemon.call("ListReservations")["reservations"] == []


def test_no_job_runs_without_memory_or_a_daemon(gpumemd, scheduler):
    daemon = gpumemd(drivers=[rocr(amd_card(GIB))])
    refused = daemon.run([*scheduler, "echo", "ran"], status=None)
    assert refused.returncode != 0 and refused.stdout == "" and "io.gpumem." in refused.stderr
    daemon.stop()
    failed = daemon.run([*scheduler, "echo", "ran"], status=None)
    assert failed.returncode != 0 and failed.stdout == ""
