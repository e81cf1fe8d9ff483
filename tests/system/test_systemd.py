"""The shipped units under real systemd, in a container, with PoCL inside the sandbox."""

import json
import os
import re
import shutil

import pytest

from harness import BUILD_DIR, GIB, MIB, SANITIZED, build_variable, need_program, run, staged
from harness import wait_until
from harness.container import Container

SERVICE = "gpumemd.service"


def installed(directory, name):
    return f"{build_variable(directory)}/{name}"


class System(Container):
    """A container with the staged build installed, and nothing of it started."""

    def install(self):
        shutil.copytree(BUILD_DIR / "stage", self.shared / "stage", symlinks=True)
        self.shell("tar -C /shared/stage -c . | tar -C / -x --keep-directory-symlink")
        units = installed("systemdsystemunitdir", "*gpumem*")
        self.shell(f"install -D -m 644 -t /etc/systemd/system {units}")
        self.run("systemd-sysusers", installed("prefix", "lib/sysusers.d/gpumem.conf"))
        self.systemctl("daemon-reload")

    def systemctl(self, *arguments, **options):
        return self.run("systemctl", *arguments, **options)

    def ctl(self, *arguments, **options):
        return self.run(installed("bindir", "gpumemctl"), "--timeout=60s", *arguments, **options)

    def ask(self, command, **options):
        (answer, *_) = json.loads(self.ctl(command, "--json", **options).stdout).values()
        return answer

    def start(self):
        self.systemctl("start", SERVICE)
        self.ctl("rescan")

    def configure(self, text):
        self.write(installed("sysconfdir", "gpumem/gpumem.conf"), text)

    def override(self, settings):
        self.write(f"/etc/systemd/system/{SERVICE}.d/test.conf", f"[Service]\n{settings}\n")
        self.systemctl("daemon-reload")

    def wait_for_restart(self):
        wait_until(lambda: self.show(SERVICE, "NRestarts") == "1", "a restart")
        wait_until(lambda: self.state(SERVICE) == "active", "the daemon to be ready")

    def journal(self, *matches):
        lines = self.run("journalctl", "--output=json", *matches).stdout.splitlines()
        return [json.loads(line) for line in lines]


@pytest.fixture
def system():
    if SANITIZED:
        pytest.skip("under the sanitizers: they do not run inside the sandbox")
    with System() as container:
        container.install()
        yield container


@pytest.mark.parametrize("unit", [SERVICE, "gpumem-sampler@.service"])
def test_the_exposure_is_low(unit):
    analyze = need_program("systemd-analyze")
    run([analyze, "security", "--offline=true", "--threshold=20",
         staged("systemdsystemunitdir", unit)])


def test_systemd_understands_every_setting(system):
    units = [unit.name for unit in staged("systemdsystemunitdir").iterdir()]
    units.remove("gpumem-nvidia-nodes.service")  # names a program that is not installed
    system.run("systemd-analyze", "verify", "--recursive-errors=no", "--man=no", *units)


def test_a_users_first_query_starts_the_service(system):
    system.systemctl("start", "gpumemd.socket")
    assert system.state(SERVICE) == "inactive"
    (device,) = wait_until(lambda: system.ask("status", user="nobody"), "the device")
    assert device["size"] == GIB
    assert system.state(SERVICE) == "active"
    status = system.run("cat", f"/proc/{system.show(SERVICE, 'MainPID')}/status").stdout
    assert "Seccomp:\t2" in status and "CapBnd:\t0000000000000000" in status
    assert "Uid:\t0\t" not in status


def test_a_bad_configuration_fails_the_start_once(system):
    system.configure("[defaults]\nheap_size = 50\n")
    system.systemctl("start", SERVICE, status=1)
    assert (system.state(SERVICE), system.show(SERVICE, "NRestarts")) == ("failed", "0")
    wait_until(lambda: any("gpumem.conf:2" in entry["MESSAGE"] for entry in system.journal()))


def test_a_reload_reports_its_outcome(system):
    system.start()
    system.configure("[defaults]\nheap_size = 50%\n")
    system.systemctl("reload", SERVICE)
    assert system.ask("limits")[0]["heap_size"] == 512 * MIB
    system.configure("[defaults]\nheap_size = 50\n")
    system.systemctl("reload", SERVICE, status=1)
    assert system.ask("limits")[0]["heap_size"] == 512 * MIB
    assert (system.state(SERVICE), system.show(SERVICE, "NRestarts")) == ("active", "0")


def test_the_watchdog_restarts_a_daemon_that_hangs(system):
    system.override("WatchdogSec=2s\nWatchdogSignal=SIGKILL")
    system.start()
    first_ping = system.show(SERVICE, "WatchdogTimestampMonotonic")
    wait_until(lambda: system.show(SERVICE, "WatchdogTimestampMonotonic") != first_ping, "a ping")
    assert system.show(SERVICE, "NRestarts") == "0"
    system.systemctl("kill", "--signal=SIGSTOP", SERVICE)
    system.wait_for_restart()
    assert system.journal("UNIT_RESULT=watchdog")


def test_a_running_job_outlasts_a_kill_and_a_stop(system):
    system.start()
    job = f"{installed('bindir', 'gpumemctl')} run --memory 256M -- sleep infinity"
    system.run("systemd-run", "--unit=job", "--uid=nobody", *job.split())
    (before,) = wait_until(lambda: system.ask("reservations"), "the job to reserve")

    system.systemctl("kill", "--signal=SIGKILL", SERVICE)
    system.wait_for_restart()
    assert [held["id"] for held in system.ask("reservations")] == [before["id"]]
    system.systemctl("stop", SERVICE, "gpumemd.socket")
    system.start()
    assert system.ask("free")[0]["reserved"] == 256 * MIB

    system.systemctl("stop", "job")
    wait_until(lambda: not system.ask("reservations"), "the reservation to end")


def test_the_daemon_can_be_reached_after_its_socket_is_deleted_and_then_a_kill(system):
    system.start()
    system.run("rm", "/run/gpumem/gpumem.sock")
    system.systemctl("restart", SERVICE)
    assert system.ask("free")
    system.systemctl("kill", "--signal=SIGKILL", SERVICE)
    system.wait_for_restart()
    assert system.ask("free")


def test_a_job_is_held_to_its_budget_in_a_bounded_file_system(system):
    system.start()
    output = system.ctl(
        "run", "--memory=256M", "--", "sh", "-c",
        "export HOME=/tmp; clinfo --raw | grep GLOBAL_MEM_SIZE", user="nobody",
    ).stdout
    assert output.split()[-1] == str(256 * MIB)
    mount = system.run("findmnt", "-bno", "FSTYPE,SIZE", "--task", system.show(SERVICE, "MainPID"),
                       "--first-only", "/run/gpumem/jobs")
    assert mount.stdout.split() == ["tmpfs", str(256 * MIB)]


def test_the_journal_has_fields(system):
    system.start()
    (device,) = system.ask("status")
    wait_until(lambda: system.journal(f"_SYSTEMD_UNIT={SERVICE}", f"GPUMEM_SUBJECT={device['id']}"))


def test_the_verify_unit_proves_a_device_inside_the_sandbox(system):
    system.systemctl("start", "gpumem-verify.service")
    assert system.ask("limits")[0]["proved"]
    system.systemctl("restart", SERVICE)
    system.systemctl("start", "gpumem-verify.service")
    assert system.ask("limits")[0]["proved"]


def test_the_timer_keeps_the_metrics_file_current(system):
    file = "/var/lib/prometheus/node-exporter/gpumem.prom"
    system.run("install", "-d", "-o", "nobody", os.path.dirname(file))
    system.write(
        "/etc/systemd/system/gpumem-metrics.timer.d/test.conf", "[Timer]\nOnUnitActiveSec=3s\n"
    )
    system.start()
    system.systemctl("enable", "--now", "gpumem-metrics.timer")

    def wait_for(pattern):
        wait_until(lambda: re.search(pattern, system.run("cat", file, status=None).stdout), pattern)

    wait_for(f"gpumem_heap_bytes.* {GIB}\n")
    system.systemctl("stop", SERVICE, "gpumemd.socket")
    wait_for("gpumem_up 0\n$")
    wait_until(lambda: any(
        "gpumem.sock" in entry["MESSAGE"] for entry in system.journal("-u", "gpumem-metrics")
    ), "the reason in the journal")
    system.start()
    wait_for("gpumem_up 1\n")


# Shows that it may write in /dev, and with what rights. It fails, as where there is no card.
NVIDIA_MODPROBE = """#!/bin/sh
{ grep ^CapEff /proc/self/status; echo "$*"; } > /dev/nvidia-uvm
exit 1
"""


def test_nvidias_nodes_are_made_before_the_daemon_starts(system):
    unit = "gpumem-nvidia-nodes.service"
    system.start()
    assert system.show(unit, "ConditionResult") == "no"

    system.write("/usr/bin/nvidia-modprobe", NVIDIA_MODPROBE)
    system.run("chmod", "755", "/usr/bin/nvidia-modprobe")
    system.run("systemd-analyze", "verify", "--recursive-errors=no", "--man=no", unit)
    system.systemctl("restart", SERVICE)
    assert (system.show(unit, "Result"), system.state(SERVICE)) == ("success", "active")
    ended = int(system.show(unit, "InactiveEnterTimestampMonotonic"))
    assert 0 < ended < int(system.show(SERVICE, "ExecMainStartTimestampMonotonic"))
    capabilities, arguments = system.run("cat", "/dev/nvidia-uvm").stdout.splitlines()
    assert capabilities in system.run("cat", "/proc/1/status").stdout
    assert "--unified-memory" in arguments


def test_only_the_privileged_sampler_reads_every_process(system):
    need_program("socat")
    system.start()
    system.run("systemd-run", "--uid=nobody", "sleep", "infinity")
    target = {"device": "d", "source": "fdinfo", "pci": "0000:03:00.0", "partition": False,
              "size": GIB}
    line = json.dumps({"host_root": "", "targets": [target]}) + "\n"
    privileged = ["socat", "-t", "60", "-", "UNIX-CONNECT:/run/gpumem/sampler.sock"]

    def source(*command):
        reply = system.run(*command, user="gpumem", input=line).stdout
        return json.loads(reply)["samples"][0]["source"]

    assert source(*privileged) == "fdinfo"
    assert source(installed("pkglibexecdir", "gpumem-sampler")) == "fdinfo-partial"
    assert "denied" in system.run(*privileged, user="nobody", input=line, status=1).stderr
