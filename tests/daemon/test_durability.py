"""An acknowledged reservation is not lost, whatever happens to the daemon or the card."""

import json
import os
from pathlib import Path

import pytest

from harness import GIB, Card, simulated, wait_until
from harness.reserving import (
    FIRST, HOUR_MS, NO_KNOWN_VENDOR, available, capacity, end_process, grants, plain_cards,
    reservations, reserve,
)

BOOT = Path("/proc/sys/kernel/random/boot_id").read_text().strip().replace("-", "")


@pytest.fixture
def daemon(gpumemd):
    return gpumemd(drivers=[plain_cards(8)])


def records(daemon):
    return sorted((daemon.runtime_dir / "ledger").glob("*.json"))


def edit(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def timeless(listed):
    return [{**each, "expires_in_ms": each["expires_in_ms"] is not None} for each in listed]


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_everything_survives_a_restart(daemon, end):
    client = daemon.connect(own_process=True)
    job = reserve(daemon, 3 * GIB, name="job", ttl_ms=HOUR_MS)
    daemon.call("Resize", id=job["id"], size=4 * GIB)
    reserve(client, GIB, parent=job["id"], token="once")
    reserve(daemon, GIB, name="released")
    daemon.call("Release", name="released")
    before = reservations(daemon)

    getattr(daemon, end)()
    daemon.start()
    assert timeless(reservations(daemon)) == timeless(before)
    assert reserve(daemon, GIB, token="once")["id"] == before[1]["id"]
    assert available(daemon) == 4 * GIB
    end_process(client)
    assert [each["name"] for each in reservations(daemon)] == ["job"]


def test_holders_that_died_meanwhile_are_cleared(daemon):
    client = daemon.connect(own_process=True)
    reserve(client, GIB)
    daemon.kill()
    end_process(client)
    daemon.start()
    assert (reservations(daemon), records(daemon)) == ([], [])


def test_another_process_with_the_holders_pid_is_not_the_holder(daemon):
    reserve(daemon, GIB)
    daemon.kill()
    [record] = records(daemon)
    [hold] = json.loads(record.read_text())["holds"]
    edit(record, holds=[{**hold, "started": hold["started"] - 1}])
    daemon.start()
    assert reservations(daemon) == []


def test_time_runs_on_while_the_daemon_is_down(daemon):
    reserve(daemon, GIB, name="brief", ttl_ms=200)
    daemon.kill()
    daemon.start()
    wait_until(lambda: not reservations(daemon))


def test_a_reboot_clears_the_ledger(daemon):
    reserve(daemon, GIB, name="job")
    daemon.kill()
    edit(records(daemon)[0], boot="0" * 32)
    daemon.start()
    assert (reservations(daemon), records(daemon), daemon.problems()) == ([], [], [])


def test_a_record_of_format_1_opens(gpumemd):
    daemon = gpumemd(drivers=[plain_cards(8)], start=False)
    (daemon.runtime_dir / "ledger").mkdir()
    (daemon.runtime_dir / "ledger/0000000000000007-00000000000000aa.json").write_text(json.dumps({
        "format": 1, "boot": BOOT, "id": "00000000000000aa", "serial": 7, "name": "job",
        "token": None, "uid": os.geteuid(), "groups": [], "expires_ms": None, "parent": None,
        "elastic": False, "enforced": [], "grants": [{"device": FIRST, "size": GIB}], "holds": [],
    }))
    daemon.start()
    assert reserve(daemon, GIB, name="job")["id"] == "00000000000000aa"


@pytest.mark.parametrize("damage", [
    lambda path: path.write_bytes(b""),
    lambda path: path.write_bytes(path.read_bytes()[:40]),
    lambda path: path.write_bytes(b"\0" * 300),
    lambda path: edit(path, format=2),
    lambda path: edit(path, grants=[]),
    lambda path: edit(path, id="../../etc/passwd"),
    lambda path: edit(path, serial=2**50),
])
def test_a_damaged_record_is_reported_and_the_rest_load(daemon, damage):
    job = reserve(daemon, 2 * GIB, name="damaged")
    reserve(daemon, GIB, name="inside", parent=job["id"])
    reserve(daemon, GIB, name="beside")
    daemon.kill()
    record = records(daemon)[0]
    damage(record)
    daemon.start()
    assert [each["name"] for each in reservations(daemon)] == ["inside", "beside"]
    assert available(daemon) == 6 * GIB
    [problem] = daemon.problems()
    assert str(record) in problem and record.exists()


def test_a_record_that_was_mended_loads_beside_those_made_meanwhile(daemon):
    reserve(daemon, 2 * GIB, name="mended", ttl_ms=HOUR_MS)
    [record] = records(daemon)
    edit(record, format=2)
    daemon.restart()
    reserve(daemon, GIB, name="meanwhile", ttl_ms=HOUR_MS)
    for each in records(daemon):
        edit(each, format=1, expires_ms=2**50)
    daemon.restart()
    assert (available(daemon), daemon.problems()) == (5 * GIB, [])
    for name in ("mended", "meanwhile"):
        daemon.call("Release", name=name)
    assert records(daemon) == []


def test_a_smaller_heap_revokes_nothing_and_admits_nothing(daemon):
    job = reserve(daemon, 6 * GIB, name="job")
    daemon.configure("[defaults]\nheap_size = 4G\n")
    daemon.call("Reload")
    assert (capacity(daemon)["reserved"], available(daemon)) == (6 * GIB, 0)
    assert daemon.error("Reserve", size=1).name == "NotEnoughMemory"
    daemon.call("Resize", id=job["id"], size=5 * GIB)


def test_a_card_that_vanishes_keeps_its_reservations(gpumemd):
    driver = plain_cards(8)
    daemon = gpumemd(drivers=[driver])
    job = reserve(daemon, 6 * GIB, name="job")
    driver.uninstall()
    daemon.call("Rescan")
    daemon.restart()
    assert grants(reservations(daemon)[0]) == {FIRST: 6 * GIB}
    assert daemon.error("Reserve", size=1, devices=[FIRST]).name == "NoSuchDevice"
    assert daemon.error("Resize", id=job["id"], size=7 * GIB).name == "NotEnoughMemory"
    driver.install(daemon)
    daemon.call("Rescan")
    assert available(daemon) == 2 * GIB


def test_a_reservation_follows_its_card_to_a_new_id(gpumemd):
    card = Card("Plain", 8 * GIB, NO_KNOWN_VENDOR, FIRST)
    daemon = gpumemd(drivers=[simulated.unknown(card)])
    job = reserve(daemon, 6 * GIB, name="job")
    reserve(daemon, GIB, name="inside", parent=job["id"])
    with_uuid = ["cl_khr_pci_bus_info", "cl_khr_device_uuid"]
    simulated.unknown(card, extensions=with_uuid).install(daemon)
    for update in (lambda: daemon.call("Rescan"), daemon.restart):
        update()
        assert [grants(each) for each in reservations(daemon)] == [
            {card.uuid: 6 * GIB}, {card.uuid: GIB},
        ]
        assert available(daemon, card.uuid) == 2 * GIB
