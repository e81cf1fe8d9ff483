"""The steps of the model test: ordinary operations, in the order that a seed gives."""

import contextlib
import io
import itertools
import json
import random
import traceback

from books import LEAST, MOST, Books, Job, Reservation, gib
from harness import GIB, MIB, User, VarlinkError, sanitizers
from harness.reserving import SECOND, capacity
from server import NO_ROOM, eventually, measured_card, serving, unmeasured_card

USERS = [User(uid, uid) for uid in (2001, 2002, 2003)]
STEPS = 60
MOST_PROCESSES = 8
UNIT = 64 * MIB
BRIEF_TTL = "150ms"


class Walk:
    """Each step returns False if there is nothing for it to act on."""

    def __init__(self, server, seed, story):
        self.server = server
        self.random = random.Random(seed)
        self.story = story
        self.books = Books(server.gpus, USERS)
        self.measured = server.gpus[0]
        self.numbers = itertools.count(1)
        # The ids that `gpumemctl run` gave to jobs with no reservation, by a process of theirs.
        self.unreserved = {}

    # Choices.

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, candidates):
        return self.random.choice(candidates) if candidates else None

    def some_of(self, gpus):
        return gpus if self.chance(0.2) else [self.pick(gpus)]

    def room(self, job, user, gpus, bound=MOST):
        return min(self.books.room(job, user, gpu, bound) for gpu in gpus)

    def pick_size(self, job, user, gpus):
        """Mostly a part of the room; else just what fits, just too much, or anything."""
        fits, may_fit = (self.room(job, user, gpus, bound) for bound in (MOST, LEAST))
        anything = self.random.randrange(gpus[0].size // 2)
        part = int(fits * self.random.uniform(0.1, 0.7))
        [size] = self.random.choices([part, fits, may_fit + UNIT, anything], [12, 1, 3, 3])
        return max(UNIT, size // UNIT * UNIT)

    def pick_place(self, named):
        """A parent or None, a user and cards. Only a named reservation gets named ones inside."""
        parents = [job for job, each in self.books.reservations()
                   if not job.actor and (each.named or not named)]
        parent = self.pick(parents) if self.chance(0.4) else None
        if parent:
            return parent, parent.user, self.some_of(parent.gpus)
        return None, self.pick(USERS), self.some_of(self.books.gpus)

    def is_crowded(self):
        return len(self.books.processes()) >= MOST_PROCESSES

    # Operations, each of which is judged as it happens.

    def tell(self, text):
        self.story.append(f"    {text}")

    def judge(self, granted, size, room):
        self.story[-1] += ": granted" if granted else ": refused"
        assert granted or size > room, f"refused what fits: {gib(size)}, with room for {gib(room)}"

    def describe(self, size, parent, user, gpus):
        place = f"inside {parent.label}" if parent else f"for user {user.uid}"
        return f"{gib(size)} on {' and '.join(gpu.name for gpu in gpus)} {place}"

    def add_job(self, letter, user, parent, gpus, **members):
        job = self.books.add(Job(f"{letter}{next(self.numbers)}", user, parent, gpus, **members))
        self.story[-1] += f", as {job.label}"
        self.books.check()
        return job

    def make_named(self, parent, user, gpus, *options):
        size, room = self.pick_size(parent, user, gpus), self.room(parent, user, gpus)
        self.tell(f"reserve {self.describe(size, parent, user, gpus)}")
        result = self.server.ctl(
            "reserve", "--json", f"{size}B", *(f"--device={gpu.device}" for gpu in gpus), *options,
            env={"GPUMEM_RESERVATION": id_of(parent)}, user=user, status=None,
        )
        assert result.returncode in (0, NO_ROOM), result.stderr
        self.judge(result.returncode == 0, size, room)
        if result.returncode:
            return None
        made = Reservation(json.loads(result.stdout)["reservation"]["id"], size, gpus, named=True)
        return self.add_job("R", user, parent, gpus, reservations=[made])

    def start_process(self, parent, user, inside=None):
        """In that job, or with None in none; `inside` is then a job that reserved nothing."""
        under_run = inside or self.chance(0.5)
        self.tell(f"start a process {'under run' if under_run else 'under the layer alone'}, "
                  + (f"inside {parent.label}" if parent else f"for user {user.uid}")
                  + (", in the job of another" if inside else ""))
        start = self.server.job if under_run else self.server.program
        actor = start(inside=inside or id_of(parent), user=user)
        process = self.add_job("p", user, parent, (parent or self.books).gpus, actor=actor)
        if under_run and not parent:
            self.unreserved[process] = actor.reservation
        return process

    def open(self, process, gpu, is_owed=True):
        """Whether the process has a context on that card, or now gets one."""
        if gpu in process.actor.blocks:
            return True
        # A process that can no longer join its job may still have a context, which nothing charges.
        if process.parent and not process.parent.reservations:
            return False
        api = self.pick(["opencl", "cuda"]) if gpu is self.measured else "opencl"
        room = self.room(process, process.user, [gpu]) if is_owed else -1
        self.tell(f"{process.label} opens {gpu.name} with {api}")
        opened = process.actor.open(gpu, api)
        self.judge(opened, max(gpu.most_overhead, UNIT), room)
        self.books.check()
        return opened

    def take(self, process, gpu, size, touch=True, is_owed=True):
        room = self.room(process, process.user, [gpu]) if is_owed else -1
        self.tell(f"{process.label} takes {gib(size)} on {gpu.name}"
                  + ("" if touch else ", untouched"))
        granted = process.actor.take(size, gpu, touch)
        self.judge(granted, size, room)
        self.books.check()
        return granted

    def take_some(self, process):
        gpu = self.pick(process.gpus)
        if self.open(process, gpu):
            self.take(process, gpu, self.pick_size(process, process.user, [gpu]), self.chance(0.5))

    def take_the_rest(self, process, gpu):
        """Takes and touches all that it is owed, and then tries for more than can be its own."""
        if not self.open(process, gpu):
            return
        owed = self.room(process, process.user, [gpu]) // UNIT * UNIT
        if owed > 0:
            self.take(process, gpu, owed)
        process.actor.touch()
        left = max(0, self.room(process, process.user, [gpu], LEAST))
        self.take(process, gpu, left // UNIT * UNIT + UNIT)

    def free_block(self, process, gpu, index):
        self.tell(f"{process.label} frees {gib(process.actor.blocks[gpu][index])} on {gpu.name}")
        process.actor.free(index, gpu)
        self.books.check()

    def end_process(self, process):
        self.tell(f"kill {process.label}")
        process.actor.kill()
        self.unreserved.pop(process, None)
        self.books.remove(process)
        self.books.check()

    def end_reservation(self, job, reservation):
        self.tell(f"release {gib(reservation.size)} of {job.label}")
        self.server.call("Release", id=reservation.id)
        self.books.end(job, reservation)

    def member(self, job, gpu):
        """A process whose memory on that card comes straight out of that job."""
        if job.actor:
            return job
        return self.pick([child for child in job.children if not child.has_own_limit(gpu)])

    # The steps.

    def reserve(self):
        self.make_named(*self.pick_place(named=True))

    def resize(self):
        if not (chosen := self.pick(self.books.reservations())):
            return False
        job, reservation = chosen
        gpus = reservation.gpus
        if self.chance(0.5):
            more = self.pick_size(job.parent, job.user, gpus)
            size = reservation.size + more
            is_owed = more <= self.room(job.parent, job.user, gpus)
        else:
            size = self.random.randint(1, reservation.size // UNIT) * UNIT
            is_owed = all(size >= sum(child.claim(gpu, MOST) for child in job.children)
                          for gpu in gpus)
        self.tell(f"resize {gib(reservation.size)} of {job.label} to {gib(size)}")
        try:
            self.server.call("Resize", id=reservation.id, size=size)
            reservation.size = size
        except VarlinkError as error:
            self.story[-1] += f": {error.name}"
            assert error.name in ("NotEnoughMemory", "LimitExceeded", "Conflict"), error
            assert not is_owed, f"refused what fits: {error}"
        self.books.check(rise_from=MOST)

    def release(self):
        if not (chosen := self.pick(self.books.reservations())):
            return False
        self.end_reservation(*chosen)

    def expire(self):
        """A member races the end of a brief reservation, so it is owed nothing."""
        if self.is_crowded():
            return False
        parent, user, gpus = self.pick_place(named=True)
        actor = self.server.program(user=user)
        job = self.make_named(parent, user, gpus, f"--ttl={BRIEF_TTL}")
        if not job:
            return actor.kill()
        actor.call("enter", id_of(job))
        self.tell(f"start a process inside {job.label}")
        process = self.add_job("p", user, job, gpus, actor=actor)
        [reservation] = job.reservations
        half = max(UNIT, reservation.size // 2 // UNIT * UNIT)
        holds = (reservation.size > gpus[0].most_overhead
                 and self.open(process, gpus[0], is_owed=False)
                 and self.take(process, gpus[0], half, self.chance(0.5), is_owed=False))
        if not holds:
            self.end_process(process)
        self.tell(f"{job.label} expires")
        self.server.await_end(reservation.id)
        self.books.end(job, reservation)

    def run_with_a_size(self):
        if self.is_crowded():
            return False
        parent, user, gpus = self.pick_place(named=False)
        size, room = self.pick_size(parent, user, gpus), self.room(parent, user, gpus)
        self.tell(f"run with {self.describe(size, parent, user, gpus)}")
        actor = self.server.try_job(size, inside=id_of(parent), gpus=gpus, user=user)
        self.judge(actor, size, room)
        if actor:
            made = Reservation(actor.reservation, size, gpus, named=False)
            job = self.add_job("R", user, parent, gpus, reservations=[made])
            job.maker = self.add_job("p", user, job, gpus, actor=actor)
            self.take_some(job.maker)

    def run_without_a_size(self):
        if self.is_crowded():
            return False
        fellow = self.pick(list(self.unreserved)) if self.chance(0.25) else None
        user = fellow.user if fellow else self.pick(USERS)
        self.take_some(self.start_process(None, user, self.unreserved.get(fellow)))

    def join(self):
        job = self.pick([job for job, _ in self.books.reservations() if not job.actor])
        if not job or self.is_crowded():
            return False
        self.take_some(self.start_process(job, job.user))

    def reserve_for_itself(self):
        """Inside a job, only a process that has one card does so, since it would lose the rest."""
        process = self.pick([
            each for each in self.books.processes()
            if not each.parent or (each.parent.reservations and len(each.gpus) == 1)
        ])
        if not process:
            return False
        gpu = self.pick(process.gpus)
        place = process.parent, process.user, [gpu]
        size, room = self.pick_size(*place), self.room(*place)
        self.tell(f"{process.label} reserves {gib(size)} on {gpu.name} for itself")
        made = process.actor.reserve(size, gpu)
        self.judge(made, size, room)
        if made:
            process.reservations.append(Reservation(made, size, [gpu], named=False))
            self.books.check(rise_from=MOST)

    def allocate(self):
        if not (process := self.pick(self.books.processes())):
            return False
        self.take_some(process)

    def touch(self):
        if not (process := self.pick(self.books.processes())):
            return False
        self.tell(f"{process.label} touches all that it has")
        process.actor.touch()

    def free(self):
        block = self.pick([
            (process, gpu, index) for process in self.books.processes()
            for gpu, blocks in process.actor.blocks.items() for index in range(len(blocks))
        ])
        if not block:
            return False
        self.free_block(*block)

    def kill(self):
        if not (process := self.pick(self.books.processes())):
            return False
        self.end_process(process)

    def end_outside_use(self):
        if not self.books.outside[self.measured]:
            return False
        self.hold_outside(0)

    def reload(self):
        books, rules = self.books, []
        books.heaps = {gpu: gpu.size * self.pick([2, 3, 4, 4]) // 4 for gpu in books.gpus}
        books.caps = {(user, gpu): gpu.size * self.pick([1, 2, 3]) // 8
                      for user in USERS for gpu in books.gpus if self.chance(0.3)}
        heaps = {(None, gpu): size for gpu, size in books.heaps.items()}
        for (user, gpu), size in {**heaps, **books.caps}.items():
            self.tell(f"{f'cap of user {user.uid}' if user else 'heap'} on {gpu.name}: {gib(size)}")
            rules.append(f"[device rule-{len(rules)}]\nmatch_id = {gpu.device}\n"
                         f"heap_size = {size // MIB}M\n"
                         + (f"match_user = {user.uid}\n" if user else ""))
        self.server.reload("".join(rules))

    def rescan(self):
        self.tell("rescan")
        self.server.call("Rescan")

    def restart(self):
        how = self.pick(["stop", "kill"])
        self.tell(f"{how} the daemon")
        getattr(self.server, how)()
        if self.chance(0.4):
            self.pick([self.free, self.kill])()
        self.tell("start the daemon")
        self.server.start()

    def look(self):
        """What an admin is told lies between the two bounds of the books."""
        books = self.books
        for gpu in books.gpus:
            least, most = (books.claimed(gpu, bound) for bound in (LEAST, MOST))
            unused = books.heaps[gpu] - books.outside[gpu]
            self.tell(f"ask for the capacity of {gpu.name}")
            eventually(
                lambda: capacity(self.server, gpu.device),
                lambda told: least <= told["reserved"] <= most
                and unused - most <= told["available"] <= max(0, unused - least),
                f"figures that agree with {gib(least)} to {gib(most)} reserved, of {gib(unused)}",
            )

    WEIGHTS = {
        reserve: 7, resize: 7, release: 5, expire: 1, run_with_a_size: 6, run_without_a_size: 6,
        join: 5, reserve_for_itself: 4, allocate: 22, touch: 2, free: 14, kill: 9,
        end_outside_use: 1, reload: 3, rescan: 2, restart: 3, look: 2,
    }

    # The whole walk.

    def hold_outside(self, size):
        """A program that gpumem does not hold. It could break the promise, so it never grows."""
        self.tell(f"a program in no job holds {gib(size)} on {self.measured.name}")
        self.measured.card.hold(size, pid=1)
        self.books.outside[self.measured] = size

    def check(self):
        self.books.check()
        booked = {each.id for _, each in self.books.reservations()}
        eventually(self.server.reserved_ids, booked.__eq__, f"the reservations {booked}")

    def fill_one_and_empty_it(self):
        members = [(self.member(job, gpu), gpu)
                   for job, each in self.books.reservations() for gpu in each.gpus]
        if chosen := self.pick([(member, gpu) for member, gpu in members if member]):
            member, gpu = chosen
            before = len(member.actor.blocks.get(gpu, []))
            self.take_the_rest(member, gpu)
            while len(member.actor.blocks.get(gpu, [])) > before:
                self.free_block(member, gpu, -1)

    def fill_all(self):
        """The jobs with no reservation take all they can first."""
        for process in self.books.processes():
            for gpu in self.books.gpus:
                if not process.parent and not process.has_own_limit(gpu):
                    self.take_the_rest(process, gpu)
        for job, reservation in self.books.reservations():
            for gpu in reservation.gpus:
                self.take_the_rest(self.member(job, gpu) or self.start_process(job, job.user), gpu)
        for process in self.books.processes():
            process.actor.touch()

    def empty_all(self):
        for process in self.books.processes():
            self.end_process(process)
        self.check()
        while reservations := self.books.reservations():
            self.end_reservation(*reservations[0])
        self.hold_outside(0)
        self.look()
        eventually(lambda: self.server.call("ListReservations"),
                   lambda lists: not any(lists.values()), "no job to be left")
        for gpu, heap in self.books.heaps.items():
            assert self.server.grants(heap, devices=[gpu.device]), "refused what fits: a whole heap"

    def walk(self):
        self.story.append("at the start")
        if self.chance(0.3):
            self.hold_outside(self.random.randint(1, 16) * GIB)
        if self.chance(0.5):
            self.reload()
        for number in range(1, STEPS + 1):
            while True:
                [step] = self.random.choices(list(self.WEIGHTS), self.WEIGHTS.values())
                self.story.append(f"{number}. {step.__name__.replace('_', ' ')}")
                if step(self) is not False:
                    break
                self.story.pop()
            self.check()
            # Not always, since it makes the daemon look, and so would hide figures that go stale.
            if self.chance(0.5):
                self.story.append("   and fill a reservation")
                self.fill_one_and_empty_it()
        self.story.append("at the end, fill everything")
        self.fill_all()
        self.story.append("and free everything")
        self.empty_all()


def id_of(job):
    return job and job.reservations[0].id


def play(seed):
    """Walks on a daemon of its own. Returns None, or the failure and all that led to it."""
    story, log = [], io.StringIO()
    gpus = [measured_card(64), unmeasured_card(32, SECOND)]
    try:
        with contextlib.redirect_stdout(log), serving(gpus) as server:
            Walk(server, seed, story).walk()
        reports = sanitizers.take_reports()
        assert not reports, reports
    except Exception as error:
        return "\n".join([
            f"seed {seed}: {error}",
            f"To replay it: GPUMEM_SEEDS={seed} ./dev test promise/test_model.py",
            "", *story, "", traceback.format_exc(), log.getvalue(), sanitizers.take_reports(),
        ])
    return None
