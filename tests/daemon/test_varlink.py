"""The interface file, as systemd parses it, against real calls made with systemd's client."""

import contextlib
import json
import os

import pytest

from faults.crowd import acting_as
from faults.sd_varlink import Connection, Direction, Flag, Kind, Libsystemd, Type
from harness import GIB, MIB, Nvml, nvidia_card, other_user, simulated, staged, wait_until

SERVICE = "org.varlink.service"
DESCRIBE = f"{SERVICE}.GetInterfaceDescription"
PLAIN_TYPES = {Type.BOOL: bool, Type.INT: int, Type.STRING: str}


@pytest.fixture(scope="module")
def systemd():
    return Libsystemd()


def check_value(field, value):
    if field.type in PLAIN_TYPES:
        assert type(value) is PLAIN_TYPES[field.type], (field.name, value)
    elif field.symbol.contents.kind == Kind.ENUM:
        assert value in field.symbol.contents.fields(), (field.name, value)
    else:
        check_record(field.symbol.contents.fields(), value)


def check_record(fields, record):
    """Stricter than Varlink: the daemon sends even its nulls."""
    assert record.keys() == fields.keys()
    for name, field in fields.items():
        value = record[name]
        if value is None:
            assert field.flags & Flag.NULLABLE, name
        elif field.flags & (Flag.ARRAY | Flag.MAP):
            assert type(value) is (list if field.flags & Flag.ARRAY else dict), name
            for element in value if field.flags & Flag.ARRAY else value.values():
                check_value(field, element)
        else:
            check_value(field, value)


def names_in(value):
    """Each record within it, as the set of its fields' names."""
    if isinstance(value, dict):
        yield frozenset(value)
    if isinstance(value, (dict, list)):
        for element in value.values() if isinstance(value, dict) else value:
            yield from names_in(element)


class CheckedClient:
    """Holds each reply against what the daemon says its interfaces are, and notes what it saw."""

    def __init__(self, systemd, daemon):
        self.connection = Connection(systemd, daemon.socket_path)
        self.methods, self.errors, self.types = {}, {}, {}
        for name in self.connection.call(f"{SERVICE}.GetInfo", {})[1]["interfaces"]:
            _, reply = self.connection.call(DESCRIBE, {"interface": name})
            interface = systemd.parse(reply["description"])
            self.methods.update(interface.symbols(Kind.METHOD))
            self.errors.update(interface.symbols(Kind.ERROR))
            self.types.update(interface.symbols(Kind.STRUCT))
        self.sent, self.records = {}, set()

    def call(self, method, /, more=False, **parameters):
        method = method if "." in method else f"io.gpumem.{method}"
        error, reply = self.connection.call(method, parameters, more)
        assert not error, reply
        for each in reply if more else [reply]:
            check_record(self.methods[method].fields(Direction.OUTPUT), each)
        self.sent.setdefault(method, set()).update(parameters)
        self.records.update(names_in(reply))
        return reply

    def error(self, method, /, **parameters):
        error, reply = self.connection.call(method if "." in method else f"io.gpumem.{method}",
                                            parameters)
        check_record(self.errors[error].fields(), reply)
        return error


@pytest.fixture
def daemon(gpumemd, systemd):
    card = nvidia_card(2 * GIB)
    config = "[device absent]\nmatch_name = none\nheap_size = 1G\n"
    return gpumemd(config, drivers=[simulated.nvidia(card), Nvml(card)])


@pytest.fixture
def client(systemd, daemon):
    client = CheckedClient(systemd, daemon)
    with contextlib.closing(client.connection):
        yield client


def test_systemd_parses_the_installed_file(systemd):
    text = staged("pkgdatadir", "io.gpumem.varlink").read_text()
    assert "io.gpumem.Reserve" in systemd.parse(text).symbols(Kind.METHOD)
    with pytest.raises(ValueError):
        systemd.parse(text.replace("[]Device", "[]Undefined"))


def call_every_query(client, device):
    program = {"visible": [device], "untouched": False,
               "pointer_bits": 64, "variables": {}, "id": None}
    client.call(f"{SERVICE}.GetInfo")
    client.call(DESCRIBE, interface="io.gpumem")
    client.call("Reload")
    client.call("Rescan")
    assert len(client.call("Verify", more=True, device=device, only_new=True)) > 1
    client.call("GetLimits", device=device, platform="CUDA", when_idle=False, **program)
    client.call("Fit", size=GIB, device=device, platform="CUDA", **program)
    client.call("Explain", device=device)
    client.call("GetCapacity", device=device)
    client.call("GetUse")


def call_every_change(client, daemon, device):
    job = client.call("Reserve", size=GIB, devices=[device], name="job", ttl_ms=10**6, uid=1,
                      wait_ms=1000, take_all=True)["reservation"]["id"]
    daemon.connect().send("Reserve", {"size": GIB, "wait_ms": 10**6})
    wait_until(lambda: client.call("GetStatistics")["waiters"])
    client.call("Resize", name="job", uid=1, size=GIB + GIB // 2)
    client.call("Join", id=job, pid=os.getpid())
    rank = client.call("Reserve", size=MIB, among=[device], parent=job, token="t")["reservation"]
    client.call("Resize", id=rank["id"], size=2 * MIB)
    client.call("Attach", api="cuda", id=job, visible=[device], untouched=True, pointer_bits=32,
                variables={}, in_steps=True)
    assert client.connection.descriptors() == 2
    client.call("Extend", device=device, size=MIB)
    client.call("ListReservations")
    client.call("Release", id=rank["id"])
    client.call("Release", name="job", uid=1)


def test_every_method_parameter_and_type_is_as_declared(client, daemon):
    [device] = client.call("ListDevices")["devices"]
    call_every_query(client, device["id"])
    call_every_change(client, daemon, device["id"])

    assert client.sent == {
        name: set(method.fields(Direction.INPUT)) for name, method in client.methods.items()
    }
    for name, declared in client.types.items():
        assert set(declared.fields()) in client.records, f"no reply held a {name}"


def test_a_parameter_is_required_unless_it_is_declared_nullable(client):
    examples = {"size": 1, "id": "none", "api": "cuda", "device": "none", "interface": "io.gpumem"}
    for name, method in client.methods.items():
        inputs = method.fields(Direction.INPUT)
        required = [each for each, field in inputs.items() if not field.flags & Flag.NULLABLE]
        for missing in required:
            parameters = {each: examples[each] for each in required if each != missing}
            assert client.connection.call(name, parameters)[1] == {"parameter": missing}
        parameters = {each: examples[each] if each in required else None for each in inputs}
        if not {"id", "name"} <= inputs.keys():  # where one of the two is needed
            assert client.connection.call(name, parameters)[0] != f"{SERVICE}.InvalidParameter"


def test_every_error_is_as_declared(client, daemon, gpumemd, systemd):
    client.call("Reserve", size=1, name="taken")
    daemon.configure("nonsense\n")
    (daemon.runtime_dir / "ledger/.new").mkdir()
    seen = {
        client.error("GetLimits", device="none"),
        client.error("Release", id="none"),
        client.error("Reserve", size=4 * GIB),
        client.error("Reserve", size=2, name="taken"),
        client.error("Reserve", size=1),
        client.error("Reserve", size=0),
        client.error("Reload"),
        client.error("GetLimits", device="x" * 70000),
        client.error("GetLimits", device=json.loads("[" * 20 + "]" * 20)),
        client.error("Nothing"),
        client.error("org.example.Nothing"),
    }
    hung = simulated.unknown(nvidia_card(GIB), faults={"load": {"hang": True}})
    probing = CheckedClient(systemd, gpumemd(drivers=[hung], wait=False))
    seen.add(probing.error("GetLimits", device="none"))
    never_sent = {f"{SERVICE}.MethodNotImplemented", f"{SERVICE}.ExpectedMore"}
    assert seen == client.errors.keys() - never_sent - {f"{SERVICE}.PermissionDenied"}


def test_a_refusal_is_the_one_that_systemd_knows(systemd, daemon):
    with acting_as(other_user()):
        stranger = CheckedClient(systemd, daemon)
    assert stranger.error("Reload") == f"{SERVICE}.PermissionDenied"
