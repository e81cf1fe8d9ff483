"""What gpumemctl does for every command, and what it makes of a daemon that misbehaves."""

import json
import re
import shlex
from pathlib import Path

import pytest

from harness import GIB, amd_card, base_environment, need_program, run, simulated, staged
from harness.scripted import HANG, HANG_UP, ScriptedDaemon

HOSTILE = "\x1b]0;x\x07\x9b2J\u202e\n%n$(touch hacked)"
RESERVATION = {"id": "r", "uid": 0, "grants": [{"device": "d", "size": 1}], "elastic": False,
               "pids": [], "enforced": []}


def ctl(*arguments, **options):
    return run([staged("bindir", "gpumemctl"), *arguments], **options)


def commands():
    groups = re.findall(r"commands:\n(.*?)\n\n", ctl("--help").stdout, re.S)
    return [line.split()[0] for group in groups for line in group.splitlines()]


def options_of(command):
    return re.findall(r"^  (?:-., |    )(--[\w-]+)", ctl(command, "--help").stdout, re.M)


@pytest.fixture
def scripted(workdir):
    """Runs gpumemctl against a script. The result's `daemon` has seen the calls."""
    def ask(*arguments, status=0, **script):
        with ScriptedDaemon(workdir / "scripted.sock", **script) as daemon:
            result = ctl("--socket", daemon.path, *arguments, status=status)
        daemon.path.unlink()
        result.daemon = daemon
        return result

    return ask


def test_every_command_has_help_with_examples():
    assert {"status", "limits", "reserve", "run", "verify"} <= set(commands())
    for command in commands():
        shown = ctl(command, "--help").stdout
        assert shown.startswith(f"Usage: gpumemctl {command} ") and "\nExamples:\n  " in shown
        assert shown == ctl("help", command).stdout
    assert re.fullmatch(r"gpumemctl [\d.]+\n", ctl("--version").stdout)


def test_the_manual_covers_every_command_and_option():
    page = staged("mandir", "man1/gpumemctl.1").read_text().replace("\\-", "-")
    common = page.split(".SH OPTIONS")[1].split(".SH")[0]
    sections = dict(re.findall(r"^\.SS (\S+)(.*?)(?=^\.S[SH])", page, re.S | re.M))
    assert sections.keys() == set(commands())
    for command, text in sections.items():
        for option in options_of(command):
            assert option in text + common or (option == "--device" and "DEVICE" in text), command


@pytest.mark.parametrize("line, cause", [
    ("frobnicate", 'no command "frobnicate"'),
    ("free --frob", "no option --frob"),
    ("free -x", "no option -x"),
    ("free --json=yes", "takes no value"),
    ("free --device", "--device needs a value"),
    ("free -d a -d b", "only once"),
    ("free -d a b", "name the device once"),
    ("free a b", 'does not expect "b"'),
    ("free ''", "cannot be a device's name"),
    ("--timeout 0 free", "above zero"),
    ("reserve", "needs SIZE"),
    ("reserve 8", "needs a unit"),
    ("reserve 1048575", "needs a unit"),
    ("reserve 1G --wait 10s", "--wait=TIME"),
    ("reserve 0G", "above zero"),
    ("reserve 99999999999G", "too large"),
    ("reserve 1G --ttl soon", "not a time"),
    ("reserve 1G --user no-such-user", "no such user"),
    ("reserve 1G --user 4294967295", "no such user"),
    ("reserve 1G --name '\x1b[2J'", "printable"),
    ("watch --count -1", "whole number"),
])
def test_wrong_usage_names_the_cause(line, cause):
    result = ctl(*shlex.split(line), status=2)
    assert cause in result.stderr and "--help" in result.stderr and "\x1b" not in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("line", [
    "", "free --json", "limits", "fit 1G", "explain", "env", "watch", "reserve 1G --wait",
    "resize a 1G", "release a", "reservations", "verify", "reload", "rescan",
])
def test_with_no_daemon_it_says_what_to_do(line):
    result = ctl(*line.split(), status=3)
    assert "absent.sock" in result.stderr and "systemctl start" in result.stderr
    assert result.stdout == ""


def test_a_long_socket_path_is_not_cut(workdir):
    assert "at most 107" in ctl("--socket", workdir / ("x" * 200), status=3).stderr


def test_a_failed_write_is_a_failure():
    with open("/dev/full", "w") as full:
        assert "cannot write" in ctl("--help", stdout=full, status=1).stderr


@pytest.mark.parametrize("reply, status", [
    (b"HTTP/1.1 400\0", 1), (b"\0", 1), (b'{"error":"io.gpumem.FromTheFuture"}\0', 1),
    ({"capacity": [{"device": 3}]}, 1), ({}, 1), (HANG, 3), (b'{"parameters":', 3), (HANG_UP, 3),
])
def test_a_bad_reply_gives_no_figures(scripted, reply, status):
    assert scripted("free", "--timeout=200ms", status=status, GetCapacity=[reply]).stdout == ""


def test_a_reserve_that_was_cut_off_is_sent_again_with_its_token(scripted):
    result = scripted("reserve", "1G", "-q", "--wait=1h",
                      Reserve=[HANG_UP, b'{"error":"io.gpumem.NotReady"}\0',
                               {"reservation": RESERVATION}])
    first, _, last = result.daemon.requests("Reserve")
    assert result.stdout == "r\n"
    assert first["token"] and first["token"] == last["token"]
    assert 0 < last["wait_ms"] < first["wait_ms"] == 3_600_000


def test_a_release_that_was_cut_off_is_not_sent_again(scripted):
    result = scripted("release", "r", status=3, Release=[HANG_UP, {}])
    assert len(result.daemon.requests("Release")) == 1


@pytest.mark.slow
def test_a_hundred_thousand_reservations_are_listed(scripted):
    many = [{**RESERVATION, "id": f"r{n}", "name": "n" * 200} for n in range(100_000)]
    lines = scripted("reservations", ListReservations=[{"reservations": many}]).stdout.splitlines()
    assert len(lines) == 100_001 and lines[-1].startswith("r99999 ")


def test_text_from_the_daemon_cannot_steer_the_terminal(scripted):
    device = {"id": HOSTILE, "name": HOSTILE, "type": "gpu", "unified_memory": False, "size": 1,
              "drivers": [], "vendor": "", "partition": False, "nodes": []}
    capacity = {"device": HOSTILE, "heap_size": GIB, "reserved": 0, "source": HOSTILE}
    shown = scripted(
        ListDevices=[{"devices": [device], "problems": [{"source": HOSTILE, "message": HOSTILE}]}],
        GetCapacity=[{"capacity": [capacity]}],
        ListReservations=[{"reservations": [{**RESERVATION, "name": HOSTILE, "parent": HOSTILE}]}],
        GetStatistics=[{"waiters": [], "granted": 0, "refusals": []}],
    ).stdout
    assert shown.count("%n$(touch hacked)") == 6 and shown.replace("\n", "").isprintable()
    assert f"[{'?' * 32}]" in shown
    error = {"error": "io.gpumem.Conflict", "parameters": {"message": HOSTILE}}
    refused = scripted("free", status=1, GetCapacity=[json.dumps(error).encode() + b"\0"]).stderr
    assert "hacked" in refused and refused.replace("\n", "").isprintable()


def test_env_is_safe_to_eval(scripted, workdir):
    def env(status=0, **variables):
        reply = {"limits": [], "environment": variables, "conflicts": ["; touch hacked"]}
        return scripted("env", status=status, GetLimits=[reply])

    value = "'; touch hacked; '\\ $(touch hacked) `touch hacked` \"!*"
    result = env(A=value)
    script = ["sh", "-c", 'eval "$1" && printf %s "$A"', "sh", result.stdout]
    assert run(script, cwd=workdir).stdout == value and not (workdir / "hacked").exists()
    assert "touch hacked" in result.stderr
    for name in ("A;touch hacked", "1A", ""):
        assert env(status=1, OK="1", **{name: "1"}).stdout == ""


def complete(line, environment=None, **options):
    package = Path("/usr/share/bash-completion/bash_completion")
    if not package.exists():
        pytest.skip("bash-completion is not installed")
    script = """. "$1"; . "$2"; COMP_LINE=$3; COMP_POINT=${#3}; shift 3
        COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _gpumemctl; printf '%s\n' "${COMPREPLY[@]}" """
    ours = staged("datadir", "bash-completion/completions/gpumemctl")
    words = re.findall(r"[=:]|[^ =:]+", line) + [""] * line.endswith(" ")
    command = [need_program("bash"), "-c", script, "bash", package, ours, line, *words]
    return set(run(command, env=environment or base_environment(), **options).stdout.splitlines())


def test_completion_offers_every_command_and_option():
    assert complete("gpumemctl ") == set(commands())
    assert complete("gpumemctl --timeout 1s rese") == {"reserve", "reservations"}
    for command in commands():
        assert complete(f"gpumemctl {command} --") == set(options_of(command))
    assert complete("gpumemctl slurm-config ") == {"slurm.conf", "gres.conf"}
    assert "root" in complete("gpumemctl reserve 1G -u ro")
    assert "uname" in complete("gpumemctl run -m 1G -- unam")


def test_completion_offers_names_and_runs_none(gpumemd, workdir):
    daemon = gpumemd(drivers=[simulated.rocr(amd_card(8 * GIB))])
    made = daemon.call("Reserve", size=GIB, name="$(touch hacked)")["reservation"]
    environment = daemon.environment()
    assert complete("gpumemctl fit 1G ", environment) == {"0000:03:00.0"}
    assert complete("gpumemctl reserve --device=0000:0", environment) == {"03:00.0"}
    offered = complete("gpumemctl release ", environment, cwd=workdir)
    assert offered == {made["id"], r"\$\(touch\ hacked\)"} and not (workdir / "hacked").exists()
