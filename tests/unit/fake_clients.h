/* What programs do. Each action calls the ledger as the daemon's method for it does. */
#pragma once

#include "tests/unit/fake_service.h"

#define NAMES(...) \
    {(const char *[]){__VA_ARGS__}, sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *)}

/* A call of Reserve. It has an id once granted, a fault once refused, and neither as it waits. */
struct ticket {
    struct request request;
    struct reserve_request asked;
    struct program *caller;
    const char *id;
    struct fault fault;
};

/* Programs. run() is `gpumemctl run`: with a size of 0 it reserves nothing. */
struct program *start(uint64_t uid);
struct program *start_child(struct program *parent);
struct program *run(uint64_t uid, uint64_t size);
bool join(struct program *program, const char *id);
bool attach(struct program *program);

/* It attaches if it never has, and calls the ledger only if its limit is too low. */
bool allocate(struct program *program, uint64_t size);
void deallocate(struct program *program, uint64_t size);

/* Allocates all that it can, and returns all that it then holds. */
uint64_t fill(struct program *program);

/* Reservations. Those that return an id return nullptr unless it was granted at once. */
struct ticket *submit(struct program *caller, struct reserve_request asked);
#define ask(caller, ...) submit(caller, (struct reserve_request){__VA_ARGS__})
const char *reserve(struct program *caller, uint64_t size);
const char *reserve_named(uint64_t uid, const char *name, uint64_t size);
bool resize(const char *id, uint64_t size);
bool release(const char *id);

bool is_waiting(const struct ticket *ticket);
bool exists(const char *id);
uint64_t granted_on(const char *id, size_t index);
struct job *job_of(const struct program *program);
const char *reservation_of(const struct program *program);

/* What `free` tells that user of the first card, and what GetLimits tells that program. */
uint64_t available_to(uint64_t uid);
uint64_t told_limit(struct program *program);

/* `free` says just that, that much is granted on the first card, and a byte more is not. */
#define assert_available(uid, size)                        \
    do {                                                   \
        assert_int_equal(available_to(uid), size);         \
        assert_false(is_granted(uid, (size) + 1));         \
        assert_true((size) == 0 || is_granted(uid, size)); \
    } while (0)

/* It is released again. */
bool is_granted(uint64_t uid, uint64_t size);
