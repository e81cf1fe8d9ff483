"""A GPU that is bound or unbound is noticed without being asked.

The daemon runs in namespaces of its own, where the test stands in for udev.
"""

import sys

import pytest

from harness import GIB, amd_card, need_program, run, simulated, wait_until

# sd-device listens only where udev seems to run.
WITH_UDEV = 'mount -t tmpfs none /run && mkdir /run/udev && touch /run/udev/control && exec "$@"'

ANNOUNCE = """
import socket, sys
KOBJECT_UEVENT, UDEV_GROUP = 15, 2
with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, KOBJECT_UEVENT) as netlink:
    netlink.sendto("".join(line + chr(0) for line in sys.argv[1:]).encode(), (0, UDEV_GROUP))
"""


def announce(daemon, action, card):
    path = f"/devices/pci0000:00/{card.pci}"
    run([
        need_program("nsenter"), f"--target={daemon.process.pid}", "--user", "--net",
        "--preserve-credentials", sys.executable, "-IS", "-c", ANNOUNCE,
        f"{action}@{path}", f"ACTION={action}", f"DEVPATH={path}", "SUBSYSTEM=pci",
        "PCI_CLASS=30000", "SEQNUM=1",
    ])


def test_binding_and_unbinding_bring_a_rescan_and_drop_no_client(gpumemd):
    isolated = [
        need_program("unshare"), "--map-root-user", "--net", "--mount", "sh", "-c", WITH_UDEV, "sh",
    ]
    if run([*isolated, "true"], status=None).returncode:
        pytest.skip("this user may not make namespaces")
    first, second = amd_card(8 * GIB), amd_card(8 * GIB, pci="0000:04:00.0")
    daemon = gpumemd(drivers=[simulated.rocr(first)], start=False)
    daemon.start(under=isolated)
    client = daemon.connect()

    def served():
        return [device["id"] for device in client.call("ListDevices")["devices"]]

    simulated.rocr(first, second).install(daemon)
    announce(daemon, "bind", second)
    wait_until(lambda: served() == [first.pci, second.pci], "the new card")

    first.unplug()
    simulated.rocr(second).install(daemon)
    announce(daemon, "unbind", first)
    wait_until(lambda: served() == [second.pci], "the lost card to go")
