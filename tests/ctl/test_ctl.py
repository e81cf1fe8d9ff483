"""gpumemctl's commands, as a user meets them."""

import json
import os
import re
import signal
import sys

import pytest

from harness import GIB, MIB, Nvml, amd_card, clinfo, h100, other_user, pocl, simulated
from harness import staged, wait_until

FIRST, SECOND = "0000:01:00.0", "0000:02:00.0"


def table(text):
    """The first table's rows, by heading. Two spaces part the columns."""
    lines = [line for line in text.split("\n\n")[0].splitlines() if not line.startswith(" ")]
    headings, *rows = [re.split(r"  +", line) for line in lines]
    return [dict(zip(headings, row)) for row in rows]


def radeon(gpumemd, config="", name="Radeon"):
    card = amd_card(8 * GIB, name)
    return gpumemd(config, drivers=[simulated.rocr(card)]), card


def capped_card(gpumemd):
    return gpumemd(drivers=[simulated.catalyst(amd_card(8 * GIB, kernel_driver="fglrx"))])


def reservations(daemon):
    return daemon.call("ListReservations")["reservations"]


def test_limits_in_words_and_in_json(gpumemd):
    daemon = gpumemd("[defaults]\nheap_size = 50%\nalloc_percent = 25\n", drivers=[pocl(gib=4)])
    [device] = daemon.devices()
    for arguments in ([], [device["id"]], ["--device", device["id"]]):
        [row] = table(daemon.ctl("limits", *arguments).stdout)
        assert (row["DEVICE"], row["HEAP"], row["MAX ALLOC"]) == (device["id"], "2 GiB", "512 MiB")
    assert daemon.ctl_json("limits") == daemon.call("GetLimits")
    assert json.loads(daemon.ctl("--json", "limits").stdout) == daemon.call("GetLimits")
    assert daemon.ctl("env").stdout == ""


def test_env_unlocks_what_limits_promises(gpumemd):
    daemon = capped_card(gpumemd)
    shown = daemon.ctl("limits").stdout
    assert table(shown)[0]["HEAP"] == "8 GiB"
    assert "NOT set here" in shown and "GPU_FORCE_64BIT_PTR=1" in shown
    assert table(daemon.ctl("limits", "--untouched").stdout)[0]["HEAP"] == "3 GiB"
    assert daemon.ctl_json("limits", "--32-bit")["limits"][0]["heap_size"] < 4 * GIB

    script = 'eval "$(gpumemctl env)" && gpumemctl limits && env'
    after = daemon.run(["sh", "-c", script]).stdout
    assert "which is set here" in after
    variables = dict(re.findall(r"^(GPU_\w+)=(.*)", after, re.M))
    assert variables == daemon.ctl_json("env")["environment"]
    assert clinfo(daemon, env=variables)[0].global_mem_size == 8 * GIB


def test_limits_follow_the_reservation_in_the_environment(gpumemd):
    daemon, _ = radeon(gpumemd)
    inside = {"GPUMEM_RESERVATION": daemon.ctl("reserve", "3G", "--quiet").stdout.strip()}
    assert table(daemon.ctl("limits", env=inside).stdout)[0]["HEAP"] == "3 GiB"
    share = table(daemon.ctl("reserve", "1G", env=inside).stdout)[0]
    assert share["NOTE"] == f"inside {inside['GPUMEM_RESERVATION']}"
    daemon.ctl("release", inside["GPUMEM_RESERVATION"])
    assert "GPUMEM_RESERVATION" in daemon.ctl("limits", env=inside, status=4).stderr


@pytest.mark.parametrize("size, words", [
    ("1G", "as one buffer"), ("5G", "as 3 pieces of 1.66 GiB"),
    ("21G", "in 3 passes of 4 x 1.75 GiB"),
])
def test_fit(gpumemd, size, words):
    daemon, _ = radeon(gpumemd, "[defaults]\nalloc_percent = 25\n")
    assert table(daemon.ctl("fit", size).stdout)[0]["FITS"] == words


def test_status_shows_the_bar_the_holders_and_an_overrun(gpumemd):
    daemon, card = radeon(gpumemd)
    holder = daemon.connect(own_process=True)
    made = holder.call("Reserve", size=GIB)["reservation"]
    daemon.ctl("reserve", "1G", "--name", "idle", "--ttl", "2h")
    card.hold(2 * GIB)
    card.hold(3 * GIB // 2, holder.process.pid)
    wait_until(lambda: daemon.ctl_json("free")["capacity"][0]["other_use"] == 2 * GIB)

    shown = daemon.ctl().stdout
    [device] = table(shown)
    assert list(device.values())[1:] == ["8 GiB", "2.5 GiB", "2 GiB", "3.5 GiB"]
    assert f"[{'#' * 10}{'+' * 8}{'.' * 14}]  Radeon" in shown
    rows = {row["NAME"]: row for row in table(shown.split("\n\n")[1])}
    assert rows["-"].items() >= {
        "RESERVATION": made["id"], "GRANTED": "1 GiB", "USED": "1.5 GiB", "ENFORCED": "no",
        "PIDS": str(holder.process.pid), "NOTE": "OVERRUN by 512 MiB"}.items()
    assert "NOTE" not in rows["idle"] and rows["idle"]["EXPIRES"] in ("2h", "1h 59m")
    assert daemon.ctl_json("status").keys() >= {"devices", "problems", "capacity", "reservations"}


def test_status_shows_that_enforcement_attached(gpumemd):
    daemon, _ = radeon(gpumemd)
    job = daemon.connect(own_process=True)
    job.call("Attach", api="opencl")
    [row] = table(daemon.ctl("reservations").stdout)
    assert (row["GRANTED"], row["ENFORCED"]) == ("elastic", "opencl")
    for descriptor in job.descriptors:
        os.close(descriptor)


def test_a_machine_with_no_driver_says_so(gpumemd):
    daemon = gpumemd()
    shown = daemon.ctl("status").stdout
    assert "No devices." in shown and daemon.call("ListDevices")["problems"][0]["message"] in shown
    assert "knows no device" in daemon.ctl("free").stderr
    assert daemon.ctl("reservations").stdout == "No reservations.\n"
    daemon.ctl("fit", "1G", status=5)


def test_hidden_devices_are_marked_and_never_reserved(gpumemd):
    cards = [h100(FIRST), h100(SECOND)]
    daemon = gpumemd(drivers=[simulated.nvidia(*cards), Nvml(*cards)])
    cards[1].hold(GIB)
    second_only = {"CUDA_VISIBLE_DEVICES": "1"}
    rows = table(daemon.ctl("free", env=second_only).stdout)
    assert {row["DEVICE"]: "hidden" in row["NAME"] for row in rows} == {
        cards[0].uuid: True, cards[1].uuid: False}
    assert {row["SOURCE"] for row in rows} == {"nvml"}
    assert table(daemon.ctl("reserve", "1G", env=second_only).stdout)[0]["DEVICE"] == cards[1].uuid
    for name in (FIRST, "01:00.0", cards[0].nvidia_uuid):
        refused = daemon.ctl("reserve", "1G", "-d", name, env=second_only, status=4)
        assert "hidden" in refused.stderr

    daemon.ctl("reserve", "2G", "-d", FIRST, "-d", SECOND)
    assert [row["GRANTED"] for row in table(daemon.ctl("reservations", FIRST).stdout)] == ["2 GiB"]
    assert len(daemon.ctl_json("reservations", SECOND)["reservations"]) == 2


def test_reserve_resize_and_release_by_id_or_name(gpumemd):
    daemon, _ = radeon(gpumemd)
    first, second = [daemon.ctl_json("reserve", "1G")["reservation"] for _ in range(2)]
    assert first["name"] != second["name"]
    again = daemon.ctl("reserve", "1G", "--name", first["name"], "-q")
    assert again.stdout == first["id"] + "\n"
    daemon.ctl("reserve", "2G", "--name", first["name"], status=1)

    assert table(daemon.ctl("resize", first["id"], "1.5G").stdout)[0]["GRANTED"] == "1.5 GiB"
    resized = daemon.ctl_json("resize", second["name"], "512M")["reservation"]
    assert (resized["id"], resized["grants"][0]["size"]) == (second["id"], 512 * MIB)
    assert "gpumemctl status" in daemon.ctl("resize", first["name"], "9G", status=5).stderr
    assert daemon.ctl("release", first["id"]).stdout == ""
    assert daemon.ctl_json("release", second["name"]) == {}
    assert reservations(daemon) == []
    for words in (["release", "gone"], ["resize", "gone", "1G"]):
        assert '"gone" is no reservation' in daemon.ctl(*words, status=4).stderr


@pytest.mark.parametrize("line, status, cause", [
    ("reserve 1G -d 03:00.0 -d 0000:03:00.0", 2, "named twice"),
    ("reserve 1G --ttl 0", 2, "time to live"),
    (f"reserve 1G -n {'n' * 256}", 2, "255 bytes"),
    ("limits --platform none", 2, "that platform"),
    *((f"{command} -d nowhere", 4, "no such device: nowhere") for command in (
        "status", "free", "limits", "fit 1G", "explain", "env", "reserve 1G", "reservations",
        "verify")),
], ids=lambda value: str(value)[:30])
def test_what_the_daemon_refuses_is_put_into_words(gpumemd, line, status, cause):
    assert cause in radeon(gpumemd)[0].ctl(*line.split(), status=status).stderr


def test_users_and_admins(gpumemd):
    user = other_user()
    daemon, _ = radeon(gpumemd)
    admins = daemon.ctl("reserve", "1G", "-q", "-n", "job").stdout.strip()
    daemon.ctl("reserve", "1G", "-n", "job", "--user", user.uid)
    for words in (["reload"], ["rescan"], ["verify"], ["release", admins],
                  ["resize", admins, "2G"], ["reserve", "1G", "--user", "root"]):
        assert "admin" in daemon.ctl(*words, user=user, status=6).stderr
    daemon.ctl("reserve", "1G", "--ttl", "100d", user=user, status=5)
    daemon.ctl("resize", "job", "2G", user=user)
    [row] = table(daemon.ctl("reservations", "--user", user.uid).stdout)
    assert row["GRANTED"] == "2 GiB"
    daemon.ctl("release", "job", "--user", user.uid)
    assert [each["id"] for each in reservations(daemon)] == [admins]


def test_reserve_waits_and_says_what_for(gpumemd):
    daemon, _ = radeon(gpumemd)
    daemon.ctl("reserve", "8G", "-n", "all", "--ttl", "1h")
    daemon.ctl("reserve", "1G", status=5)
    daemon.ctl("reserve", "1G", "--wait=50ms", status=5)
    waiter = daemon.spawn([staged("bindir", "gpumemctl"), "reserve", "2G", "--wait"])
    assert waiter.stderr.readline() == "gpumemctl: waiting for 2 GiB on any device\n"
    wait_until(lambda: "WAITING USER" in daemon.ctl().stdout)
    daemon.ctl("release", "all")
    assert table(waiter.communicate()[0])[0]["GRANTED"] == "2 GiB"
    assert waiter.returncode == 0


def test_a_made_up_name_that_cannot_be_printed_is_not_left_behind(gpumemd):
    daemon, _ = radeon(gpumemd)
    with open("/dev/full", "w") as full:
        assert "No space left" in daemon.ctl("reserve", "1G", stdout=full, status=1).stderr
        daemon.ctl("watch", stdout=full, status=1)
    daemon.run(["sh", "-c", "gpumemctl free >&-"], status=1)
    assert reservations(daemon) == []


def test_watch_prints_changes_and_rides_out_a_restart(gpumemd):
    daemon, _ = radeon(gpumemd)
    assert table(daemon.ctl("watch", "-c1").stdout.split("\n", 1)[1])[0]["AVAILABLE"] == "8 GiB"
    daemon.ctl("watch", "nowhere", status=4)
    watcher = daemon.spawn([staged("bindir", "gpumemctl"), "watch", "--json"])

    def await_reserved(size):
        while json.loads(watcher.stdout.readline())["capacity"][0]["reserved"] != size:
            pass

    await_reserved(0)
    daemon.ctl("reserve", "1G")
    await_reserved(GIB)
    daemon.kill()
    assert "trying again" in watcher.stderr.readline()
    daemon.start()
    daemon.ctl("reserve", "1G")
    await_reserved(2 * GIB)


def test_watch_names_a_device_that_comes_later(gpumemd):
    daemon, _ = radeon(gpumemd)
    watcher = daemon.spawn([staged("bindir", "gpumemctl"), "watch"])
    assert watcher.stdout.readline()
    card = h100()
    simulated.nvidia(card).install(daemon)
    daemon.ctl("rescan")
    assert card.name in next(line for line in watcher.stdout if card.uuid in line)


def test_a_user_with_too_many_connections_is_told(gpumemd):
    user = other_user()
    daemon, _ = radeon(gpumemd)
    script = """
import os, resource, socket, subprocess, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
held = []
while not held or b"LimitExceeded" not in held[-1].recv(1000):
    held.append(socket.socket(socket.AF_UNIX))
    held[-1].connect(os.environ["GPUMEM_SOCKET"])
    try:
        held[-1].send(b'{"method":"io.gpumem.GetLimits"}\\0')
    except BrokenPipeError:
        pass
sys.exit(max(subprocess.call(["gpumemctl", "free"]) != 5 for _ in range(20)))
"""
    assert "connections" in daemon.run([sys.executable, "-c", script], user=user).stderr


def test_explain_names_the_figures_the_line_and_the_variables(gpumemd):
    daemon = capped_card(gpumemd)
    daemon.configure("[defaults]\nheap_size = 6G\n")
    daemon.ctl("reload")
    shown = daemon.ctl("explain").stdout
    for pattern in (r"untouched +3 GiB .* 32", r"unlocked +8 GiB .* 64", r"effective +6 GiB",
                    r"heap_size +6 GiB +\S+gpumem.conf:2", r"GPU_FORCE_64BIT_PTR +1 +obeys it",
                    r"GPU_MAX_ALLOC_PERCENT .* ignores it"):
        assert re.search(pattern, shown), shown
    assert daemon.ctl_json("explain") == daemon.call("Explain")


def test_verify_shows_progress_and_keeps_a_proof(gpumemd):
    card = h100()
    daemon = gpumemd(drivers=[simulated.nvidia(card), Nvml(card)])
    card.hold(GIB, os.getpid())
    assert "declined" in daemon.ctl("verify", status=8).stdout
    card.hold(0, os.getpid())
    (card.folder / f"held-{os.getpid()}-compute").unlink()
    result = daemon.ctl("verify")
    assert table(result.stdout)[0]["OUTCOME"] == "proved" and card.uuid in result.stderr
    assert table(daemon.ctl("limits").stdout)[0]["PROVED"] == "yes"
    assert re.search(r"proved +7\d", daemon.ctl("explain").stdout)
    assert daemon.ctl_json("verify", "--new")["verdicts"][0]["outcome"] == "kept"


def test_a_proof_that_fails_is_a_failure(gpumemd):
    driver = simulated.nvidia(h100(), faults={"context": {"crash": True}})
    assert "failed" in gpumemd(drivers=[driver]).ctl("verify", status=1).stdout


def test_reload_and_rescan(gpumemd):
    daemon, _ = radeon(gpumemd)
    daemon.configure("[defaults]\nheap_size = 50\n")
    refused = daemon.ctl("reload", status=7).stderr
    assert "gpumem.conf:2" in refused and "old policy" in refused
    daemon.configure("[device typo]\nmatch_name = *H200*\nheap_size = 1G\n")
    assert "typo" in daemon.ctl("reload").stdout
    simulated.nvidia(h100()).install(daemon)
    assert "2 devices" in daemon.ctl("rescan").stdout
    assert daemon.ctl_json("rescan") == {}


def test_a_daemon_that_hangs_times_out(gpumemd):
    daemon, _ = radeon(gpumemd)
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        for words in (["free"], ["watch", "--json"], ["verify"], ["reserve", "1G", "--wait"]):
            result = daemon.ctl("--timeout", "100ms", *words, status=3)
            assert "did not answer" in result.stderr and result.stdout == ""
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def test_wide_characters_keep_the_columns_straight(gpumemd):
    daemon, _ = radeon(gpumemd)
    for name in ("\u65e5\u672c\u8a9e", "abcdef"):
        daemon.ctl("reserve", "1G", "--name", name)
    lines = daemon.ctl("reservations").stdout.replace("\u65e5\u672c\u8a9e", "sixsix").splitlines()
    assert len({line.index(" 1 GiB") for line in lines[1:]}) == 1 and "sixsix" in "".join(lines)


def test_a_figure_from_json_can_be_passed_back(gpumemd):
    daemon = gpumemd(drivers=[pocl(gib=1)])
    [capacity] = daemon.ctl_json("free")["capacity"]
    [grant] = daemon.ctl_json("reserve", capacity["available"])["reservation"]["grants"]
    assert grant["size"] == GIB
