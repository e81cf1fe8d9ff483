"""A fake daemon that misbehaves on cue, as the real one cannot be made to."""

import contextlib
import json
import socket
import threading

HANG = object()
HANG_UP = object()


class ScriptedDaemon:
    """Each keyword is a method, with a list of what to do at each call; the last item repeats.

    An item is a reply's parameters, raw bytes, HANG or HANG_UP.
    """

    def __init__(self, path, **script):
        self.path = path
        self.calls = []
        self._script = {"ListDevices": [{"devices": [], "problems": []}], **script}
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(path))
        self._listener.listen()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def requests(self, method):
        return [parameters for name, parameters in self.calls if name == method]

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection):
        pending = b""
        with connection, contextlib.suppress(OSError):
            while data := connection.recv(1 << 16):
                *calls, pending = (pending + data).split(b"\0")
                for call in calls:
                    action = self._next_action(json.loads(call))
                    if action is HANG_UP:
                        return
                    if isinstance(action, dict):
                        action = json.dumps({"parameters": action}).encode() + b"\0"
                    if action is not HANG:
                        connection.sendall(action)

    def _next_action(self, call):
        method = call["method"].rpartition(".")[2]
        self.calls.append((method, call["parameters"]))
        actions = self._script[method]
        return actions.pop(0) if len(actions) > 1 else actions[0]
