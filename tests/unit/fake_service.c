#include "tests/unit/fake_service.h"

#include <inttypes.h>
#include <json.h>
#include <stdio.h>

#include "daemon/ledger/binding.h"
#include "daemon/ledger/carried.h"
#include "daemon/ledger/measurement.h"
#include "daemon/ledger/restore.h"

struct fake_service fake;

static bool may_write(struct fault *fault)
{
    if (value_or(fake.writes_left, 1) == 0)
        return fail(fault, FAULT_SYSTEM_FAILURE, "the store is broken");
    fake.writes_left.value -= fake.writes_left.known;
    return true;
}

static int compare_records(const struct record *a, const struct record *b)
{
    return strcmp(a->name, b->name);
}

static struct record record_named(uint64_t serial, const char *id)
{
    struct record record = {};

    snprintf(record.name, sizeof(record.name), "%016" PRIu64 "-%s", serial, id);
    return record;
}

static bool erase_record([[maybe_unused]] void *context, uint64_t serial, const char *id,
                         struct fault *fault)
{
    struct record wanted = record_named(serial, id), *record;

    if (!may_write(fault))
        return false;
    LL_SEARCH(fake.records, record, &wanted, compare_records);
    if (record) {
        LL_DELETE(fake.records, record);
        free(record->text);
        free(record);
    }
    return true;
}

static bool put_record(void *context, const struct snapshot *snapshot, struct fault *fault)
{
    if (!erase_record(context, snapshot->serial, snapshot->id, fault))
        return false;

    struct snapshot whole = *snapshot;
    whole.boot = "boot";
    struct json_object *object = must(codec_encode(&snapshot_type, &whole));
    struct record *record = xcalloc(1, sizeof(*record));

    *record = record_named(snapshot->serial, snapshot->id);
    record->text = xstrdup(json_object_to_json_string(object));
    json_object_put(object);
    LL_INSERT_INORDER(fake.records, record, compare_records);
    return true;
}

/* The racer finds room under the old limit, so it neither asks nor backs out. */
static void let_racer_charge(const struct counters *counters, size_t index, uint64_t new_limit)
{
    struct program *racer = fake.racer;

    if (!racer || racer->counters != counters || new_limit >= counters->limits[index])
        return;
    racer->charged[index] += fake.racing_size;
    assert_true(racer->charged[index] <= counters->limits[index]);
    fake.racer = nullptr;
}

static void publish([[maybe_unused]] void *context, struct job *job, const struct account *only)
{
    struct counters *counters = (struct counters *)job->files;

    for (size_t i = 0; i < fake.world.table->devices.count; i++) {
        const struct account *account = account_find(job, card(i)->books);

        if (account && (!only || account == only)) {
            let_racer_charge(counters, i, account->limit);
            counters->limits[i] = account->limit;
        }
    }
}

uint64_t charged_in(const struct counters *counters, size_t index)
{
    uint64_t sum = 0;

    EACH_LINKED (program, fake.programs, next)
        if (program->counters == counters && !program->ended)
            sum += program->charged[index];
    return sum;
}

static void read_charges([[maybe_unused]] void *context, struct job *job)
{
    for (size_t i = 0; i < fake.world.table->devices.count; i++) {
        struct account *account = account_find(job, card(i)->books);

        if (account)
            account->charged = min_u64(charged_in((struct counters *)job->files, i), account->most);
    }
}

static struct program *find_living(uint64_t pid)
{
    struct program *program;

    LL_SEARCH_SCALAR(fake.programs, program, pid, pid);
    return program && !program->ended ? program : nullptr;
}

static uint64_t charged_by([[maybe_unused]] void *context, const struct account *account,
                           uint64_t pid)
{
    EACH_LINKED (program, fake.programs, next)
        if (program->pid == pid && program->counters == (struct counters *)account->job->files)
            return program->charged[account->books->device - card(0)];
    return 0;
}

static bool has_posted([[maybe_unused]] void *context, const struct member *member)
{
    const struct program *program = find_living(member->process->pid);

    return program && program->counters == (struct counters *)member->job->files;
}

static void close_files([[maybe_unused]] void *context, struct job *job)
{
    struct counters *counters = (struct counters *)job->files;

    memset(counters->limits, 0, sizeof(counters->limits));
    LL_DELETE(fake.counters, counters);
    job->files = nullptr;
}

struct counters *open_counters(struct job *job)
{
    struct counters *counters = fake.counters;

    while (counters && !same_text(counters->job, job->id))
        counters = counters->next;
    if (!counters) {
        counters = arena_calloc(&fake.world.arena, 1, sizeof(*counters));
        memcpy(counters->job, job->id, ID_SIZE);
        LL_PREPEND(fake.counters, counters);
        job_changed(job, true);
    }
    job->files = (struct job_files *)counters;
    return counters;
}

static void read_host([[maybe_unused]] void *context)
{
    fake.ledger.host_available = fake.host_available;
}

static void forget_process([[maybe_unused]] void *context, struct process *)
{
}

/* Pids rise, so each is its own start time. */
static uint64_t parent_of(uint64_t pid, uint64_t started)
{
    const struct program *program = find_living(pid);
    const struct program *parent = program ? program->parent : nullptr;

    return parent && !parent->ended && parent->pid >= started ? parent->pid : 0;
}

struct process *watch(const struct program *program)
{
    struct process *process = process_find(&fake.ledger, program->pid);
    struct process added = {.pid = program->pid, .started = program->pid, .uid = program->user.uid};

    return process ? process : process_add(&fake.ledger, added);
}

static bool may_open(const struct device *device, const struct user *)
{
    return !same_text(device->id, fake.closed_card);
}

static const struct ledger_io fake_io = {
    .put = put_record,
    .erase = erase_record,
    .publish = publish,
    .read_charges = read_charges,
    .charged_by = charged_by,
    .has_posted = has_posted,
    .close_files = close_files,
    .read_host = read_host,
    .forget_process = forget_process,
    .parent_of = parent_of,
    .may_open = may_open,
};

struct device *card(size_t index)
{
    assert_true(index < fake.world.table->devices.count);
    return &fake.world.table->devices.items[index];
}

void read_all_charges(void)
{
    read_host(nullptr);
    EACH (device, fake.world.table->devices)
        books_read_charges(device->books);
}

void refresh(void)
{
    bool ticks = value_or(queue_next_tick(&fake.ledger), UINT64_MAX) <= fake.ledger.now_ms;

    if (ticks)
        read_all_charges();
    queue_run(&fake.ledger, ticks ? ON_TICK : ON_CHANGE);
}

/* The daemon sleeps until the ledger has asked to be woken. */
void pass_time(uint64_t ms)
{
    struct ledger *ledger = &fake.ledger;

    for (uint64_t end = ledger->now_ms + ms; ledger->now_ms < end; refresh()) {
        uint64_t alarm = min_u64(value_or(ledger_next_expiry(ledger), end),
                                 value_or(queue_next_tick(ledger), end));

        assert_true(alarm > ledger->now_ms);
        ledger->now_ms = min_u64(alarm, end);
    }
}

void reload(void)
{
    world_build(&fake.world);
    EACH (device, fake.world.table->devices)
        device->source = fake.source;
    ledger_bind(&fake.ledger, fake.world.table, &fake.world.config);
    refresh();
}

void add_card(uint64_t size)
{
    world_add_device(&fake.world, size);
    reload();
}

void set_heap_size(uint64_t size)
{
    world_add_rule(&fake.world)->settings.heap_size =
        (struct size_setting){"test:1", SIZE_BYTES, size};
    reload();
}

void set_cap(uint64_t uid, uint64_t size)
{
    world_add_rule_for(&fake.world, uid)->settings.heap_size =
        (struct size_setting){"test:1", SIZE_BYTES, size};
    reload();
}

static void measure_card(size_t index)
{
    struct sample sample = {.free = known(card(index)->size)};

    EACH_LINKED (program, fake.programs, next)
        if (!program->ended && program->touched[index] > 0) {
            *ARENA_APPEND(&fake.world.arena, sample.processes) =
                (struct process_use){program->pid, program->touched[index]};
            sample.free.value -= program->touched[index];
        }
    measurement_book(&fake.ledger, card(index), &sample, fake.ledger.now_ms);
}

void measure(void)
{
    for (size_t i = 0; i < fake.world.table->devices.count; i++)
        measure_card(i);
    queue_run(&fake.ledger, ON_SAMPLE);
}

void finish(struct program *program)
{
    struct process *process = process_find(&fake.ledger, program->pid);

    program->ended = true;
    if (process)
        process_leave(&fake.ledger, process);
    if (fake.source >= SOURCE_NVML)
        measure();
    refresh();
}

static void remove_jobs(struct job *job)
{
    if (!job)
        return;
    remove_jobs(job->hh.next);
    job_remove(job);
}

static void free_places_and_books(struct ledger *ledger)
{
    struct kept_place *place = ledger->queue.places;
    struct books *books = ledger->books;

    HASH_CLEAR(hh, ledger->queue.places);
    HASH_CLEAR(hh, ledger->books);
    for (struct kept_place *next; place; place = next) {
        next = place->hh.next;
        free(place->key);
        free(place);
    }
    for (struct books *next; books; books = next) {
        next = books->hh.next;
        books_note_identity(books, nullptr, nullptr);
        free(books->id);
        free(books);
    }
}

/* It leaves the store and the counters as they are. */
static void drop_ledger(void)
{
    struct ledger *ledger = &fake.ledger;

    fake.writes_left = known(0);
    while (ledger->queue.waiters)
        queue_withdraw(ledger, ledger->queue.waiters);
    fake.writes_left = UNKNOWN;
    while (ledger->reservations)
        reservation_remove(ledger->reservations);
    remove_jobs(ledger->jobs);
    free_places_and_books(ledger);
    assert_null(ledger->processes);
    assert_null(fake.quota.users);
}

static struct process *find_stored_process([[maybe_unused]] void *context,
                                           const struct stored_member *stored)
{
    const struct program *program = find_living(stored->pid);

    return program ? watch(program) : nullptr;
}

static void load_record(const struct record *record)
{
    struct json_object *object = json_tokener_parse(record->text);
    struct snapshot snapshot;

    assert_null(codec_decode(&snapshot_type, object, &snapshot));
    assert_null(restore_check(&fake.ledger, &snapshot));
    restore_record(&fake.ledger, &snapshot, find_stored_process, nullptr);
    json_object_put(object);
}

static void adopt_limits(struct job *job, const struct counters *counters)
{
    for (size_t i = 0; i < fake.world.table->devices.count; i++)
        if (counters->limits[i] > 0) {
            struct account *account = account_open(job, card(i)->books);

            account->limit = counters->limits[i];
            account->borrowed = account->reserved ? 0 : account->limit;
            account->most = max_u64(account->most, account->limit);
        }
    job_read_charges(job);
}

static void open_ledger(bool has_counters)
{
    struct ledger *ledger = &fake.ledger;

    *ledger = (struct ledger){.io = &fake_io,
                              .quota = &fake.quota,
                              .now_ms = ledger->now_ms,
                              .salt = ledger->salt + 0x9e3779b97f4a7c15};
    EACH_LINKED (record, fake.records, next)
        load_record(record);
    restore_finish(ledger);
    EACH (device, fake.world.table->devices)
        device->books = books_open(ledger, device->id);
    EACH_LINKED (job, ledger->jobs, hh.next) {
        const struct counters *counters = job->enforced[0] ? open_counters(job) : nullptr;

        if (counters && has_counters)
            adopt_limits(job, counters);
        if (counters && !has_counters) {
            job_lose_counters(job, false);
            assert_true(job_store(job, &fake.fault));
        }
    }
    reload();
}

void restart(void)
{
    drop_ledger();
    open_ledger(true);
}

void restart_without_counters(void)
{
    drop_ledger();
    fake.counters = nullptr;
    open_ledger(false);
}

int fake_set_up(void **)
{
    fake = (struct fake_service){
        .world.config.max_ttl_ms = HOUR_MS, .quota.descriptors = 65536, .ledger.now_ms = HOUR_MS};
    world_add_device(&fake.world, 80 * GIB);
    world_build(&fake.world);
    open_ledger(true);
    return 0;
}

static void end_everything(void)
{
    fake.writes_left = UNKNOWN;
    while (fake.ledger.queue.waiters)
        queue_withdraw(&fake.ledger, fake.ledger.queue.waiters);
    EACH_LINKED (program, fake.programs, next)
        finish(program);
    while (fake.ledger.reservations)
        assert_true(reservation_release(fake.ledger.reservations, &fake.fault));
    pass_time(2 * MINUTE_MS);
}

int fake_tear_down(void **)
{
    end_everything();
    assert_null(fake.ledger.jobs);
    assert_null(fake.records);
    assert_null(fake.counters);
    EACH_LINKED (books, fake.ledger.books, hh.next) {
        assert_memory_equal(&books->pool.sums, &(struct sums){}, sizeof(struct sums));
        assert_null(books->pool.holdings);
    }
    drop_ledger();
    world_free(&fake.world);
    return 0;
}
