"""The socket: framing, pipelining, introspection and errors."""

import json
import socket

import pytest

from harness import GIB, SOURCE_DIR, need_program, other_user, staged
from harness.reserving import FIRST, plain_cards

GET_LIMITS = b'{"method":"io.gpumem.GetLimits"}'


@pytest.fixture
def daemon(gpumemd):
    return gpumemd(drivers=[plain_cards(8)])


def heap_in(reply):
    return reply["parameters"]["limits"][0]["heap_size"]


@pytest.mark.parametrize("sent, end", [
    (GET_LIMITS + b"\0", b"\0"),
    (GET_LIMITS + b"\n", b"\n"),
    (GET_LIMITS + b"\r\n", b"\n"),
    (GET_LIMITS + b"\n\0", b"\0"),
    (b"\n \n" + GET_LIMITS + b"\n", b"\n"),
    (b'{\n  "method": "io.gpumem.GetLimits",\n  "parameters": {\n  }\n}\n', b"\n"),
    (b'{\n  "method": "io.gpumem.GetLimits",\n  "parameters": null\n}\0', b"\0"),
])
def test_a_reply_ends_as_its_request_did(daemon, sent, end):
    client = daemon.connect()
    client.send_bytes(sent)
    assert heap_in(client.receive(end)) == 8 * GIB


def test_end_of_input_ends_a_request(daemon):
    client = daemon.connect()
    client.send_bytes(GET_LIMITS)
    client.socket.shutdown(socket.SHUT_WR)
    assert heap_in(client.receive(b"\n")) == 8 * GIB
    assert client.receive_bytes() is None


def test_socat_is_a_client(daemon):
    command = [need_program("socat"), "-t", "30", "-", f"UNIX:{daemon.socket_path}"]
    reply = daemon.run(command, input=GET_LIMITS.decode() + "\n").stdout
    assert heap_in(json.loads(reply)) == 8 * GIB


def test_a_request_may_arrive_byte_by_byte(daemon):
    client = daemon.connect()
    for byte in b'{"method":"io.gpumem.GetLimits","parameters":{"device":"}\\"\xc3\xa9{"}}\n':
        client.send_bytes(bytes([byte]))
        daemon.call("ListDevices")
    assert client.receive(b"\n")["parameters"] == {"device": '}"\u00e9{'}


def test_pipelined_replies_come_in_order(daemon):
    client = daemon.connect()
    client.send("Rescan")
    for number in range(200):
        client.send("GetLimits", {"device": f"absent-{number}"})
    client.socket.shutdown(socket.SHUT_WR)
    assert client.result() == {}
    assert [client.receive()["parameters"]["device"] for _ in range(200)] == [
        f"absent-{number}" for number in range(200)
    ]
    assert client.receive_bytes() is None


def test_a_slow_reader_loses_no_reply(daemon):
    client = daemon.connect()
    request = {"method": "org.varlink.service.GetInterfaceDescription",
               "parameters": {"interface": "io.gpumem"}}
    client.send_bytes((json.dumps(request).encode() + b"\0") * 300)
    assert daemon.limits()["heap_size"] == 8 * GIB
    assert len({client.receive_bytes() for _ in range(300)}) == 1


def test_oneway_calls_get_no_reply_but_take_effect(daemon):
    client = daemon.connect()
    client.send("Reserve", {"size": GIB, "name": "quiet"}, oneway=True)
    client.send("NoSuchMethod", oneway=True)
    [reservation] = client.call("ListReservations")["reservations"]
    assert reservation["name"] == "quiet"


def test_a_repeated_query_is_never_stale(daemon):
    client = daemon.connect()
    assert [client.call("GetLimits")["limits"][0]["heap_size"] for _ in range(2)] == [8 * GIB] * 2
    daemon.configure("[defaults]\nheap_size = 25%\n")
    daemon.call("Reload")
    assert client.call("GetLimits")["limits"][0]["heap_size"] == 2 * GIB


def test_the_interface_is_served_from_its_file(daemon):
    info = daemon.call("org.varlink.service.GetInfo")
    assert info["interfaces"] == ["io.gpumem", "org.varlink.service"]
    served = daemon.call("org.varlink.service.GetInterfaceDescription", interface="io.gpumem")
    assert served["description"] == (SOURCE_DIR / "proto/io.gpumem.varlink").read_text()


@pytest.mark.parametrize("sent", [
    b"hello", b"[]", b"null", b"{}", b'{"method":1}', b'{"method":"a",}', b'{"method":"\xff"}',
    GET_LIMITS + "\u00e9".encode(), '{"method":"\u00e9",}'.encode(), '{\u00e9}'.encode(),
    GET_LIMITS + b" x", b'{"method":"io.gpumem.GetLimits","parameters":[]}',
    b'{"method":"io.gpumem.GetLimits","params":{}}', b'{"method":"io.gpumem.GetLimits\\u0000"}',
    b'{"method":"io.gpumem.GetLimits","more":"yes"}', b'{"a":' * 40 + b"1" + b"}" * 40,
])
def test_nonsense_gets_a_named_error_and_the_connection_goes_on(daemon, sent):
    client = daemon.connect()
    client.send_bytes(sent + b"\0")
    reply = client.receive()
    assert reply["error"] == "io.gpumem.InvalidRequest"
    assert reply["parameters"]["message"]
    assert client.call("GetLimits")["limits"]


@pytest.mark.parametrize("method, parameters, error, about", [
    ("Frobnicate", {}, "MethodNotFound", {"method": "io.gpumem.Frobnicate"}),
    ("org.example.Ping", {}, "InterfaceNotFound", {"interface": "org.example"}),
    ("GetLimits", {"device": "absent"}, "NoSuchDevice", {"device": "absent"}),
    ("GetLimits", {"device": 0}, "InvalidParameter", {"parameter": "device"}),
    ("GetLimits", {"devices": FIRST}, "InvalidParameter", {"parameter": "devices"}),
    ("GetLimits", {"platform": "absent"}, "InvalidParameter", {"parameter": "platform"}),
    ("GetLimits", {"pointer_bits": 16}, "InvalidParameter", {"parameter": "pointer_bits"}),
    ("Reserve", {}, "InvalidParameter", {"parameter": "size"}),
    *(("Reserve", {"size": size}, "InvalidParameter", {"parameter": "size"})
      for size in (0, -1, 1.5, "1", True, 2**53 + 1, 2**64 - 1)),
    ("Reserve", {"size": 1, "devices": []}, "InvalidParameter", {"parameter": "devices"}),
    ("Reserve", {"size": 1, "devices": [FIRST] * 2}, "InvalidParameter", {"parameter": "devices"}),
    *(("Reserve", {"size": 1, "name": name}, "InvalidParameter", {"parameter": "name"})
      for name in ("", "two\nlines", "\x1b[2J", "x" * 256)),
    ("Release", {}, "InvalidParameter", {"parameter": "id"}),
    ("Release", {"id": "absent"}, "NoSuchReservation", {}),
])
def test_a_wrong_call_names_what_is_wrong(daemon, method, parameters, error, about):
    failure = daemon.error(method, **parameters)
    assert (failure.name, failure.parameters) == (error, about)


@pytest.mark.parametrize("size", [2**64, 10**30])
def test_a_number_beyond_64_bits_is_refused(daemon, size):
    """From 0.17 on, json-c refuses it before the daemon sees which parameter it is."""
    assert daemon.error("Reserve", size=size).name in ("InvalidParameter", "InvalidRequest")


def test_anyone_may_ask_but_only_an_admin_may_act(daemon):
    client = daemon.connect(user=other_user())
    assert client.call("GetLimits")["limits"]
    for method in ("Reload", "Rescan", "Verify"):
        assert client.error(method).full_name == "org.varlink.service.PermissionDenied"


def test_a_second_daemon_leaves_the_first_alone(daemon):
    assert "already running" in daemon.run(daemon.command, status=1).stderr
    assert daemon.limits()["heap_size"] == 8 * GIB


def test_a_socket_path_that_is_too_long_is_refused(gpumemd):
    daemon = gpumemd(start=False)
    command = [staged("sbindir", "gpumemd"), "--config", daemon.config_path,
               "--runtime-dir", daemon.directory / ("x" * 110), "--state-dir", daemon.state_dir]
    assert "shorter --runtime-dir" in daemon.run(command, status=1).stderr


def test_a_clean_stop_removes_the_socket(daemon):
    daemon.stop()
    assert not daemon.socket_path.exists()
