"""A card is promised once, and its jobs go on, whatever its drivers call it."""

import pytest

from harness import GIB, amd_card, simulated
from harness.queries import AMD_QUERIES, KHRONOS_PCI, KHRONOS_UUID
from harness.reserving import FIRST, SECOND, capacity, grants, reservations, reserve
from server import unmeasured_card

NO_PLATFORM = {"error": -1001}
UPDATES = {
    "rescan": lambda daemon: daemon.call("Rescan"),
    "restart": lambda daemon: daemon.restart(),
    "kill": lambda daemon: (daemon.kill(), daemon.start()),
}


@pytest.fixture(params=UPDATES)
def update(request):
    """Makes the daemon probe its drivers again."""
    return UPDATES[request.param]


@pytest.mark.parametrize("broken", [0, 1])
def test_a_card_with_two_uuids_is_promised_once_while_a_driver_is_down(gpumemd, update, broken):
    card = amd_card(16 * GIB, pci=FIRST)
    drivers = [
        simulated.rocr(card, extensions=[AMD_QUERIES, KHRONOS_UUID], uuid="1" * 32),
        simulated.rusticl_gpu(card, extensions=[KHRONOS_PCI, KHRONOS_UUID], uuid="2" * 32),
    ]
    daemon = gpumemd(drivers=drivers)
    reserve(daemon, 15 * GIB, name="first")
    for faults in ({"platforms": NO_PLATFORM}, {}):
        drivers[broken].set_faults(**faults)
        update(daemon)
        assert daemon.error("Reserve", size=15 * GIB, name="second").name == "NotEnoughMemory"
        assert capacity(daemon)["available"] == GIB


@pytest.mark.parametrize("memory", [6 * GIB, None], ids=["reserved", "unreserved"])
@pytest.mark.parametrize("change", ["uuid-appears", "namer-fails"])
def test_a_job_goes_on_when_its_cards_id_changes(serve, update, change, memory):
    gpu = unmeasured_card(8)
    namer = simulated.unknown(gpu.card, icd="namer", platform="Namer", name="Named",
                              extensions=[KHRONOS_PCI, KHRONOS_UUID], max_alloc=gpu.size)
    if change == "namer-fails":
        gpu.drivers.append(namer)
    server = serve(gpu)
    job = server.job(memory, holding=2 * GIB)
    if change == "namer-fails":
        namer.set_faults(platforms=NO_PLATFORM)
    else:
        namer.install(server)
    update(server)
    [device] = server.devices()
    assert len(device["drivers"]) == (2 if change == "uuid-appears" else 1)

    assert job.take(GIB)
    child = job.child()
    assert child.take(GIB)
    assert not server.grants(5 * GIB)
    assert job.fill() + child.fill() == (memory or gpu.size)
    server.await_available(gpu.size - (memory or gpu.size))


class TestTwoDevicesThatProveToBeOneCard:
    @pytest.fixture
    def daemon(self, gpumemd):
        card, other = amd_card(8 * GIB, pci=FIRST), amd_card(8 * GIB, "Other", pci=SECOND)
        return gpumemd(drivers=[simulated.rocr(card, other), simulated.clover_gpu(card)])

    @pytest.fixture
    def double(self, daemon):
        [double] = [device["id"] for device in daemon.devices() if not device["pci"]]
        return double

    def merge(self, daemon, double):
        daemon.configure(f"[device double]\nmatch_id = {double}\nsame_as = {FIRST}\n")
        daemon.call("Reload")

    def test_a_reservation_on_both_has_one_grant(self, daemon, double, update):
        reserve(daemon, 3 * GIB, name="both", devices=[FIRST, double])
        self.merge(daemon, double)
        for _ in ("before", "after"):
            [reservation] = reservations(daemon)
            [grant] = reservation["grants"]
            assert grant["device"] == FIRST and grant["size"] >= 3 * GIB
            assert capacity(daemon)["reserved"] == grant["size"]
            update(daemon)
        resized = daemon.call("Resize", name="both", size=8 * GIB)["reservation"]
        assert grants(resized) == {FIRST: 8 * GIB} and daemon.problems() == []

    def test_undoing_it_returns_a_reservation_to_its_device(self, daemon, double):
        outer = reserve(daemon, 4 * GIB, name="outer", devices=[double])
        self.merge(daemon, double)
        reserve(daemon, GIB, name="inner", parent=outer["id"])
        daemon.configure("")
        daemon.call("Reload")
        assert [grants(each) for each in reservations(daemon)] == [{double: 4 * GIB}, {double: GIB}]
        assert [capacity(daemon, each)["reserved"] for each in (FIRST, double)] == [0, 4 * GIB]

    def test_reservations_on_each_count_together(self, daemon, double):
        reserve(daemon, 3 * GIB, name="one", devices=[FIRST])
        reserve(daemon, 4 * GIB, name="another", devices=[double])
        self.merge(daemon, double)
        assert [grants(each) for each in reservations(daemon)] == [{FIRST: 3 * GIB},
                                                                   {FIRST: 4 * GIB}]
        assert capacity(daemon)["available"] == GIB
