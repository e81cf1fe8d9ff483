"""The oracle of the model test: its own books, from what was really granted.

Nothing here comes from the daemon's sums. A process's overhead is known only between two bounds,
so every sum has two forms. What is overbooked even at the LEAST breaks the promise; what fits even
at the MOST must be granted. In between, either answer is right.
"""

import dataclasses

from harness import GIB

LEAST, MOST = "least_overhead", "most_overhead"


def gib(size):
    return f"{size / GIB:.4g} GiB"


@dataclasses.dataclass(eq=False)
class Reservation:
    id: str
    size: int
    gpus: list
    named: bool


@dataclasses.dataclass(eq=False)
class Job:
    """Either a reservation that processes join, or one process and what it reserved for itself.

    A process that has no reservation on a card draws on its parent there, or else on the pool.
    """

    label: str
    user: object
    parent: "Job"
    gpus: list
    reservations: list = dataclasses.field(default_factory=list)
    actor: object = None
    maker: "Job" = None  # the process that `gpumemctl run` made it for
    children: list = dataclasses.field(default_factory=list)

    def family(self):
        """This job and all that are inside it."""
        return [self, *(job for child in self.children for job in child.family())]

    def reserved(self, gpu):
        return sum(each.size for each in self.reservations if gpu in each.gpus)

    def has_own_limit(self, gpu):
        """That of a reservation that has ended is 0."""
        return not self.actor or self.reserved(gpu) > 0

    def use(self, gpu, bound):
        opened = self.actor and gpu in self.actor.blocks
        own = self.actor.held(gpu) + getattr(gpu, bound) if opened else 0
        return own + sum(child.claim(gpu, bound) for child in self.children)

    def claim(self, gpu, bound):
        return max(self.reserved(gpu), self.use(gpu, bound))


class Books:
    def __init__(self, gpus, users):
        self.gpus = gpus
        self.users = users
        self.heaps = {gpu: gpu.size for gpu in gpus}
        self.caps = {}  # by user and card
        self.outside = dict.fromkeys(gpus, 0)
        self.top_level = []
        self._last_sums = {}

    def jobs(self):
        return [job for top in self.top_level for job in top.family()]

    def processes(self):
        return [job for job in self.jobs() if job.actor]

    def reservations(self):
        return [(job, each) for job in self.jobs() for each in job.reservations]

    def _siblings(self, job):
        return job.parent.children if job.parent else self.top_level

    def add(self, job):
        self._siblings(job).append(job)
        return job

    def end(self, job, reservation):
        """Those inside it end too. What their processes hold stays."""
        job.reservations.remove(reservation)
        for inner in job.family()[1:]:
            inner.reservations.clear()
        self._end_if_abandoned(job.parent)

    def _end_if_abandoned(self, job):
        """An unnamed reservation lasts while it has a process, or a reservation inside it.

        A `gpumemctl run` that reserved inside it is one of its processes.
        """
        if job and not any(child.actor or child.reservations or child.maker in child.children
                           for child in job.children):
            for each in [each for each in job.reservations if not each.named]:
                self.end(job, each)

    def remove(self, process):
        """It has died, and the jobs that it was the last to hold go with it."""
        job = process
        while job and not job.children and not any(each.named for each in job.reservations):
            self._siblings(job).remove(job)
            job = job.parent
        while job:
            self._end_if_abandoned(job)
            job = job.parent

    def claimed(self, gpu, bound, user=None):
        return sum(job.claim(gpu, bound) for job in self.top_level if user in (None, job.user))

    def policy(self, user, gpu):
        """The most that one job of that user's is allowed."""
        return min(self.heaps[gpu], self.caps.get((user, gpu), gpu.size))

    def room(self, job, user, gpu, bound):
        """What is left in that job, or with None in the pool. It is negative if overdrawn."""
        if job is None:
            left = self.heaps[gpu] - self.outside[gpu] - self.claimed(gpu, bound)
            return min(left, self.policy(user, gpu) - self.claimed(gpu, bound, user))
        if not job.has_own_limit(gpu):
            return self.room(job.parent, user, gpu, bound)
        # A policy that a reload has made smaller than a reservation may narrow it.
        return min(job.reserved(gpu), self.policy(user, gpu)) - job.use(gpu, bound)

    def _sums(self, gpu, bound):
        """Each sum that can have a limit: its name, its value, and the limit or None."""
        yield "the heap", self.claimed(gpu, bound) + self.outside[gpu], self.heaps[gpu]
        for user in self.users:
            cap = self.caps.get((user, gpu))
            yield f"the cap of user {user.uid}", self.claimed(gpu, bound, user), cap
        for job in self.jobs():
            limit = job.reserved(gpu) if job.has_own_limit(gpu) else None
            yield f"the limit of {job.label}", job.use(gpu, bound), limit

    def check(self, rise_from=LEAST):
        """Lowering a limit revokes nothing, so a sum may be above its limit but not rise there.

        A reservation that only grows over its job's overhead adds nothing: pass MOST after one.
        """
        for gpu in self.gpus:
            for name, total, limit in self._sums(gpu, LEAST):
                before = self._last_sums.get((name, gpu, rise_from), 0)
                assert limit is None or total <= max(limit, before), (
                    f"overbooked: {name} on {gpu.name} is {gib(limit)}, "
                    f"and its sum rose from {gib(before)} to {gib(total)}"
                )
            for job in self.jobs():
                inside = sum(child.reserved(gpu) for child in job.children)
                assert inside <= job.reserved(gpu), (
                    f"overbooked: {job.label} has {gib(job.reserved(gpu))} on {gpu.name}, "
                    f"and the reservations inside it have {gib(inside)}"
                )
        self._last_sums = {
            (name, gpu, bound): total for gpu in self.gpus for bound in (LEAST, MOST)
            for name, total, _ in self._sums(gpu, bound)
        }
