"""The load sensor, by itself and under the real Grid Engine as Debian packages it."""

import re
import socket
from pathlib import Path

import pytest

from harness import GIB, amd_card, helper, need_program, other_user, staged, wait_until
from harness.sandbox import HOST_NAME, Sandbox, relocated, write_script
from harness.simulated import rocr

DEFAULTS = Path("/usr/share/gridengine")

# A new cell, in the places where the packaged programs look.
SET_UP = f"""
set -e
mount -t tmpfs tmpfs /var/spool/gridengine
mount -t tmpfs tmpfs /var/lib/gridengine/default
cd /var/lib/gridengine/default
mkdir common /var/spool/gridengine/spooldb /var/spool/gridengine/qmaster /var/spool/gridengine/execd
sed 's/^admin_user.*/admin_user none/' {DEFAULTS}/default-bootstrap > common/bootstrap
echo {HOST_NAME} > common/act_qmaster
{DEFAULTS}/scripts/init_cluster /var/lib/gridengine default /var/spool/gridengine/spooldb root
"""


@pytest.fixture
def daemon(gpumemd):
    """8 and 4 GiB, of which 6 and 4 are available."""
    cards = [amd_card(size * GIB, pci=f"0000:0{size}:00.0") for size in (8, 4)]
    daemon = gpumemd(drivers=[rocr(*cards)])
    daemon.call("Reserve", size=2 * GIB, name="job", devices=[cards[0].pci])
    return daemon


def test_each_line_gets_a_report_through_a_restart(daemon):
    sensor = daemon.spawn([staged("bindir", "gpumemctl"), "grid-engine-sensor"])

    def report():
        print(file=sensor.stdin, flush=True)
        assert sensor.stdout.readline() == "begin\n"
        lines = [line.split(":") for line in iter(sensor.stdout.readline, "end\n")]
        assert {host for host, _, _ in lines} == {socket.gethostname()}
        return {name.removeprefix("gpumem_"): int(value) for _, name, value in lines}

    healthy = {"free": 6 * GIB, "total_free": 10 * GIB, "heap": 12 * GIB, "error": 0}
    assert report() == healthy
    daemon.stop()
    assert report() == {"error": 1}
    daemon.start()
    assert report() == healthy
    assert sensor.communicate("quit\n\n")[0] == "" and sensor.returncode == 0


def test_a_host_name_cannot_break_the_format(daemon):
    daemon.ctl("grid-engine-sensor", "--host", "a:b", status=2)


def configure(sandbox, sensor):
    def load(option, name, text):
        (sandbox.directory / name).write_text(f"{text}\n")
        sandbox.run(["qconf", option, name])

    def changed(text, **settings):
        for key, value in settings.items():
            text = re.sub(rf"^{key}\s.*", f"{key} {value}", text, flags=re.M)
        return text

    shipped = staged("pkgdatadir", "grid-engine/complexes").read_text()
    load("-Mc", "complexes", f"{sandbox.output('qconf', '-sc')}\n{shipped}")
    load("-Aconf", HOST_NAME, f"load_sensor {sensor}\nload_report_time 00:00:01")
    scheduler = sandbox.output("qconf", "-ssconf")
    load("-Msconf", "scheduler", changed(scheduler, schedule_interval="0:0:1"))
    template = sandbox.output("qconf", "-sq")
    load("-Aq", "queue", changed(
        template, qname="all.q", hostlist=HOST_NAME, pe_list="NONE", load_thresholds="NONE",
        shell="/bin/sh", slots=4,
    ))
    sandbox.run(["qconf", "-as", HOST_NAME])


def test_grid_engine_places_jobs_by_it(daemon, workdir):
    for program in ("sge_qmaster", "sge_execd", "qconf"):
        need_program(program)
    if not (DEFAULTS / "scripts/init_cluster").exists():
        pytest.skip("this Grid Engine is not Debian's")
    user = other_user()
    workdir.chmod(0o777)
    sensor = write_script(workdir / "sensor", relocated(helper("grid-engine-sensor").read_text()))

    with Sandbox(workdir, GPUMEM_SOCKET=daemon.socket_path, SGE_ND=1) as sandbox:
        def loads():
            return dict(re.findall(r"hl:gpumem_(\w+)=(\S+)", sandbox.output("qhost", "-F")))

        def submit(size):
            request = f"gpumem_free={size},gpumem_total_free={size}"
            sandbox.run(["qsub", "-cwd", "-b", "y", "-l", request, "touch", size], user=user)

        sandbox.run(["sh", "-c", SET_UP])
        sandbox.serve("qmaster", ["sge_qmaster"])
        wait_until(lambda: sandbox.output("qconf", "-sh", status=None) == HOST_NAME, "qmaster")
        configure(sandbox, sensor)
        sandbox.serve("execd", ["sge_execd"])
        assert wait_until(loads, "the first report") == {
            "free": "6.000G", "total_free": "10.000G", "heap": "12.000G", "error": "0.000000",
        }

        consumable = ["exechost", "complex_values", "gpumem_total_free=12G", HOST_NAME]
        sandbox.run(["qconf", "-mattr", *consumable])
        submit("7G")
        submit("5G")
        wait_until((workdir / "5G").exists, "the job that fits")
        assert not (workdir / "7G").exists()
        daemon.call("Release", name="job")
        wait_until((workdir / "7G").exists, "the job that fits now")

        daemon.stop()
        wait_until(lambda: loads() == {"error": "1.000000"}, "the figures to be withdrawn")
