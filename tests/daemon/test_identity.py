"""A device is a card, not an index."""

import pytest

from harness import GIB, Nvml, amd_card, h100, intel_card, nvidia_card, pocl, simulated
from harness.queries import KHRONOS_PCI, NVIDIA_QUERIES


def by_id(daemon, field="name"):
    return {device["id"]: device[field] for device in daemon.devices()}


def update(daemon, driver):
    driver.install(daemon)
    daemon.restart()


class TestIds:
    def test_the_id_is_the_uuid_else_the_address(self, gpumemd):
        green, red = h100(), amd_card(8 * GIB)
        daemon = gpumemd(drivers=[simulated.nvidia(green), simulated.rocr(red)])
        assert by_id(daemon, "pci") == {green.uuid: green.pci, red.pci: red.pci}
        assert by_id(daemon, "uuid") == {green.uuid: green.uuid, red.pci: None}

    def test_a_device_answers_to_its_uuid_and_its_address(self, gpumemd):
        card = h100("0000:c1:00.0")
        daemon = gpumemd(drivers=[simulated.nvidia(card, h100())])
        for name in (card.uuid, card.uuid.upper(), card.pci, card.pci.upper()):
            assert daemon.limits(name)["device"] == card.uuid
        assert daemon.error("GetLimits", device="0").name == "NoSuchDevice"

    @pytest.mark.parametrize("family", [simulated.nvidia, simulated.rocr, simulated.clover_gpu],
                             ids=["uuid", "address", "name"])
    def test_ids_and_policy_survive_reordering_and_an_update(self, gpumemd, family):
        make = nvidia_card if family is simulated.nvidia else amd_card
        small, large = make(4 * GIB, "small", "0000:01:00.0"), make(8 * GIB, "big", "0000:02:00.0")
        daemon = gpumemd(drivers=[family(small, large)])
        before = by_id(daemon)
        [large_id] = [key for key, name in before.items() if name == "big"]
        daemon.configure(f"[device it]\nmatch_id = {large_id}\nheap_size = 6G\n")

        update(daemon, family(large, small, version="9999.0 (HSA1.1,LC)"))
        assert by_id(daemon) == before
        assert daemon.limits(large_id)["heap_size"] == 6 * GIB

    def test_the_id_survives_the_versions_in_a_mesa_name(self, gpumemd):
        def mesa(versions):
            return simulated.clover_gpu(card, name=f"AMD Radeon RX 6700 XT (navi22, {versions})")

        card = amd_card(12 * GIB)
        daemon = gpumemd(drivers=[mesa("LLVM 15.0.7, DRM 3.54, 6.5.0-1-rt-amd64")])
        before = by_id(daemon, "size")
        update(daemon, mesa("LLVM 17.0.6, DRM 3.57, 6.8.0-1-amd64"))
        assert by_id(daemon, "size") == before

    def test_policy_by_address_outlasts_an_update_that_brings_a_uuid(self, gpumemd):
        card = nvidia_card(8 * GIB)
        old = simulated.nvidia(card, version="470.57", extensions=[NVIDIA_QUERIES])
        daemon = gpumemd(f"[device it]\nmatch_id = {card.pci}\nheap_size = 1G\n", [old])
        assert daemon.limits()["device"] == card.pci
        update(daemon, simulated.nvidia(card))
        assert daemon.limits(card.pci)["heap_size"] == GIB


class TestTwins:
    def test_identical_cards_stay_apart(self, gpumemd):
        cards = [nvidia_card(2 * GIB, "GeForce GTX 750 Ti", f"0000:0{bus}:00.0") for bus in (3, 4)]
        driver = simulated.nvidia(
            *cards, version="352.63", extensions=[NVIDIA_QUERIES], tells_domain=False
        )
        assert by_id(gpumemd(drivers=[driver]), "pci") == {card.pci: card.pci for card in cards}

    def test_twins_with_nothing_to_tell_them_by_stay_apart(self, gpumemd):
        daemon = gpumemd(drivers=[pocl(devices=2)])
        before = by_id(daemon)
        daemon.restart()
        assert len(before) == 2 and by_id(daemon) == before

    def test_cards_that_claim_one_uuid_stay_apart(self, gpumemd):
        first, second = intel_card(8 * GIB), intel_card(8 * GIB, pci="0000:05:00.0")
        daemon = gpumemd(drivers=[simulated.intel(first, second, uuid=first.uuid)])
        before = by_id(daemon, "pci")
        assert sorted(before.values()) == [first.pci, second.pci]
        update(daemon, simulated.intel(second, first, uuid=first.uuid))
        assert by_id(daemon, "pci") == before

    def test_partitions_that_share_an_address_stay_apart(self, gpumemd):
        card = amd_card(192 * GIB, "AMD Instinct MI300X")
        parts = [card.partition(card.name, 24 * GIB) for _ in range(8)]
        daemon = gpumemd(drivers=[simulated.rocr(*parts)])
        assert len(by_id(daemon)) == 8
        for device in daemon.devices():
            assert device["partition"] and device["physical_size"] != card.size
            assert daemon.limits(device["id"])["heap_size"] == 24 * GIB
        assert daemon.error("GetLimits", device=card.pci).name == "NoSuchDevice"


class TestAddresses:
    def test_the_domain_that_amd_omits_is_found_in_sysfs(self, gpumemd):
        card = amd_card(8 * GIB, pci="0002:83:00.0")
        [device] = gpumemd(drivers=[simulated.rocr(card)]).devices()
        assert (device["pci"], device["physical_size"]) == (card.pci, card.size)

    def test_cards_that_differ_only_in_domain_are_told_apart_through_kfd(self, gpumemd):
        cards = [amd_card((n + 1) * GIB, "MI300A", f"000{n}:02:00.0") for n in (2, 0, 3, 1)]
        daemon = gpumemd(drivers=[simulated.rocr(*cards)])
        assert by_id(daemon, "size") == {card.pci: card.size for card in cards}

    def test_with_nothing_to_tell_the_domain_by_the_address_is_unknown(self, gpumemd):
        cards = [amd_card(GIB, "twin", f"000{n}:02:00.0", kfd=False) for n in range(4)]
        daemon = gpumemd(drivers=[simulated.pal(*cards)])
        assert list(by_id(daemon, "pci").values()) == [None] * 4

    def test_an_address_of_zeros_is_unknown(self, gpumemd):
        cards = [amd_card(GIB, name, None, None) for name in ("one", "other")]
        daemon = gpumemd(drivers=[simulated.unknown(*cards, extensions=[KHRONOS_PCI])])
        assert list(by_id(daemon, "pci").values()) == [None, None]

    def test_a_uuid_of_zeros_is_unknown(self, gpumemd):
        card = intel_card(8 * GIB)
        daemon = gpumemd(drivers=[simulated.intel(card, uuid="0" * 32)])
        assert by_id(daemon, "uuid") == {card.pci: None}


class TestSeveralDrivers:
    def test_one_card_has_one_heap_and_limits_for_each_driver(self, gpumemd):
        card = amd_card(12 * GIB, "RX 6700 XT")
        drivers = [simulated.rocr(card, memory=12_868_124_672), simulated.rusticl_gpu(card)]
        daemon = gpumemd(drivers=drivers)
        [device] = daemon.devices()
        assert (device["size"], len(device["drivers"])) == (12_884_901_888, 2)
        assert daemon.limits(platform="rusticl")["max_alloc_size"] == 2 * GIB
        assert daemon.limits(platform=drivers[0].traits["platform"])["max_alloc_size"] > 11 * GIB
        least = daemon.limits()
        assert (least["heap_size"], least["max_alloc_size"]) == (12_868_124_672, 2 * GIB)
        assert len(daemon.call("GetCapacity")["capacity"]) == 1

    def test_two_of_amds_runtimes_on_one_card_are_one_device(self, gpumemd):
        card = amd_card(8 * GIB)
        [device] = gpumemd(drivers=[simulated.rocr(card), simulated.pal(card)]).devices()
        assert sorted(driver["family"] for driver in device["drivers"]) == ["pal", "rocr"]

    def test_one_driver_registered_twice_shows_each_card_once(self, gpumemd):
        card = amd_card(8 * GIB)
        daemon = gpumemd(drivers=[simulated.rocr(card), simulated.rocr(card, icd="second")])
        assert list(by_id(daemon)) == [card.pci]

    def test_so_does_one_that_gives_no_address(self, gpumemd):
        card = amd_card(8 * GIB, pci=None, kernel_driver=None)
        twice = [simulated.clover_gpu(card), simulated.clover_gpu(card, icd="second")]
        assert len(gpumemd(drivers=twice).devices()) == 1

    def test_opencl_and_nvml_show_one_device(self, gpumemd):
        card = h100()
        [device] = gpumemd(drivers=[simulated.nvidia(card), Nvml(card)]).devices()
        assert (device["size"], device["physical_size"]) == (card.capacity, card.size)
        assert [driver["family"] for driver in device["drivers"]] == ["nvidia", "cuda"]

    def test_a_possible_duplicate_is_flagged_and_an_admin_can_join_it(self, gpumemd):
        card = amd_card(8 * GIB)
        other = amd_card(8 * GIB, "other", "0000:04:00.0")
        daemon = gpumemd(drivers=[simulated.rocr(card, other), simulated.clover_gpu(card)])
        [double] = by_id(daemon).keys() - {card.pci, other.pci}
        [problem] = daemon.problems()
        assert double in problem and "same_as" in problem

        daemon.configure(f"[device double]\nmatch_id = {double}\nsame_as = {card.pci}\n")
        daemon.call("Reload")
        assert {key: len(drivers) for key, drivers in by_id(daemon, "drivers").items()} == {
            card.pci: 2, other.pci: 1,
        }
        assert daemon.problems() == []

    def test_an_alias_cannot_join_two_cards_of_one_driver(self, gpumemd):
        first, second = amd_card(GIB), amd_card(GIB, pci="0000:04:00.0")
        config = f"[device wrong]\nmatch_id = {second.pci}\nsame_as = {first.pci}\n"
        daemon = gpumemd(config, [simulated.rocr(first, second)])
        assert len(daemon.devices()) == 2
        assert any("same_as" in problem for problem in daemon.problems())


class TestMig:
    @pytest.fixture
    def card(self):
        card = h100()
        card.partition(f"{card.name} MIG 1g.10gb", 10 * GIB)
        card.partition(f"{card.name} MIG 3g.40gb", 40 * GIB)
        return card

    def test_each_slice_has_its_own_size(self, gpumemd, card):
        daemon = gpumemd(drivers=[simulated.nvidia(*card.partitions), Nvml(card)])
        sizes = {part.uuid: part.size for part in card.partitions}
        assert by_id(daemon, "size") == by_id(daemon, "physical_size") == sizes
        assert all(by_id(daemon, "partition").values())

    def test_a_lone_slice_does_not_get_its_parents_size(self, gpumemd, card):
        daemon = gpumemd(drivers=[simulated.nvidia(card.partitions[0]), Nvml(card)])
        assert daemon.limits(card.partitions[0].uuid)["heap_size"] == 10 * GIB
        assert card.size not in by_id(daemon, "physical_size").values()

    def test_a_slice_that_nvml_may_not_read_has_an_unknown_physical_size(self, gpumemd, card):
        nvml = Nvml(card, faults={"memory": {"error": 4}})
        [device] = gpumemd(drivers=[simulated.nvidia(card.partitions[0]), nvml]).devices()
        assert (device["size"], device["physical_size"]) == (10 * GIB, None)


@pytest.mark.parametrize("raw, clean", [
    (b"\xf8NVIDIA GeForce RTX 3090", "?NVIDIA GeForce RTX 3090"),
    (b"Iris\0junk after the end", "Iris"),
    (b"   padded name \t ", "padded name"),
    (b"red\x1b[31m\nline", "red?[31m?line"),
    ("Grafikkarte für 20 €".encode(), "Grafikkarte für 20 €"),
])
def test_a_name_is_cleaned_before_it_is_shown_or_matched(gpumemd, raw, clean):
    pattern = clean.replace("[", "?")
    driver = simulated.unknown(amd_card(8 * GIB), name=raw)
    daemon = gpumemd(f"[device it]\nmatch_name = {pattern}\nheap_size = 1G\n", [driver])
    assert daemon.devices()[0]["name"] == clean
    assert daemon.limits()["heap_size"] == GIB
