"""What HTCondor's startd is given. The tests that need HTCondor look for it on PATH."""

import json
import os

import pytest

from harness import GIB, amd_card, need_program, other_user, pocl, staged, wait_until
from harness.sandbox import ADDRESS, Sandbox, relocated
from harness.simulated import rocr

AWKWARD = ['a "b" \\n \\"]}; X = 1 ü', "ends with \\"]

POOL = f"""
LOCAL_DIR = {{directory}}
LOG = $(LOCAL_DIR)
LOCK = $(LOCAL_DIR)
SPOOL = $(LOCAL_DIR)
EXECUTE = $(LOCAL_DIR)/execute
CONDOR_IDS = 65534.65534
CONDOR_HOST = {ADDRESS}
NETWORK_INTERFACE = {ADDRESS}
ENABLE_IPV6 = false
USE_SHARED_PORT = false
USE_PROCD = false
SEC_USE_FAMILY_SESSION = false
ALLOW_READ = *
ALLOW_DAEMON = *
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
RUNBENCHMARKS = false
STARTD_DETECT_GPUS =
UPDATE_OFFSET = 0
"""


@pytest.fixture
def daemon(gpumemd):
    """8 and 4 GiB, of which 6 and 4 are available, beside a CPU that does not count."""
    cards = [
        amd_card(size * GIB, name, f"0000:0{size}:00.0") for size, name in zip((8, 4), AWKWARD)
    ]
    daemon = gpumemd(drivers=[rocr(*cards), pocl()])
    daemon.call("Reserve", size=2 * GIB, name="job", devices=[cards[0].pci])
    return daemon


def attributes(text):
    return dict(line.split(" = ", 1) for line in text.splitlines() if not line.startswith("-"))


def assert_devices(devices):
    assert sorted((d["HeapMb"], d["AvailableMb"], d["Name"].rstrip()) for d in devices) == [
        (4096, 4096, AWKWARD[1]), (8192, 6144, AWKWARD[0]),
    ]


def test_the_figures_are_mebibytes(daemon):
    assert daemon.ctl("condor-inventory").stdout == "DetectedGpuMem = 12288\n"
    ad = attributes(daemon.ctl("condor-cron").stdout)
    assert (ad["GpuMemAvailableMb"], ad["GpuMemTotalAvailableMb"]) == ("6144", "10240")


def test_a_daemon_that_is_down_gives_an_error_and_no_figure(daemon):
    daemon.stop()
    assert attributes(daemon.ctl("condor-inventory", status=3).stdout).keys() == {
        "GpuMemInventoryError"
    }
    ad = attributes(daemon.ctl("condor-cron", status=3).stdout)
    assert str(daemon.socket_path) in ad.pop("GpuMemError")
    assert set(ad.values()) == {"undefined"}


def test_the_inventory_waits_for_a_slow_driver(gpumemd):
    slow = rocr(amd_card(8 * GIB), faults={"platforms": {"delay_ms": 2500}})
    daemon = gpumemd(drivers=[slow], wait=False)
    assert daemon.ctl("condor-inventory").stdout == "DetectedGpuMem = 8192\n"


def test_htcondors_parser_reads_the_ad(daemon, workdir):
    path = workdir / "ad"
    lines = daemon.ctl("condor-cron").stdout.splitlines()[:-1]
    path.write_text("\n".join(['MyType = "Machine"', 'Name = "n"', *lines, ""]))
    command = [need_program("condor_status"), "-ads", path, "-json"]
    [ad] = json.loads(daemon.run(command, env={"CONDOR_CONFIG": "ONLY_ENV"}).stdout)
    assert_devices(ad["GpuMemDevices"])


def test_a_startd_publishes_them(daemon, workdir):
    startd, collector = need_program("condor_startd"), need_program("condor_collector")
    shipped = relocated(staged("pkgdatadir", "htcondor/50-gpumem.conf").read_text())
    user = other_user()
    config = workdir / "condor_config"
    config.write_text(f"{POOL.format(directory=workdir)}{shipped}STARTD_CRON_GPUMEM_PERIOD = 1s\n")
    (workdir / "execute").mkdir()
    for folder in (workdir, workdir / "execute"):
        os.chown(folder, user.uid, user.gid)

    with Sandbox(workdir, CONDOR_CONFIG=config, GPUMEM_SOCKET=daemon.socket_path) as sandbox:
        def slots(constraint):
            printed = sandbox.output("condor_status", "-json", "-const", constraint, status=None)
            return json.loads(printed or "[]")

        sandbox.serve("collector", [collector, "-f", "-t", "-p", 9618])
        sandbox.serve("startd", [startd, "-f", "-t"])
        [slot] = wait_until(lambda: slots("GpuMemAvailableMb == 6144"), "the startd's ad")
        assert slot["GpuMem"] == 12288 and slot["GpuMemTotalAvailableMb"] == 10240
        assert_devices(slot["GpuMemDevices"])

        daemon.stop()
        wait_until(lambda: slots("isString(GpuMemError)"), "the error")
        assert slots("GpuMemAvailableMb >= 0") == []
        daemon.start()
        wait_until(lambda: slots("isUndefined(GpuMemError) && GpuMemAvailableMb == 6144"), "6 GiB")
