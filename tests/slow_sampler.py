"""The sampler's two long timeouts."""

import os
import signal

from harness import Nvml, h100, helper, simulated, wait_until
from test_sampler import request


def test_a_hung_sampler_ends_itself(machine):
    card = h100()
    here = machine([Nvml(card, faults={"memory": {"hang": True}})])
    here.run([helper("gpumem-sampler")], input=request("", card, "nvml"), status=-signal.SIGALRM)


def test_a_sampler_that_nobody_needs_leaves(gpumemd):
    card = h100()
    nvml = Nvml(card)
    gpumemd(drivers=[simulated.nvidia(card), nvml]).call("GetCapacity")
    sampler = nvml.reached("processes")[-1]
    wait_until(lambda: not os.path.exists(f"/proc/{sampler}"), "the sampler to leave", timeout=120)
