"""`gpumemctl metrics`, judged by the real promtool, node_exporter and Prometheus."""

import json
import os
import re
import shlex
import stat

import pytest

from harness import GIB, MIB, SOURCE_DIR, Nvml, need_program, nvidia_card, run, staged, wait_until
from harness.reserving import reserve
from harness.sandbox import Sandbox, relocated
from harness.simulated import nvidia, unknown

AWKWARD = 'a "b" \\n} 1 #ü'
SCRAPE = """
global: {scrape_interval: 1s}
scrape_configs: [{job_name: node, static_configs: [{targets: ["127.0.0.1:9100"]}]}]
"""


@pytest.fixture
def daemon(gpumemd):
    """A 16 GiB card with a 12 GiB heap and 1 GiB of other use, and a driver that crashes."""
    card = nvidia_card(16 * GIB, AWKWARD)
    drivers = [nvidia(card), Nvml(card), unknown(faults={"load": {"crash": True}})]
    daemon = gpumemd("[defaults]\nheap_size = 12G\n", drivers)
    card.hold(GIB)
    daemon.card = card
    return daemon


def values(text, name):
    return [float(value) for value in re.findall(rf"^gpumem_{name}(?:{{.*}})? (\S+)$", text, re.M)]


def test_the_figures_are_the_daemons(daemon):
    job = reserve(daemon, 2 * GIB, name="job")["id"]
    reserve(daemon, GIB, name="part", parent=job)
    reserve(daemon, 3 * GIB, name="other job")
    member = daemon.connect(own_process=True)
    member.call("Join", id=job)
    daemon.card.hold(2 * GIB + 256 * MIB, member.process.pid)
    daemon.error("Reserve", size=11 * GIB, name="refused")
    daemon.connect().send("Reserve", {"size": 7 * GIB, "name": "waits", "wait_ms": 600_000})
    wait_until(lambda: daemon.call("GetStatistics")["waiters"], "the waiter")

    text = daemon.ctl("metrics").stdout
    expected = {
        "up": [1], "device_size_bytes": [16 * GIB], "heap_bytes": [12 * GIB],
        "reserved_bytes": [6 * GIB + 256 * MIB], "other_use_bytes": [GIB],
        "available_bytes": [4 * GIB + 768 * MIB], "user_reserved_bytes": [5 * GIB],
        "user_used_bytes": [2 * GIB + 256 * MIB],
        "reservation_size_bytes": [GIB, 2 * GIB, 3 * GIB], "waiters": [1],
        "waiting_bytes": [7 * GIB], "grants_total": [3], "problems": [1], "problem_info": [1],
    }
    assert {name: sorted(values(text, name)) for name in expected} == expected
    assert sum(values(text, "reservation_overrun_bytes")) == 256 * MIB
    assert sum(values(text, "refusals_total")) == 1


def test_promtool_accepts_the_metrics_and_the_alerts(daemon):
    promtool = need_program("promtool")
    reserve(daemon, GIB, name=AWKWARD)
    run([promtool, "check", "metrics"], input=daemon.ctl("metrics").stdout)
    run([promtool, "test", "rules", SOURCE_DIR / "tests/schedulers/alerts_test.yml"])


def test_every_metric_is_documented_and_every_alert_has_its_metrics(daemon):
    names = set(re.findall(r"^# TYPE gpumem_(\w+)", daemon.ctl("metrics").stdout, re.M))
    page = (SOURCE_DIR / "docs/prometheus.md").read_text()
    assert {name for name in names if f"`{name}`" not in page} == set()
    alerts = staged("pkgdatadir", "prometheus/alerts.yml").read_text()
    assert set(re.findall(r"gpumem_(\w+)", alerts)) <= names


def test_the_file_is_replaced_whole_and_never_left_stale(daemon, workdir):
    path = workdir / "gpumem.prom"
    daemon.ctl("metrics", "--output", path, umask=0o077)
    assert stat.S_IMODE(path.stat().st_mode) == 0o644
    with path.open() as earlier:
        daemon.stop()
        daemon.ctl("metrics", "--output", path, status=3)
        assert values(earlier.read(), "heap_bytes") == [12 * GIB]
    assert re.findall("^[^#].*", path.read_text(), re.M) == ["gpumem_up 0"]
    assert os.listdir(workdir) == ["gpumem.prom"]


def test_a_file_that_cannot_be_written_is_an_error(daemon, workdir):
    assert "No such file" in daemon.ctl("metrics", "-o", workdir / "absent/x", status=1).stderr
    assert "not a regular file" in daemon.ctl("metrics", "-o", workdir, status=1).stderr


def test_systemd_accepts_the_units(workdir):
    units = [workdir / f"gpumem-metrics.{kind}" for kind in ("service", "timer")]
    for unit in units:
        unit.write_text(relocated(staged("systemdsystemunitdir", unit.name).read_text()))
    result = run([need_program("systemd-analyze"), "verify", "--man=no", *units])
    assert "gpumem-metrics" not in result.stderr


def run_the_service(daemon, folder, **options):
    unit = relocated(staged("systemdsystemunitdir", "gpumem-metrics.service").read_text())
    command = re.search("^ExecStart=(.*)", unit, re.M)[1].replace("${TEXTFILE_DIR}", str(folder))
    daemon.run(shlex.split(command), **options)


def test_prometheus_reads_them_through_node_exporter(daemon, workdir):
    exporter, prometheus = need_program("prometheus-node-exporter"), need_program("prometheus")
    alerts = staged("pkgdatadir", "prometheus/alerts.yml")
    (workdir / "prometheus.yml").write_text(f"{SCRAPE}rule_files: [{alerts}]\n")
    reserve(daemon, 2 * GIB, name=AWKWARD)
    run_the_service(daemon, workdir)

    with Sandbox(workdir) as sandbox:
        def query(expression):
            command = ["promtool", "query", "instant", "-o", "json", "http://127.0.0.1:9090"]
            answer = json.loads(sandbox.output(*command, expression, status=None) or "[]")
            return [(series["metric"], float(series["value"][1])) for series in answer]

        sandbox.serve("exporter", [
            exporter, "--web.listen-address=127.0.0.1:9100", "--collector.disable-defaults",
            "--collector.textfile", f"--collector.textfile.directory={workdir}",
        ])
        sandbox.serve("prometheus", [
            prometheus, "--web.listen-address=127.0.0.1:9090", "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
        ])
        [(_, available)] = wait_until(lambda: query("gpumem_available_bytes"), "the first scrape")
        assert available == 9 * GIB
        assert query("node_textfile_scrape_error")[0][1] == 0
        assert query("gpumem_device_info")[0][0]["name"] == AWKWARD
        assert query("gpumem_reservation_size_bytes")[0][0]["name"] == AWKWARD
        assert query(r'node_textfile_mtime_seconds{file=~"(.*/)?gpumem\\.prom"}')

        daemon.stop()
        run_the_service(daemon, workdir, status=3)
        wait_until(lambda: query("gpumem_up == 0"), "the failure to be scraped")
        assert query("gpumem_available_bytes") == []
