/*
 * A job's budget, as enforcement inside a program sees it. It is one module, loaded once in a
 * process, so the OpenCL layer and the CUDA shim draw on the same counters.
 *
 * Every function is safe in any thread and across fork: a child starts with nothing charged and
 * nothing remembered. None changes errno. Those marked "slow" may call the daemon. The others make
 * no system call while there is room and the job's terms stand. The first refusal in a process
 * prints one line.
 *
 *     struct budget_charge charge = {.views = budget_only(view), .size = size};
 *
 *     if (budget->charge(&charge) != BUDGET_GRANTED)
 *         return out_of_memory;
 *     if (allocate(&handle, size))
 *         budget->remember(BUDGET_CUDA_POINTER, handle, &charge);
 *     else
 *         budget->refund(&charge);
 *
 * To free: forget() first, since the driver may at once reuse the handle; then free; then refund(),
 * or remember() again if the driver would not free it.
 *
 * An upgrade replaces files under running programs, so this module may be older or newer than its
 * callers. Nothing here may change its layout, nor may the records that devices() returns. A new
 * function gets a symbol of its own, as budget_refresh() has.
 */
#pragma once

#include "proto/apis.h"
#include "proto/layout.h"

struct devices_reply;

/* A view is one device under one driver. Its number lasts as long as the process. */
#define BUDGET_VIEWS 256

/* Stands for any device that the daemon does not know, or cannot be asked about. Gets no memory. */
#define BUDGET_STRANGER 0U

struct view_set {
    uint64_t bits[BUDGET_VIEWS / 64];
};

static inline void budget_include(struct view_set *views, unsigned view)
{
    views->bits[view / 64] |= UINT64_C(1) << view % 64;
}

static inline struct view_set budget_only(unsigned view)
{
    struct view_set views;

    /* With no variable index, this stays in registers. */
    for (unsigned i = 0; i < COUNT_OF(views.bits); i++)
        views.bits[i] = (uint64_t)(view / 64 == i) << view % 64;
    return views;
}

/* Of a set that is not empty. */
static inline unsigned budget_first(const struct view_set *views)
{
    unsigned word = 0;

    while (!views->bits[word])
        word++;
    return word * 64 + __builtin_ctzll(views->bits[word]);
}

/* Which limit on a single allocation applies. */
enum budget_shape {
    BUDGET_BUFFER,   /* too large if above max_alloc_size in every view */
    BUDGET_SVM,      /* too large if above max_svm_alloc_size in any view */
    BUDGET_OVERSIZE, /* a buffer that the driver exempts from its own limit: only the policy's */
    BUDGET_BULK,     /* none: an image, or the growth of a pool */
};

/* Plain data, which the caller may copy and keep. Each of its views pays in full. */
struct budget_charge {
    struct view_set views;
    uint64_t size;
    uint64_t padding; /* what the driver is known to add; charged, but no part of the size */
    union {
        uintptr_t owner; /* for refund_owned(): the context that takes it along, say */
        void *address;   /* of a charge `on_cpu`, where that is known */
    };
    enum budget_shape shape;
    bool lazy; /* the driver may put off taking the memory, so a measurement may not show it */
    bool unmeasured; /* no measurement ever shows it, so it counts on top: managed memory */
    bool quiet;      /* a refusal prints nothing, since the caller will make room and try again */
    bool on_cpu : 1; /* it lies in the process's own memory for as long as it is remembered */
    bool filled : 1; /* and was all touched at its creation */
    bool alloc_host_ptr : 1; /* the OpenCL layer's own notes: the program gave these flags */
    bool copy_host_ptr : 1;
};

enum budget_verdict {
    BUDGET_GRANTED,
    BUDGET_TOO_LARGE,
    BUDGET_NO_ROOM,
};

/* Handles of different kinds may be equal. */
enum budget_kind {
    BUDGET_OPENCL_OBJECT,
    BUDGET_OPENCL_POINTER,
    BUDGET_CUDA_POINTER,
    BUDGET_CUDA_OTHER, /* and upward, for the shim to number as it needs */
};

struct budget_limits {
    uint64_t heap_size;
    uint64_t max_alloc_size;
    uint64_t max_svm_alloc_size;
    bool charge_use_host_ptr;
    bool charge_alloc_host_ptr;
};

struct budget {
    /*
     * Slow. Joins the job; each API calls it once, before anything else. False means that there is
     * no reservation and no daemon: that has been said, and the caller steps aside. A process that
     * cannot join its reservation gets true, and is refused memory with the reason.
     */
    bool (*attach)(enum api api);

    /* The daemon's devices, which stay valid for good. nullptr while the job cannot be joined. */
    const struct devices_reply *(*devices)(void);

    /*
     * `device` is an id, UUID or PCI address as the daemon writes them, and `platform` is a
     * Driver.platform. Keep the answer, unless it is BUDGET_STRANGER, which may not last.
     */
    unsigned (*view)(const char *device, const char *platform);

    /* What the job may use there now. False, with all sizes 0, for a device outside the job. */
    bool (*limits)(unsigned view, struct budget_limits *limits);

    /* Slow. What charge() would still grant. */
    uint64_t (*room)(unsigned view);

    /*
     * All or nothing. Slow only before it refuses, a few times as use nears the limit, and for each
     * step taken from the pool. Under CUDA also when the last measurement has grown old.
     */
    enum budget_verdict (*charge)(const struct budget_charge *charge);

    /* Charges, beyond the limit if need be, for memory that the driver has already taken. */
    void (*force)(const struct budget_charge *charge);

    /* Any part of what was charged, with the same views and flags. */
    void (*refund)(const struct budget_charge *charge);

    /*
     * A map from handles to charges, with flat cost. It charges nothing, but a charge which
     * a handle still had is refunded when remember() replaces it. If memory runs out, the charge
     * stays until the process ends. recall() and forget() return false for an unknown handle.
     */
    void (*remember)(unsigned kind, uint64_t handle, const struct budget_charge *charge);
    bool (*recall)(unsigned kind, uint64_t handle, struct budget_charge *charge);
    bool (*forget)(unsigned kind, uint64_t handle, struct budget_charge *charge);

    /*
     * Counts the program's references to a handle, which starts with one. release() returns true
     * for the last. From then on a refund is due, and charge() waits a while for it before
     * refusing.
     */
    void (*retain)(unsigned kind, uint64_t handle);
    bool (*release)(unsigned kind, uint64_t handle);

    /* forget() and refund() in one step. An unknown handle is passed over. */
    void (*settle)(unsigned kind, uint64_t handle);

    /* Slow. For a context that has ended: settles every handle with this owner, and measures. */
    void (*refund_owned)(uintptr_t owner);

    /*
     * Slow. A pair, around a call that may create a context. The first holds room for the driver's
     * overhead, or refuses; the second follows only if it did not, and charges what was measured.
     * If that proves too much it refuses too: the caller destroys the context, and says so.
     */
    bool (*begin_context)(const struct view_set *views);
    bool (*end_context)(const struct view_set *views);

    /*
     * Slow. Charges what the process is measured to use beyond its charges: call it after code is
     * loaded, a context destroyed and the like. False if the job is now over a limit.
     */
    bool (*measure)(void);
};

/*
 * Loads the module that lies beside the caller's own file; link libbudgetloader.la, which needs
 * only libc. If that fails it says why, and returns nullptr.
 */
const struct budget *budget_load(void);

/* Slow. With no reservation, limits() gives what this or a charge last learnt from the daemon. */
void budget_refresh(unsigned view);

/* Slow now and then. Tells the daemon how much of the charges `on_cpu` has been touched by now. */
void budget_count_touched(void);

/* The module's side of those two. */
void gpumem_budget_refresh(unsigned view);
void gpumem_budget_count_touched(void);

#define BUDGET_SYMBOL "gpumem_budget"
