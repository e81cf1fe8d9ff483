"""Random sequences of ordinary operations never break the promise.

walk.py has the steps, and books.py the oracle. GPUMEM_SEEDS chooses the seeds: one such as 17, or a
range such as 1000-1999. Without it there are a few, or a thousand under `./dev soak`.
"""

import concurrent.futures
import multiprocessing
import os

import pytest

from harness import other_user
from walk import play


def chosen_seeds():
    default = "0-999" if os.environ.get("GPUMEM_SOAK") else "0-23"
    first, _, last = (os.environ.get("GPUMEM_SEEDS") or default).partition("-")
    return range(int(first), int(last or first) + 1)


@pytest.fixture(scope="module")
def outcomes(request):
    """The selected seeds, several at a time, since each spends much of its time waiting."""
    other_user()
    seeds = [item.callspec.params["seed"] for item in request.session.items
             if item.originalname == test_the_promise_holds.__name__]
    workers = min(len(seeds), 2 * len(os.sched_getaffinity(0)), 16)
    pool = concurrent.futures.ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    yield {seed: pool.submit(play, seed) for seed in seeds}
    pool.shutdown(cancel_futures=True)


@pytest.mark.parametrize("seed", chosen_seeds())
def test_the_promise_holds(outcomes, seed):
    if failure := outcomes[seed].result():
        pytest.fail(failure, pytrace=False)
