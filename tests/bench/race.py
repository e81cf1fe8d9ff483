"""Makes timers take turns, so that whatever disturbs one disturbs all, and prints their figures."""

import contextlib
import dataclasses
import statistics
import tempfile

from harness import built

BURST_US = 10_000

# Multiplies the number of rounds.
effort = 1


@dataclasses.dataclass
class Timer:
    """A program of timers/, with its arguments. `prefix` is a command that runs it."""

    rig: object
    command: list
    cpus: list = None
    prefix: list = ()
    env: dict = None
    # Makes a context manager, which is entered around each burst.
    around: object = contextlib.nullcontext

    @contextlib.contextmanager
    def running(self):
        """Gives a function that runs one burst."""
        command = [*self.prefix, built(f"tests/bench/{self.command[0]}"), *self.command[1:]]
        with tempfile.TemporaryFile("w+") as errors:
            process = self.rig.spawn_on(self.cpus, command, env=self.env, stderr=errors)

            def burst(microseconds):
                with self.around():
                    process.stdin.write(f"{microseconds}\n")
                    process.stdin.flush()
                    line = process.stdout.readline()
                if not line:
                    errors.seek(0)
                    raise RuntimeError(f"{self.command[:2]} failed: {errors.read()[-2000:]}")
                return [int(word) for word in line.split()]

            yield burst
            process.communicate()


class Figures:
    """Times are nanoseconds."""

    def __init__(self):
        self.samples = []
        self.burst_medians = []
        self.elapsed = 0

    def add(self, burst):
        self.elapsed += burst[0]
        self.samples += burst[1:]
        self.burst_medians.append(statistics.median(burst[1:]))

    def beyond(self, other):
        """The median of the differences between neighbouring bursts, in which drift cancels."""
        pairs = zip(self.burst_medians, other.burst_medians)
        return statistics.median(ours - theirs for ours, theirs in pairs)

    @property
    def median(self):
        return statistics.median(self.samples)

    @property
    def p99(self):
        return sorted(self.samples)[len(self.samples) * 99 // 100]

    @property
    def rate(self):
        return len(self.samples) / self.elapsed * 1e9


def show_time(nanoseconds):
    for unit, size in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if abs(nanoseconds) >= size * 0.9995:
            return f"{nanoseconds / size:.3g} {unit}"
    return f"{nanoseconds:.0f} ns"


def _print(title, figures, compared):
    first = next(iter(figures.values()))
    print(f"\n{title}\n{'':46}{'median':>10}{'p99':>10}{'per second':>12}{'samples':>9}"
          f"{'to first' if compared else '':>10}".rstrip())
    for label, each in figures.items():
        ratio = f"{each.median / first.median:.3g}" if compared else ""
        print(f"  {label:44}{show_time(each.median):>10}{show_time(each.p99):>10}"
              f"{each.rate:12,.0f}{len(each.samples):9}{ratio:>10}".rstrip())


def _scaled(count):
    return range(max(1, round(count * effort)))


def race(title, timers, *, lives=3, rounds=5, burst_us=BURST_US, compared=True):
    """Returns Figures by label. Each life has new processes, whose luck in memory differs."""
    figures = {label: Figures() for label in timers}
    for _ in range(min(lives, len(_scaled(rounds)))):
        with contextlib.ExitStack() as stack:
            bursts = {}
            for label, timer in timers.items():
                bursts[label] = stack.enter_context(timer.running())
                bursts[label](burst_us // 4)
            for _ in _scaled(rounds):
                for label, burst in bursts.items():
                    figures[label].add(burst(burst_us))
    _print(title, figures, compared)
    return figures


def race_first_repeats(title, timers, *, rounds):
    """Each sample is the first repeat of a new process."""
    figures = {label: Figures() for label in timers}
    for _ in _scaled(rounds):
        for label, timer in timers.items():
            with timer.running() as burst:
                figures[label].add(burst(0))
    _print(title, figures, compared=True)
    return figures
