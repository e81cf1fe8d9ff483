"""A Varlink client that shares no code with the product."""

import json
import socket

from .processes import DEADLINE


class VarlinkError(Exception):
    def __init__(self, reply):
        super().__init__(reply)
        self.full_name = reply["error"]
        self.name = self.full_name.rpartition(".")[2]
        self.parameters = reply.get("parameters", {})


class Client:
    """One connection. A method with no dot in its name is one of io.gpumem's."""

    def __init__(self, connected, process=None):
        self.socket = connected
        self.socket.settimeout(DEADLINE)
        # The process that the daemon takes for the caller, if not this one.
        self.process = process
        # Every descriptor received so far. They are the test's to close.
        self.descriptors = []
        self._pending = b""

    def close(self):
        self.socket.close()

    def send_bytes(self, data):
        self.socket.sendall(data)

    def receive_bytes(self, end=b"\0"):
        """The bytes before the next `end`; None if the daemon hangs up first."""
        while end not in self._pending:
            try:
                data, descriptors, _, _ = socket.recv_fds(self.socket, 1 << 16, 16)
            except ConnectionResetError:
                return None
            if not data:
                return None
            self.descriptors += descriptors
            self._pending += data
        message, _, self._pending = self._pending.partition(end)
        return message

    def send(self, method, parameters=None, **flags):
        """Sends a call without waiting. The flags are Varlink's: more, oneway."""
        name = method if "." in method else f"io.gpumem.{method}"
        request = {"method": name, "parameters": parameters or {}, **flags}
        self.send_bytes(json.dumps(request).encode() + b"\0")

    def receive(self, end=b"\0"):
        """The next whole reply, be it an error or not."""
        message = self.receive_bytes(end)
        assert message is not None, "the daemon hung up"
        return json.loads(message.decode())

    def result(self):
        """The next reply's parameters. Raises VarlinkError."""
        return _parameters(self.receive())

    def call(self, method, /, **parameters):
        self.send(method, parameters)
        return self.result()

    def error(self, method, /, **parameters):
        """Makes a call that must fail, and returns its VarlinkError."""
        try:
            result = self.call(method, **parameters)
        except VarlinkError as error:
            return error
        raise AssertionError(f"{method} succeeded: {result}")

    def stream(self, method, /, **parameters):
        """Calls with "more" at once, and returns an iterator over each reply's parameters."""
        self.send(method, parameters, more=True)
        return self._replies()

    def _replies(self):
        while True:
            reply = self.receive()
            yield _parameters(reply)
            if not reply.get("continues"):
                return


def _parameters(reply):
    if "error" in reply:
        raise VarlinkError(reply)
    return reply.get("parameters", {})
