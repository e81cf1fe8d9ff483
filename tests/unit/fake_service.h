/* Stands in for all around the ledger: the store, jobs' counters, processes and the clock. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#undef fail /* cmocka's */
#include "daemon/ledger/membership.h"
#include "daemon/ledger/queue.h"
#include "tests/unit/world.h"

#define ROOT 0
#define ALICE 1000
#define BOB 1001

#define CARDS_MOST 2
#define FIRST "0000:01:00.0"
#define SECOND "0000:02:00.0"

#define MINUTE_MS UINT64_C(60000)
#define HOUR_MS (60 * MINUTE_MS)

/* What a job's files hold. They outlast a restart. */
struct counters {
    char job[ID_SIZE];
    uint64_t limits[CARDS_MOST];
    struct counters *next;
};

struct program {
    uint64_t pid;
    struct user user;
    struct program *parent;
    bool ended;
    size_t card; /* the one on which it allocates */
    struct counters *counters;
    uint64_t charged[CARDS_MOST];
    uint64_t touched[CARDS_MOST];
    unsigned n_extends;
    struct program *next;
};

struct record {
    char name[40];
    char *text;
    struct record *next;
};

struct fake_service {
    struct world world;
    struct quota quota;
    struct ledger ledger;
    struct program *programs;
    struct counters *counters;
    struct record *records; /* by name */
    struct fault fault;     /* of the last action that failed */

    /* A test sets these. */
    enum source source;
    maybe_u64 host_available;
    maybe_u64 writes_left; /* after that many, the store fails */
    const char *closed_card;
    struct program *racer; /* it charges just before its limit is next lowered */
    uint64_t racing_size;
};

extern struct fake_service fake;

/* A case starts with one card of 80 GiB that nothing measures. At its end all must come free. */
int fake_set_up(void **state);
int fake_tear_down(void **state);
#define LEDGER_TEST(name) cmocka_unit_test_setup_teardown(name, fake_set_up, fake_tear_down)

/* The machine. Call reload() after changing fake.world or fake.source. */
void reload(void);
void add_card(uint64_t size);
void set_heap_size(uint64_t size);
void set_cap(uint64_t uid, uint64_t size);
struct device *card(size_t index);
void refresh(void);
void pass_time(uint64_t ms);

/* Measures every card: what programs have touched, and nothing else. */
void measure(void);

void finish(struct program *program);

/* As after a crash. Waiters must ask again. */
void restart(void);
void restart_without_counters(void);

/* For the programs' side. */
struct process *watch(const struct program *program);
struct counters *open_counters(struct job *job);
uint64_t charged_in(const struct counters *counters, size_t index);
void read_all_charges(void);
