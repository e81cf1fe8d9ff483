"""systemd's own Varlink parser and client, which libsystemd has from version 258 on."""

import ctypes
import enum
import itertools
import json
import os
from ctypes import POINTER, byref, c_char_p, c_int64, c_uint, c_void_p

import pytest

# The enums and structs below are those of <systemd/sd-varlink-idl.h>.
Kind = enum.IntEnum("Kind", "ENUM STRUCT METHOD ERROR", start=0)
Type = enum.IntEnum("Type", "STRUCT ENUM NAMED BOOL INT FLOAT STRING OBJECT ENUM_VALUE COMMENT")
Direction = enum.IntEnum("Direction", "REGULAR INPUT OUTPUT", start=0)
Flag = enum.IntFlag("Flag", "ARRAY MAP NULLABLE")


def _trailing(struct, element, is_end):
    """The elements of the flexible array at the end of a struct."""
    array = ctypes.cast(ctypes.addressof(struct) + ctypes.sizeof(struct), POINTER(element))
    return itertools.takewhile(lambda item: not is_end(item), (array[i] for i in itertools.count()))


class Symbol(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("kind", c_int64), ("flags", c_int64)]

    def fields(self, direction=Direction.REGULAR):
        return {
            field.name.decode(): field
            for field in _trailing(self, Field, lambda field: field.type == 0)
            if field.type != Type.COMMENT and field.direction == direction
        }


class Field(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p), ("type", c_int64), ("flags", c_int64), ("direction", c_int64),
        ("symbol", POINTER(Symbol)), ("named_type", c_char_p),
    ]


class Interface(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("flags", c_int64)]

    def symbols(self, kind):
        """By full name."""
        symbols = [each.contents for each in _trailing(self, POINTER(Symbol), lambda at: not at)]
        return {
            f"{self.name.decode()}.{symbol.name.decode()}": symbol
            for symbol in symbols if symbol.kind == kind
        }


class Libsystemd:
    """Its functions, without "sd_". What they allocate is left to the end of the test run."""

    def __init__(self):
        path = os.environ.get("GPUMEM_TEST_LIBSYSTEMD")
        self._library = ctypes.CDLL(path or "libsystemd.so.0")
        if not path and not hasattr(self._library, "sd_varlink_idl_parse"):
            pytest.skip("libsystemd is older than 258; GPUMEM_TEST_LIBSYSTEMD can name a newer one")

    def __getattr__(self, name):
        def call(*arguments):
            result = getattr(self._library, f"sd_{name}")(*arguments)
            if result < 0:
                raise OSError(-result, f"sd_{name}: {os.strerror(-result)}")
            return result

        return call

    def parse(self, text):
        line, column, interface = c_uint(), c_uint(), POINTER(Interface)()
        try:
            self.varlink_idl_parse(text.encode(), byref(line), byref(column), byref(interface))
        except OSError as error:
            raise ValueError(f"{line.value}:{column.value}: {error}") from None
        return interface.contents

    def to_variant(self, value):
        variant = c_void_p()
        self.json_parse(json.dumps(value).encode(), 0, byref(variant), None, None)
        return variant

    def from_variant(self, variant):
        text = c_char_p()
        self.json_variant_format(variant, 0, byref(text))
        return json.loads(text.value)


class Connection:
    def __init__(self, systemd, path):
        self._systemd, self._link = systemd, c_void_p()
        systemd.varlink_connect_address(byref(self._link), bytes(path))
        systemd.varlink_set_allow_fd_passing_input(self._link, 1)

    def call(self, method, parameters, more=False):
        """The error's name or None, and the parameters; with `more`, a list of each reply's."""
        reply, error = c_void_p(), c_char_p()
        function = self._systemd.varlink_collect if more else self._systemd.varlink_call
        function(self._link, method.encode(), self._systemd.to_variant(parameters),
                 byref(reply), byref(error))
        return error.value and error.value.decode(), self._systemd.from_variant(reply)

    def descriptors(self):
        """How many came with the last reply."""
        return self._systemd.varlink_get_n_fds(self._link)

    def close(self):
        self._systemd.varlink_close(self._link)
