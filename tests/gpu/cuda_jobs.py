"""The framework jobs of check_cuda.py. Each prints a line of JSON, then waits for end of input."""

import json
import os
import sys

MIB = 1 << 20


def fill(allocate, error_type):
    """Takes all there is, in ever smaller blocks. Any error but `error_type` is a failure."""
    blocks, got = [], 0
    for size in (512 * MIB, 32 * MIB, 2 * MIB):
        try:
            while True:
                blocks.append(allocate(size))
                got += size
        except error_type as error:
            message = f"{type(error).__name__}: {str(error)[:50]}"
    return blocks, {"got": got, "error": message}


def torch_fills():
    import torch

    matrix = torch.ones(256, 256, device="cuda")
    blocks, report = fill(
        lambda size: torch.ones(size, dtype=torch.uint8, device="cuda"), torch.OutOfMemoryError
    )
    # With the job all but full, libraries load kernels that no allocation announces.
    del blocks[0]
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    blocks.append(torch.ones(384 * MIB, dtype=torch.uint8, device="cuda"))
    assert (matrix @ matrix).sort().values.cumsum(0).softmax(0).sum().item() == 256
    return blocks, report


def cupy_fills():
    import cupy

    return fill(lambda size: cupy.ones(size, dtype=cupy.uint8), cupy.cuda.memory.OutOfMemoryError)


def jax_fills():
    import jax

    def allocate(size):
        try:
            return jax.numpy.ones(size, dtype="uint8").block_until_ready()
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if "RESOURCE_EXHAUSTED" in str(error):
                raise MemoryError(error)
            raise

    assert jax.default_backend() == "gpu"
    return fill(allocate, MemoryError)


def torch_trains():
    """The step is a CUDA graph, and forked workers load the data."""
    import torch
    from torch import nn

    torch.manual_seed(1)
    torch.use_deterministic_algorithms(True)
    inputs = torch.randn(4096, 256)
    data = torch.utils.data.TensorDataset(inputs, inputs[:, :10].argmax(1))
    loader = torch.utils.data.DataLoader(data, 128, num_workers=2, pin_memory=True)
    model = nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 10)).cuda()
    optimizer = torch.optim.Adam(model.parameters(), capturable=True)
    batch = [tensor[:128].cuda() for tensor in data.tensors]

    def step():
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(batch[0]), batch[1])
        loss.backward()
        optimizer.step()
        return loss.detach()

    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        step()
    graph, losses = torch.cuda.CUDAGraph(), []
    with torch.cuda.graph(graph):
        loss = step()
    for _ in range(3):
        for loaded in loader:
            for fixed, fresh in zip(batch, loaded):
                fixed.copy_(fresh)
            graph.replay()
            losses.append(loss.item())
    return model, {"losses": losses}


if __name__ == "__main__":
    held, report = globals()[sys.argv[1]]()
    print(json.dumps({"pid": os.getpid(), **report}), flush=True)
    sys.stdin.read()
