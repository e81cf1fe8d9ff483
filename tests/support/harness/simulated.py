"""Simulated OpenCL drivers, which the real loader loads.

    card = h100()
    daemon = gpumemd(drivers=[nvidia(card), Nvml(card)])

Each family takes cards, and traits for all of them; card.seen(**traits) sets one card's.
libraries.py describes `faults`.
"""

from .cards import View
from .drivers import Driver
from .libraries import SimulatedLibrary
from .queries import AMD_QUERIES, KHRONOS_PCI, KHRONOS_UUID, NVIDIA_QUERIES
from .queries import device_answers, platform_answers
from .sizes import GIB, KIB, MIB

CPU, GPU, ACCELERATOR = 2, 4, 8
USE_HOST_PTR, ALLOC_HOST_PTR, UNRESTRICTED_SIZE_INTEL = 1 << 3, 1 << 4, 1 << 23

# Every trait. A value that is a function is called with the card.
TRAITS = {
    # The platform.
    "platform": "Simulated",
    "platform_version": "OpenCL 3.0",
    "vendor": "Simulated",
    "functions": [],  # extension functions that it offers
    "filters": [],  # the variables that hide devices, in the order applied
    "table_ends_at_2_2": False,
    # What a device says of itself.
    "name": lambda card: card.name,  # text or bytes
    "board_name": lambda card: card.name,
    "vendor_id": lambda card: card.vendor,
    "pci": lambda card: card.pci,
    "uuid": lambda card: card.uuid,
    "visible_as": None,  # its name in a filter
    "version": "1.0",  # CL_DRIVER_VERSION
    "device_version": "OpenCL 1.2",
    "type": GPU,
    "extensions": [],
    "tells_domain": True,
    "tells_free_memory": False,
    "compute_units": 32,
    "alignment_bits": 1024,
    "unified_memory": False,
    "svm": False,
    "answers": {},  # query number: bytes, or None for an error
    "fault_point": None,  # reached by every query of this device
    # Its figures; see tests/support/sim/figures.c.
    "model": "fixed",  # or capped, rocr
    "memory": lambda card: card.capacity,
    "reports_free": False,  # `memory` is at most what is free when the driver starts
    "max_alloc": lambda card: card.capacity // 4,
    "address_bits": 64,
    "heap_variable": None,
    "alloc_variable": None,
    "pointer_variable": None,
    "heap_percent": 100,
    "alloc_percent": 100,
    "vm": True,
    "shared_memory": 0,  # an APU reports half of it
    "ceiling_32": 3 * GIB,  # of one buffer, in each pointer mode
    "ceiling_64": 64 * GIB,
    # How it allocates.
    "context_overhead": 0,
    "lazy": False,  # a buffer takes memory, or fails, at its first use
    "accepts_any_buffer": False,
    "exempting_flags": 0,  # which lift the limit on one buffer
    "first_device_judges": False,
    "host_pointers_stay_in_host": False,
    "spills": False,  # to the host's memory, when the card is full
    "largest_working_buffer": None,
    "kernel_offsets_wrap_at": None,
    "late_callback_ms": 0,
}


class SimulatedDriver(SimulatedLibrary):
    """`icd` names its files. Installing another with the same name updates the driver."""

    def __init__(self, family, *cards, icd=None, faults=None, **traits):
        self.name = icd or family["icd"]
        super().__init__("tests/support/sim/icd.so", f"libsim-{self.name}.so", faults)
        self.cards = list(cards)
        self.traits = _merge(TRAITS, family["traits"], traits)

    def install(self, machine):
        super().install(machine)
        Driver(self.name, self.library).install(machine)

    def uninstall(self):
        (self.machine.vendors / f"{self.name}.icd").unlink()

    def describe(self):
        return {
            "info": platform_answers(self.traits),
            "functions": dict.fromkeys(self.traits["functions"], True),
            "filters": self.traits["filters"],
            "table_ends_at_2_2": self.traits["table_ends_at_2_2"],
            "devices": [self._describe_device(card) for card in self.cards],
        }

    def _describe_device(self, shown):
        view = shown if isinstance(shown, View) else shown.seen()
        view.card.install(self.machine)
        traits = {
            name: value(view.card) if callable(value) else value
            for name, value in _merge(self.traits, view.traits).items()
        }
        return {**traits, "info": device_answers(traits), "card": view.card.describe()}


def _merge(traits, *changes):
    merged = dict(traits)
    for change in changes:
        assert change.keys() <= merged.keys(), f"no such trait: {change.keys() - merged.keys()}"
        merged.update(change)
    return merged


def _family(icd, *common, **traits):
    described = {"icd": icd, "traits": _merge(TRAITS, *common, traits)}
    return lambda *cards, **options: SimulatedDriver(described, *cards, **options)


# A driver that gpumem has never heard of.
unknown = _family("unknown", extensions=[KHRONOS_PCI])

_ORDINAL = {"variable": "GPU_DEVICE_ORDINAL"}
_AMD = {
    "platform": "AMD Accelerated Parallel Processing",
    "platform_version": "OpenCL 2.1 AMD-APP",
    "vendor": "Advanced Micro Devices, Inc.",
    "extensions": [AMD_QUERIES],
    "filters": [_ORDINAL],
    "table_ends_at_2_2": True,
    "tells_free_memory": True,
    "heap_variable": "GPU_MAX_HEAP_SIZE",
    "alloc_variable": "GPU_SINGLE_ALLOC_PERCENT",
    "alloc_percent": 85,
    "exempting_flags": USE_HOST_PTR | ALLOC_HOST_PTR,
    "host_pointers_stay_in_host": True,
}
_CAPPED = {
    "model": "capped", "pointer_variable": "GPU_FORCE_64BIT_PTR", "alignment_bits": 2048,
}
_CATALYST = {"address_bits": 32, "alloc_percent": 75, "ceiling_64": 4048 * MIB}
_BEFORE_RENAME = {"alloc_variable": "GPU_MAX_ALLOC_PERCENT"}

catalyst = _family("catalyst", _AMD, _CAPPED, _CATALYST, version="1800.8 (VM)")
catalyst_before_rename = _family(
    "catalyst", _AMD, _CAPPED, _CATALYST, _BEFORE_RENAME, version="1445.5 (VM)"
)
# For cards before GCN, which have no 64-bit mode.
catalyst_without_vm = _family(
    "catalyst", _AMD, _CAPPED, _CATALYST, _BEFORE_RENAME,
    version="CAL 1.4.1417", vm=False, heap_percent=50, alloc_percent=25, pointer_variable=None,
)
pal = _family("pal", _AMD, _CAPPED, version="3516.0 (PAL,HSAIL)", svm=True, pointer_variable=None)

_ROCR = {
    "model": "rocr",
    "device_version": "OpenCL 2.0",
    "filters": [
        {"variable": "ROCR_VISIBLE_DEVICES", "empty_hides_all": True, "reorders": True}, _ORDINAL,
    ],
    "svm": True,
    "spills": True,
}
rocr = _family("rocr", _AMD, _ROCR, version="3614.0 (HSA1.1,LC)")
rocr_before_6_1 = _family("rocr", _AMD, _ROCR, version="3581.0 (HSA1.1,LC)", heap_variable=None)

nvidia = _family(
    "nvidia",
    platform="NVIDIA CUDA",
    platform_version="OpenCL 3.0 CUDA",
    vendor="NVIDIA Corporation",
    version="580.178.04",
    device_version="OpenCL 3.0 CUDA",
    extensions=[NVIDIA_QUERIES, KHRONOS_UUID, KHRONOS_PCI],
    functions=["clCreateBufferNV"],
    filters=[{"variable": "CUDA_VISIBLE_DEVICES", "empty_hides_all": True, "reorders": True}],
    visible_as=lambda card: card.nvidia_uuid,
    alignment_bits=4096,
    svm=True,
    compute_units=132,
    context_overhead=518 * MIB,
    lazy=True,
    accepts_any_buffer=True,
)

# Parts before Xe-HPC, such as Arc A.
intel = _family(
    "intel",
    platform="Intel(R) OpenCL Graphics",
    vendor="Intel(R) Corporation",
    version="24.39.31294",
    device_version="OpenCL 3.0 NEO",
    extensions=[KHRONOS_UUID, KHRONOS_PCI, "cl_intel_unified_shared_memory"],
    functions=[
        "clHostMemAllocINTEL", "clDeviceMemAllocINTEL", "clSharedMemAllocINTEL", "clMemFreeINTEL",
        "clMemBlockingFreeINTEL", "clCreateBufferWithPropertiesINTEL",
        "clCreateImageWithPropertiesINTEL",
    ],
    filters=[{"variable": "ZE_AFFINITY_MASK"}],
    memory=lambda card: card.size * 95 // 100 // (4 * KIB) * (4 * KIB),
    max_alloc=lambda card: min(card.size * 95 // 200, 4 * GIB - 8 * KIB),
    svm=True,
    exempting_flags=UNRESTRICTED_SIZE_INTEL,
    first_device_judges=True,
    kernel_offsets_wrap_at=4 * GIB,
)

# Mesa on a GPU. drivers.py has the real ones, on the CPU.
rusticl_gpu = _family(
    "rusticl-gpu",
    platform="rusticl",
    vendor="Mesa/X.org",
    version="23.1.7",
    device_version="OpenCL 3.0 ",
    extensions=[KHRONOS_PCI],
    functions=["clSVMAllocARM", "clSVMFreeARM", "clEnqueueSVMFreeARM"],
    max_alloc=lambda card: min(card.size // 4, 2 * GIB),
    lazy=True,
)
clover_gpu = _family(
    "clover-gpu", platform="Clover", platform_version="OpenCL 1.1 Mesa 21.2.3", vendor="Mesa",
    version="21.2.3", device_version="OpenCL 1.1 Mesa 21.2.3", lazy=True,
)
