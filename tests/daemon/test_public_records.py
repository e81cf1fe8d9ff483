"""Devices whose owners published clinfo's whole output, each replayed by the simulated driver."""

import dataclasses

import pytest

from harness import GIB, Card, assert_limits_hold, simulated
from harness.host import AMD, NVIDIA

GITHUB = "https://github.com/"
ARM = 0x13B5


@dataclasses.dataclass
class Record:
    source: str
    family: str
    name: str
    version: str
    global_mem_size: int
    max_alloc_size: int
    alignment_bits: int
    board_name: str = ""
    unified_memory: bool = False
    vendor: int = AMD
    vram: int = 0  # where it is known


RECORDS = {
    "r9-390x": Record(
        GITHUB + "ROCm/legacy-rocm-build/issues/484",
        "catalyst", "Hawaii", "2906.7", 7392280576, 4244635648, 2048,
        "AMD Radeon (TM) R9 390 Series", vram=8 * GIB,
    ),
    "kaveri": Record(
        GITHUB + "weichen8157/HSA_microbench/blob/aeb38283f4ec/clinfo.txt",
        "catalyst", "Spectre", "1598.5 (VM)", 3063939072, 1347158016, 2048,
        "AMD Radeon(TM) R7 Graphics", unified_memory=True,
    ),
    "polaris-10": Record(
        GITHUB + "ROCm/ROCm/issues/1094",
        "rocr", "gfx803", "3098.0 (HSA1.1,LC)", 8589934592, 7301444403, 1024,
        "Ellesmere [Radeon RX 470/480/570/570X/580/580X/590]",
    ),
    "rx-6700-xt": Record(
        GITHUB + "ROCm/ROCm/issues/1516",
        "rocr", "gfx1031", "3275.0 (HSA1.1,LC)", 12868124672, 10937905968, 1024,
        "Device 73df", vram=12 * GIB,
    ),
    "ryzen-2500u": Record(
        GITHUB + "ROCm/ROCm/issues/940",
        "rocr", "gfx902-xnack", "2783.0 (HSA1.1,LC)", 7360856064, 6256727654, 1024,
        "AMD Ryzen 5 2500U with Radeon Vega Mobile Gfx", unified_memory=True,
    ),
    "ryzen-5800hs": Record(
        GITHUB + "husmen/DepthZNCC/blob/767672f4c655/clinfo.md",
        "pal", "gfx90c", "3516.0 (PAL,HSAIL)", 12980584448, 10577156505, 2048,
        "AMD Radeon(TM) Graphics", unified_memory=True,
    ),
    "rtx-3090": Record(
        GITHUB + "spikedoanz/tinygrad/blob/374046480ad2/examples/openpilot/diff.md",
        "nvidia", "NVIDIA GeForce RTX 3090", "550.67", 25422266368, 6355566592, 4096,
        vendor=NVIDIA, vram=24 * GIB,
    ),
    "rx-6700-xt-rusticl": Record(
        GITHUB + "xmrig/xmrig/issues/3335",
        "rusticl", "AMD Radeon RX 6700 XT (navi22, LLVM 15.0.7, DRM 3.54, 6.5.0-1-rt-amd64)",
        "23.1.7-1", 12884901888, 2147483648, 4096, vram=12 * GIB,
    ),
    "ryzen-v1605b-clover": Record(
        GITHUB + "xmrig/xmrig/issues/2676",
        "clover",
        "AMD Ryzen Embedded V1605B with Radeon Vega Gfx "
        "(RAVEN, DRM 3.41.0, 5.13.19-2-MANJARO, LLVM 12.0.1)",
        "21.2.3", 3221225472, 2254857830, 32768,
    ),
    "cortex-a55": Record(
        GITHUB + "bbaranoff/OrangePi5-OpenCL/blob/c673f845d351/clinfo.txt",
        "pocl", "pthread-cortex-a55", "1.8", 5915258880, 2147483648, 1024,
        unified_memory=True, vendor=ARM,
    ),
}

FAMILIES = {
    "catalyst": (simulated.catalyst, {}),
    "pal": (simulated.pal, {}),
    "rocr": (simulated.rocr, {}),
    "nvidia": (simulated.nvidia, {}),
    "rusticl": (simulated.rusticl_gpu, {"extensions": []}),
    "clover": (simulated.clover_gpu, {}),
    "pocl": (
        simulated.unknown,
        {"platform": "Portable Computing Language", "type": simulated.CPU, "extensions": []},
    ),
}


def replay(record):
    family, traits = FAMILIES[record.family]
    pci = None if record.family == "pocl" else "0000:03:00.0"
    kernel_driver = "amdgpu" if record.vendor == AMD and record.vram else None
    size = record.vram or record.global_mem_size
    return family(
        Card(record.name, size, record.vendor, pci, kernel_driver),
        model="fixed", address_bits=64, version=record.version, board_name=record.board_name,
        memory=record.global_mem_size, max_alloc=record.max_alloc_size,
        alignment_bits=record.alignment_bits, unified_memory=record.unified_memory, **traits,
    )


@pytest.mark.parametrize("record", RECORDS.values(), ids=RECORDS.keys())
def test_a_real_device_gets_sane_limits(gpumemd, record):
    daemon = gpumemd(drivers=[replay(record)])
    assert daemon.problems() == []
    [device] = daemon.devices()
    assert device["name"] in (record.name, record.board_name)
    assert device["unified_memory"] == record.unified_memory
    assert device["drivers"][0]["family"] == record.family

    limits = assert_limits_hold(daemon)
    assert limits["heap_size"] == record.global_mem_size
    assert limits["max_alloc_size"] == record.max_alloc_size
    assert (limits["host_memory_size"] is not None) == record.unified_memory
    assert daemon.handed_out() == {}

    fit = daemon.fit(record.global_mem_size - GIB)
    assert fit["passes"] == 1 and fit["alignment"] == record.alignment_bits // 8
