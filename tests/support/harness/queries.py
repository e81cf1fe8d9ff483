"""The bytes with which a simulated driver answers clGetPlatformInfo and clGetDeviceInfo."""

import struct
import uuid

from .host import split_address

AMD_QUERIES = "cl_amd_device_attribute_query"
NVIDIA_QUERIES = "cl_nv_device_attribute_query"
KHRONOS_UUID = "cl_khr_device_uuid"
KHRONOS_PCI = "cl_khr_pci_bus_info"


def _text(value):
    return (value.encode() if isinstance(value, str) else value) + b"\0"


def _uint(value):
    return struct.pack("I", value)


def _size(*values):
    return struct.pack(f"{len(values)}N", *values)


def _in_hex(answers):
    return {str(query): data.hex() for query, data in answers.items() if data is not None}


def platform_answers(traits):
    return _in_hex({
        0x0900: _text("FULL_PROFILE"),
        0x0901: _text(traits["platform_version"]),
        0x0902: _text(traits["platform"]),
        0x0903: _text(traits["vendor"]),
        0x0904: _text("cl_khr_icd"),
        0x0920: _text("SIM"),  # CL_PLATFORM_ICD_SUFFIX_KHR
    })


def device_answers(traits):
    return _in_hex({**_core(traits), **_identity(traits), **traits["answers"]})


def _core(traits):
    return {
        0x1001: _uint(traits["vendor_id"]),
        0x1002: _uint(traits["compute_units"]),
        0x1003: _uint(3),  # CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS
        0x1004: _size(256),  # CL_DEVICE_MAX_WORK_GROUP_SIZE
        0x1005: _size(256, 256, 256),  # CL_DEVICE_MAX_WORK_ITEM_SIZES
        0x1011: _size(32768),  # CL_DEVICE_IMAGE2D_MAX_WIDTH
        0x1012: _size(32768),  # CL_DEVICE_IMAGE2D_MAX_HEIGHT
        0x1016: _uint(1),  # CL_DEVICE_IMAGE_SUPPORT
        0x1019: _uint(traits["alignment_bits"]),
        0x1020: struct.pack("Q", 65536),  # CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE
        0x1027: _uint(1),  # CL_DEVICE_AVAILABLE
        0x1028: _uint(1),  # CL_DEVICE_COMPILER_AVAILABLE
        0x102B: _text(traits["name"]),
        0x102C: _text(traits["vendor"]),
        0x102D: _text(traits["version"]),
        0x102E: _text("FULL_PROFILE"),
        0x102F: _text(traits["device_version"]),
        0x1030: _text(" ".join(traits["extensions"])),
        0x1035: _uint(traits["unified_memory"]),
        0x1042: _size(0),  # CL_DEVICE_PARENT_DEVICE
        0x1053: struct.pack("Q", 1) if traits["svm"] else None,  # coarse-grained buffers
    }


def _identity(traits):
    domain, bus, device, function = split_address(traits["pci"] or "0:0:0.0")
    by_extension = {
        KHRONOS_UUID: {0x106A: uuid.UUID(traits["uuid"]).bytes},
        KHRONOS_PCI: {0x410F: struct.pack("4I", domain, bus, device, function)},
        # AMD's topology has no room for a domain.
        AMD_QUERIES: {
            0x4037: struct.pack("I17x3B", bool(traits["pci"]), bus, device, function),
            0x4038: _text(traits["board_name"]),
        },
        NVIDIA_QUERIES: {
            0x4008: _uint(bus),
            0x4009: _uint(device << 3 | function),
            0x400A: _uint(domain) if traits["tells_domain"] else None,
        },
    }
    return {
        query: data
        for extension in traits["extensions"]
        for query, data in by_extension.get(extension, {}).items()
    }
