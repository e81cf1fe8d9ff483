"""Fixtures for the tests of the promise: that a granted reservation can be filled."""

import contextlib

import pytest

pytest.register_assert_rewrite("server")

from harness import other_user  # noqa: E402
from server import measured_card, serving, unmeasured_card  # noqa: E402

CARDS = {
    "opencl": measured_card,
    "cuda": lambda gib: measured_card(gib, "cuda"),
    "unmeasured": unmeasured_card,
}


@pytest.fixture
def serve():
    """Starts a Server on those cards."""
    with contextlib.ExitStack() as stack:
        yield lambda *gpus, **options: stack.enter_context(serving(gpus, **options))


@pytest.fixture(params=CARDS)
def gpu(request):
    """A simulated card of 80 GiB: a measured one under each API, and one that nothing measures."""
    return CARDS[request.param](80)


@pytest.fixture
def server(serve, gpu):
    return serve(gpu)


@pytest.fixture
def alice():
    return other_user(2001)


@pytest.fixture
def bob():
    return other_user(2002)
