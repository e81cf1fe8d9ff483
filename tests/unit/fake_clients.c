#include "tests/unit/fake_clients.h"

#include "daemon/ledger/growth.h"

struct program *start(uint64_t uid)
{
    struct program *program = arena_calloc(&fake.world.arena, 1, sizeof(*program));

    program->pid = fake.programs ? fake.programs->pid + 1 : 100;
    program->user.uid = uid;
    LL_PREPEND(fake.programs, program);
    return program;
}

struct program *start_child(struct program *parent)
{
    struct program *child = start(parent->user.uid);

    child->parent = parent;
    return child;
}

struct program *run(uint64_t uid, uint64_t size)
{
    struct program *program = start(uid);
    const char *id = size > 0 ? reserve(program, size) : nullptr;

    assert_true(id || size == 0);
    assert_true(join(program, id));
    return program;
}

/* With a nullptr id, the job that it is in or else a new one. */
static struct job *enter(struct program *program, const char *id)
{
    struct ledger *ledger = &fake.ledger;

    if (id && !job_named_for(ledger, id, program->user.uid, &fake.fault))
        return nullptr;

    struct job *job = id ? membership_join(ledger, watch(program), id, &fake.fault)
                         : membership_stay(ledger, watch(program), &program->user, &fake.fault);
    process_remove_if_idle(ledger, program->pid);
    return job;
}

bool join(struct program *program, const char *id)
{
    bool joined = enter(program, id);

    refresh();
    return joined;
}

bool attach(struct program *program)
{
    struct job *job = enter(program, nullptr);
    struct counters *counters = job ? open_counters(job) : nullptr;
    bool attached = job && membership_attach(job, watch(program), 0, &fake.fault);

    if (attached) {
        program->counters = counters;
        job_read_charges(job);
    }
    refresh();
    return attached;
}

static bool extend(struct program *program, uint64_t total)
{
    const struct member *member = process_attachment(process_find(&fake.ledger, program->pid));
    bool granted = member && member->standing.attached && !job_has_ended(member->job);

    if (granted) {
        job_read_charges(member->job);
        ledger_settle(&fake.ledger);
        granted = job_extend(member->job, card(program->card), total);
    }
    program->n_extends++;
    refresh();
    return granted;
}

bool allocate(struct program *program, uint64_t size)
{
    size_t index = program->card;

    if (!program->counters && !attach(program))
        return false;

    uint64_t total = charged_in(program->counters, index) + size;
    if (total > program->counters->limits[index] && !extend(program, total))
        return false;
    assert_true(total <= program->counters->limits[index]);
    program->charged[index] += size;
    return true;
}

void deallocate(struct program *program, uint64_t size)
{
    assert_true(size <= program->charged[program->card]);
    program->charged[program->card] -= size;
}

uint64_t fill(struct program *program)
{
    for (uint64_t size = 128 * GIB; size > 0; size /= 2)
        allocate(program, size);
    return program->charged[program->card];
}

static struct process *find_maker(struct request *request, struct fault *)
{
    return watch(((struct ticket *)request->context)->caller);
}

static void on_end(struct request *request, const struct reservation *reservation,
                   const struct fault *fault)
{
    struct ticket *ticket = request->context;

    assert_true(is_waiting(ticket));
    if (reservation)
        ticket->id = arena_strdup(&fake.world.arena, reservation->id);
    else
        fake.fault = ticket->fault = *fault;
}

struct ticket *submit(struct program *caller, struct reserve_request asked)
{
    struct ticket *ticket = arena_calloc(&fake.world.arena, 1, sizeof(*ticket));

    ticket->asked = asked;
    ticket->caller = caller;
    ticket->request = (struct request){
        .asked = &ticket->asked,
        .caller = &caller->user,
        .owner = &caller->user,
        .member = member_of_pid(&fake.ledger, caller->pid),
        .arena = &fake.world.arena,
        .context = ticket,
        .find_maker = find_maker,
        .on_end = on_end,
    };
    if (request_is_valid(&fake.ledger, &ticket->request, &ticket->fault))
        queue_submit(&fake.ledger, &ticket->request);
    refresh();
    return ticket;
}

const char *reserve(struct program *caller, uint64_t size)
{
    return ask(caller, .size = size)->id;
}

const char *reserve_named(uint64_t uid, const char *name, uint64_t size)
{
    return ask(start(uid), .size = size, .name = name)->id;
}

static struct reservation *existing(const char *id)
{
    assert_true(exists(id));
    return reservation_find(&fake.ledger, id);
}

bool resize(const char *id, uint64_t size)
{
    struct reservation *reservation = existing(id);
    bool resized = reservation_resize(reservation, size, &reservation->job->owner, &fake.fault);

    refresh();
    return resized;
}

bool release(const char *id)
{
    bool released = reservation_release(existing(id), &fake.fault);

    refresh();
    return released;
}

bool is_waiting(const struct ticket *ticket)
{
    return !ticket->id && ticket->fault.kind == FAULT_NONE;
}

bool exists(const char *id)
{
    return id && reservation_find(&fake.ledger, id);
}

uint64_t granted_on(const char *id, size_t index)
{
    const struct grant *grant = grant_find(existing(id), card(index)->books);

    return grant ? grant->size : 0;
}

struct job *job_of(const struct program *program)
{
    const struct member *member = member_of_pid(&fake.ledger, program->pid);

    return member ? member->job : nullptr;
}

const char *reservation_of(const struct program *program)
{
    const struct job *job = job_of(program);

    return job && job->reservations ? arena_strdup(&fake.world.arena, job->reservations->id) : "";
}

uint64_t available_to(uint64_t uid)
{
    read_all_charges();
    refresh();

    maybe_u64 size =
        capacity_of(&fake.ledger, card(0), &(struct user){.uid = uid}, nullptr).available;
    assert_true(size.known);
    return size.value;
}

uint64_t told_limit(struct program *program)
{
    read_all_charges();
    refresh();
    return job_limit(&fake.ledger, job_of(program), &program->user, card(program->card)).size;
}

bool is_granted(uint64_t uid, uint64_t size)
{
    const char *id = ask(start(uid), .size = size, .name = "trial", .devices = NAMES(FIRST))->id;

    return id && release(id);
}
