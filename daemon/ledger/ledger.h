/*
 * Who holds what. The promise that it keeps, on each device:
 *
 *     the jobs' claims + use outside any job <= heap_size
 *
 * A job's claim is the larger of what it has reserved, and what it uses or may charge unasked.
 * Nothing in this folder does I/O: the time is a field, and the rest goes through ledger_io.
 */
#pragma once

#include "daemon/devices/policy.h"
#include "daemon/ledger/quota.h"
#include "proto/apis.h"
#include "proto/job_limits.h"

#define ID_SIZE 17
#define NESTING_MOST 8
#define ANCESTORS_MOST 64

/* Kept up as accounts change, so that no decision's cost grows with their number. */
struct sums {
    uint64_t reserved;
    uint64_t claimed;
    uint64_t slack; /* the part of claimed that can be taken back */
    uint64_t used;  /* for people: as measured, or where it is not, as charged */
    uint64_t measured;
};

/* Memory that will come back by itself, and when its holder arrived. */
struct holding {
    uint64_t arrival;
    uint64_t size;
    struct holding *prev, *next;
};

/* What accounts draw on: a device, or a parent job's part of one. */
struct pool {
    struct sums sums;
    struct holding *holdings; /* by arrival */
    /* Where pool_held_after() last stopped, and the sum from there on. */
    struct holding *cursor;
    uint64_t after_cursor;
    /* For waiters, as of the pass over the queue that has this number. */
    uint64_t pass;
    uint64_t set_aside;
    uint64_t first_waiter; /* its arrival */
};

/* One user's top-level accounts on one device. */
struct user_total {
    uint64_t uid;
    struct sums sums;
    size_t n_accounts;
    UT_hash_handle hh;
};

struct measurement {
    const char *source; /* nullptr until the first one */
    bool failed;
    bool computing;
    uint64_t taken_ms;
    uint64_t free;
    uint64_t listed; /* the use of every process that the source lists */
    /* Use that it ties to no process, from when no job could last have been the user. */
    uint64_t nobodys;
};

/* The ledger's side of one device. They outlast it, since a device may come back. */
struct books {
    char *id;
    /* To know it again under another id: where it was, and which driver gave it its UUID. */
    char *address;
    char *named_by;
    struct books *successor;     /* if it has another id now */
    const struct device *device; /* nullptr while it is absent */
    struct pool pool;
    struct user_total *users;
    struct account *accounts;  /* parents before their children */
    struct account *unsettled; /* those whose claim depends on what they have charged */
    uint64_t read_ms;          /* when these were last read for a job that only asked for figures */
    struct measurement measurement;
    bool verifying; /* a proof is filling the device */
    UT_hash_handle hh;
};

/* One job on one device. After changing a figure, call account_update(). */
struct account {
    struct job *job;
    struct books *books;
    struct books *known_as;  /* the id under which the job met the device */
    struct account *parent;  /* nullptr at the top level, */
    struct user_total *user; /* where it has this instead */
    struct grant *grants;
    struct pool inner; /* for the jobs nested in it */

    uint64_t reserved;
    uint64_t borrowed; /* from the pool, where it has reserved nothing */
    uint64_t withheld; /* from its limit for a moment, to see whether that much is unused */
    uint64_t limit;    /* what its processes were told that they may charge unasked, */
    enum limit_bound bound;
    uint64_t most; /* and the most that they can have charged */

    uint64_t charged;   /* by their counters, as last read */
    uint64_t carried;   /* beside those; see carried.h */
    uint64_t measured;  /* their use as the driver or the kernel shows it */
    uint64_t uncharged; /* that of processes to which enforcement has not attached */

    struct sums sums;      /* what it adds to its pool */
    struct holding excess; /* what it holds beyond its grants */
    struct account *job_next, *prev, *next;
    struct account *unsettled_prev, *unsettled_next, *changed_prev, *changed_next;
};

/* A reservation's part on one device. */
struct grant {
    struct reservation *reservation;
    struct account *account;
    uint64_t size;
    uint64_t used; /* its share of the account's use */
    struct holding holding;
    struct grant *reservation_next, *prev, *next;
};

struct reservation {
    char id[ID_SIZE];
    uint64_t serial; /* its request's arrival, so a parent's is below its children's */
    char *name;
    char *token;
    char *key; /* the owner with the name, or else with the token */
    maybe_u64 expires_ms;
    struct job *job;
    struct grant *grants;
    struct reservation *parent, *children, *sibling_prev, *sibling_next;
    size_t n_unnamed_children;
    struct reservation *prev, *next; /* in its job */
    UT_hash_handle by_id, by_key;
};

/*
 * Processes that share one budget: its members, and their descendants. The budget is the sum of
 * its reservations. Where it has none, a job that is neither shared nor nested draws on the pool.
 */
struct job {
    struct ledger *ledger;
    char id[ID_SIZE];
    uint64_t serial;
    struct user owner;
    struct job *parent;
    size_t n_children;
    /* Its reservation has a name, was joined or has others inside it. Such a job has only one. */
    bool shared;
    struct process *maker; /* whose further reservations add to it, unless it is shared */
    struct reservation *reservations;
    struct account *accounts;
    struct member *members;
    size_t n_members;

    bool enforced[N_APIS];
    struct job_files *files; /* once enforcement has attached */
    bool stored;
    bool needs_store; /* an account's `most` has risen, or something is no longer carried */
    bool migrated;    /* from version 0.1.0, at this start */
    /* One of 0.1.0. It must attach again for more, and posts what it brings without a word. */
    bool has_old_process;
    bool outdated; /* its processes must attach again */
    struct job *changed_prev, *changed_next;
    UT_hash_handle hh;
};

struct standing {
    /* A process is in the job that it entered last. With 0, it only keeps this one alive. */
    uint64_t entered;
    bool joined;            /* what it reserves comes out of the job */
    bool attached;          /* it charges in the job's counters */
    uint64_t n_attachments; /* how often it has come to them */
};

struct carried {
    struct account *account;
    uint64_t size;
    struct carried *next;
};

struct member {
    struct process *process;
    struct job *job;
    struct standing standing;
    struct carried *carried;
    struct member *process_prev, *process_next, *prev, *next;
};

/* A living process that is a member of some job. */
struct process {
    uint64_t pid;
    uint64_t started; /* with the pid, this names one process for the whole boot */
    uint64_t uid;
    int pidfd;
    struct member *members; /* in the order entered */
    UT_hash_handle hh;
};

/* A waiter from before a restart, which has not asked again yet. */
struct kept_place {
    char id[ID_SIZE];
    uint64_t arrival;
    char *key;
    UT_hash_handle hh;
};

struct queue {
    struct request *waiters; /* by arrival */
    uint64_t pass;
    uint64_t changes_seen; /* the ledger's count, at the last pass */
    uint64_t table_seen;
    uint64_t ticked_ms;
    bool needs_sample; /* a waiter fits, by figures that are too old to grant it on */
    /* Bounds over all waiters, which let a pass stop early. */
    uint64_t least_size;
    uint64_t first_deadline_ms;
    bool has_nested;
    struct kept_place *places;
    uint64_t started_ms;
    uint64_t probing_at_ms; /* when the first probe was last seen to be running */
};

struct snapshot;

/* What the ledger needs of the world. */
struct ledger_io {
    bool (*put)(void *context, const struct snapshot *snapshot, struct fault *fault);
    bool (*erase)(void *context, uint64_t serial, const char *id, struct fault *fault);
    /* These five are called only for a job that has files. */
    void (*publish)(void *context, struct job *job, const struct account *only);
    void (*read_charges)(void *context, struct job *job); /* sets its accounts' figures */
    uint64_t (*charged_by)(void *context, const struct account *account, uint64_t pid);
    bool (*has_posted)(void *context, const struct member *member); /* all that it holds */
    void (*close_files)(void *context, struct job *job);
    /* Sets host_available, and what jobs have in use on the devices that live in host memory. */
    void (*read_host)(void *context);
    void (*forget_process)(void *context, struct process *process);
    /* The pid of a process's parent; 0 if it has none that started at or after that time. */
    uint64_t (*parent_of)(uint64_t pid, uint64_t started);
    bool (*may_open)(const struct device *device, const struct user *user);
};

struct ledger {
    const struct ledger_io *io;
    void *context;
    struct quota *quota;
    uint64_t now_ms;
    uint64_t salt;            /* random, for ids */
    maybe_u64 host_available; /* for devices that live in host memory */
    /* The fall in that which may be due to buffers that count as untouched. It is never granted. */
    uint64_t maybe_touched;

    const struct table *table;
    const struct config *config;
    uint64_t n_tables;
    struct books *books;
    struct job *jobs; /* parents before their children */
    struct reservation *reservations;
    struct reservation *reservations_by_key;
    void *reservations_by_expiry;
    struct process *processes;
    uint64_t earliest_start; /* none of them started before this */
    struct queue queue;

    uint64_t last_serial; /* orders arrivals, and entries into jobs */
    uint64_t n_reservation_ids, n_job_ids;
    uint64_t n_granted;
    uint64_t n_changes;               /* rises whenever what is available may have changed */
    struct account *changed_accounts; /* for accounts_publish() */
    struct job *changed_jobs;         /* for ledger_settle() */
};

/* Puts an item last in a utlist whose links are NAME_prev and NAME_next, or takes it out. */
#define LIST_SET(head, item, name, wanted)                    \
    do {                                                      \
        if ((wanted) && !(item)->name##_prev) {               \
            DL_APPEND2(head, item, name##_prev, name##_next); \
        } else if (!(wanted) && (item)->name##_prev) {        \
            DL_DELETE2(head, item, name##_prev, name##_next); \
            (item)->name##_prev = nullptr;                    \
        }                                                     \
    } while (0)

/* The element before `item` in a utlist with that link; with nullptr, the last. */
#define LIST_BEFORE(head, item, prev) \
    ((item) == (head) ? nullptr : ((item) ? (item) : (head))->prev)

/* Inserts by rising `key`. It searches from the end, which is where nearly every item goes. */
#define LIST_INSERT_BY(head, item, key, prev, next)       \
    do {                                                  \
        typeof(item) earlier = nullptr;                   \
                                                          \
        do                                                \
            earlier = LIST_BEFORE(head, earlier, prev);   \
        while (earlier && earlier->key > (item)->key);    \
        DL_APPEND_ELEM2(head, earlier, item, prev, next); \
    } while (0)

/* Declares `item` and points it at each element of a linked list in turn. */
#define EACH_LINKED(item, head, link) \
    for (typeof(*(head)) *(item) = (head); (item); (item) = (item)->link)
