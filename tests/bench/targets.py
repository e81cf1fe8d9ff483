"""What is to be met. Each target bounds the ratio of our figure to one from the same run."""

import dataclasses

_all = []


@dataclasses.dataclass
class Target:
    work: str
    most: float
    unit: str = "x"
    measured: float = None

    def __post_init__(self):
        _all.append(self)

    def judge(self, ours, other=1):
        self.measured = ours / other

    @property
    def verdict(self):
        if self.measured is None:
            return "skipped"
        return "met" if self.measured <= self.most else "MISSED"


FREE_POLLED = Target("gpumemctl free to nvidia-smi, polled", 1 / 10)
FREE_POLLED_SLOWLY = Target("  polled after 30 s", 1 / 10)
FREE_COLD = Target("  when the sampler must start", 1)
FREE_WITHOUT_GPU = Target("gpumemctl free to clinfo -l, no GPU", 1 / 20)
FIRST_TO_NVML = Target("first limits to NVML's first figure", 1 / 50)
FIRST_TO_OPENCL = Target("  to OpenCL's", 1 / 500)
FULL_LEDGER = Target("reserve and release, 10,000 live to 10", 1.2)
MORE_JOBS = Target("daemon's CPU for ten times the jobs with no reservation", 12)
MORE_ALLOCATING_JOBS = Target("  that allocate", 12)
MORE_RESERVED_JOBS = Target("  the jobs with a reservation", 12)
MORE_WAITERS = Target("  the waiters", 12)
MORE_RULES = Target("  the rules", 12)
FLOOD = Target("p99 beside a flood to p99 alone", 5)
COSTLY_FLOOD = Target("  a flood of calls about 64 devices or 10,000 reservations", 5)
START = Target("start to a complete table, to clinfo -l", 1.5)
CUDA_START = Target("added to a CUDA job's start, to what HAMi-core adds", 1 / 20)
CUDA_PAIR = Target("added to allocate and free, to what HAMi-core adds", 1 / 2)
CUDA_PAIR_CROWDED = Target("  with 10,000 live blocks", 1 / 100)
OPENCL_FILL = Target("OpenCL create, fill and release, to bare", 1.05)
# Nothing may be added; two bare processes differ by up to this much.
OPENCL_LAUNCH = Target("kernel launch, to bare", 1.02)
RESIDENT = Target("gpumemd resident", 5, " MiB")
RESIDENT_FULL = Target("  with 10,000 reservations, after listing them", 5, " MiB")
GPU_MEMORY = Target("GPU memory held", 0, " MiB")
WAKE_UPS = Target("wake-ups when idle", 0, "")


def print_verdicts():
    print(f"\n== targets ==\n{'':60}{'at most':>10}{'measured':>12}")
    for target in _all:
        most = f"{target.most:g}{target.unit}"
        measured = "-" if target.measured is None else f"{target.measured:.4g}{target.unit}"
        print(f"{target.work:60}{most:>10}{measured:>12}  {target.verdict}")
