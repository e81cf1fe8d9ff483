"""Builds the Debian packages from the tarball, and installs them in a throw-away container."""

import json
import re
import shutil

import pytest

from harness import MIB, SOURCE_DIR, need_program, wait_until
from harness.container import Container
from harness.paths import temporary_directory
from harness.sources import build_step, own_build, unpack_release

pytestmark = own_build

PACKAGES = ["gpumem", "gpumem-cuda", "libgpumem-dev", "libgpumem0"]
CONFIG = "/etc/gpumem/gpumem.conf"


@pytest.fixture(scope="module")
def packages():
    """The folder that holds what dpkg-buildpackage made."""
    need_program("dh")
    with temporary_directory() as directory:
        build_step(["dpkg-buildpackage", "--no-sign"], unpack_release(directory))
        yield directory


@pytest.fixture
def system(packages):
    with Container() as container:
        for package in packages.glob("*.deb"):
            if "-dbgsym_" not in package.name:
                shutil.copy(package, container.shared)
        shutil.copy("/var/lib/dpkg/status", container.shared)
        # Build images ship a policy that starts no service. The container is to be like a server.
        container.shell("""
            mkdir -p /var/lib/dpkg/info /var/lib/dpkg/updates /shared/source
            mkdir -p /etc/apt/apt.conf.d /var/cache/apt/archives /var/lib/apt/lists /var/log/apt
            echo 'APT::Get::Assume-Yes "true";' > /etc/apt/apt.conf.d/yes
            cp /shared/status /var/lib/dpkg
            rm -f /usr/sbin/policy-rc.d
        """)
        page = (SOURCE_DIR / "docs/installing.md").read_text()
        [as_printed] = re.findall(r"^sudo (apt-get install .*)", page, re.MULTILINE)
        container.shell(f"cd /shared/source; {as_printed}")
        container.shell("dpkg --install /shared/libgpumem-dev_*.deb")
        yield container


def ask(system, command):
    return json.loads(system.run("gpumemctl", command, "--json").stdout)[command]


def test_lintian_has_no_complaint(packages):
    (changes,) = packages.glob("*.changes")
    build_step([need_program("lintian"), "--fail-on=error,warning", changes], packages)


def test_the_service_is_up_after_installing(system):
    assert system.state("gpumemd.service") == "active"
    assert system.show("gpumemd.socket", "UnitFileState") == "enabled"
    for unit in ("gpumem-verify.service", "gpumem-metrics.timer"):
        assert (system.show(unit, "UnitFileState"), system.state(unit)) == ("disabled", "inactive")
    wait_until(lambda: "1 GiB" in system.run("gpumemctl", user="nobody").stdout, "the device")
    # The distribution's own compiler, which may be older than the one that gpumem needs.
    system.shell(
        "/usr/bin/cc -o /tmp/example /usr/share/doc/libgpumem-dev/examples/example.c"
        " $(pkg-config --cflags --libs gpumem OpenCL)"
    )
    job = system.shell("HOME=/tmp gpumemctl run --memory=256M -- /tmp/example", user="nobody")
    assert "heap 256 MiB" in job.stdout


def test_an_upgrade_keeps_the_configuration_and_the_reservations(system):
    system.write(CONFIG, "[defaults]\nheap_size = 50%\n")
    system.shell("gpumemctl reload; gpumemctl rescan; gpumemctl reserve 64M --name kept")
    system.shell("systemd-run --uid=nobody gpumemctl run --memory=128M -- sleep infinity")
    wait_until(lambda: len(ask(system, "reservations")) == 2, "the job to reserve")
    before = {held["id"] for held in ask(system, "reservations")}
    old_daemon = system.show("gpumemd.service", "MainPID")
    old_socket = system.show("gpumemd.socket", "InvocationID")

    system.shell(f"""
        dpkg-deb --raw-extract /shared/gpumem_*.deb /tmp/next
        sed -i 's/^Version: .*/&+next/' /tmp/next/DEBIAN/control
        echo '# The shipped file has changed.' >> /tmp/next{CONFIG}
        dpkg-deb -Znone --build /tmp/next /tmp/next.deb
        dpkg --force-confold --install /tmp/next.deb
    """)
    assert system.show("gpumemd.service", "MainPID") not in (old_daemon, "0")
    assert system.show("gpumemd.socket", "InvocationID") == old_socket
    system.run("gpumemctl", "rescan")
    assert ask(system, "limits")[0]["heap_size"] == (512 - 64 - 128) * MIB
    assert {held["id"] for held in ask(system, "reservations")} == before


def test_removal_leaves_nothing_behind(system):
    system.shell("""
        gpumemctl rescan; gpumemctl reserve 64M
        mkdir -p /var/lib/prometheus/node-exporter
        systemctl enable gpumem-verify.service
        systemctl enable --now gpumem-metrics.timer
    """)
    metrics = "/var/lib/prometheus/node-exporter/gpumem.prom"
    wait_until(lambda: system.exists(metrics), "the metrics")
    system.shell(f"dpkg --remove {' '.join(PACKAGES)}")
    assert system.run("systemctl", "list-units", "--no-legend", "*gpumem*").stdout == ""
    assert system.exists(CONFIG) and not system.exists(metrics)
    system.shell("dpkg --purge gpumem")
    assert system.run("find", "/etc", "/run", "/usr", "/var", "-name", "*gpumem*").stdout == ""
