/*
 * libgpumem: what each GPU has, what this program may use, and what is free.
 *
 *     gpumem *service = gpumem_new(NULL);
 *     gpumem_limits *limits;
 *     if (gpumem_get_limits(service, "0000:03:00.0", NULL, &limits) < 0)
 *         errx(1, "%s", gpumem_last_error());
 *     uint64_t largest = gpumem_limits_max_alloc_size(limits);
 *
 * Build with `pkg-config --cflags --libs gpumem`. All of this is in version 0.1 and later.
 *
 * Errors    A call that returns a gpumem_status is negative on failure. It then sets its result to
 *           NULL, and gpumem_last_error() says why. With no daemon it fails; it never guesses.
 * Results   A result is the caller's to free, and outlives the handle that made it. It never
 *           changes. Its strings last as long as it does. Every *_free() accepts NULL; no other
 *           function accepts a NULL result. Of a list, free the first element alone.
 * Figures   Sizes are bytes and times are milliseconds. Where a figure may be unknown, the function
 *           returns false and leaves the place for it untouched.
 * Devices   A device is named by its id, UUID or PCI address.
 * Threads   Handles and results may be used by many threads at once, and in a child after fork(),
 *           for which the daemon then answers. gpumem_prepare() and watches are the exceptions.
 * Manners   The library never prints, exits, starts a thread or handles a signal. Its descriptors
 *           close on exec, and those of a handle may be closed behind its back.
 */
#ifndef GPUMEM_H
#define GPUMEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gpumem gpumem;
typedef struct gpumem_device gpumem_device;
typedef struct gpumem_limits gpumem_limits;
typedef struct gpumem_fit gpumem_fit;
typedef struct gpumem_capacity gpumem_capacity;
typedef struct gpumem_watch gpumem_watch;
typedef struct gpumem_reservation gpumem_reservation;

/* What a cl_device_id points to, so that this header needs none of OpenCL's. */
struct _cl_device_id;

/* Later versions may add values. */
typedef enum gpumem_status {
    GPUMEM_OK = 0,

    /* Only gpumem_prepare() returns these. It did what it could; gpumem_last_error() says more. */
    GPUMEM_WARNING_NO_LAYER = 1, /* the program will not be held to its limits */
    GPUMEM_WARNING_CONFLICT = 2, /* no one environment gives every device its policy */

    GPUMEM_ERROR_NO_DAEMON = -1,
    GPUMEM_ERROR_TIMED_OUT = -2,
    GPUMEM_ERROR_NOT_READY = -3, /* the drivers are still being probed; try again */
    GPUMEM_ERROR_NO_SUCH_DEVICE = -4,
    GPUMEM_ERROR_NO_SUCH_RESERVATION = -5,
    GPUMEM_ERROR_NOT_ENOUGH_MEMORY = -6, /* of the device's */
    GPUMEM_ERROR_LIMIT_EXCEEDED = -7,    /* such as a user's cap, or the longest time to live */
    GPUMEM_ERROR_PERMISSION_DENIED = -8,
    GPUMEM_ERROR_INVALID_ARGUMENT = -9,
    GPUMEM_ERROR_CONFLICT = -10, /* such as a name that is taken */
    GPUMEM_ERROR_TOO_LATE = -11,
    GPUMEM_ERROR_PROTOCOL = -12, /* the other end is no gpumemd, or too old a one */
    GPUMEM_ERROR_SYSTEM = -13    /* host memory, descriptors or the daemon's disk ran out */
} gpumem_status;

/* One printable line about this thread's last error or warning. It lasts until the next one. */
const char *gpumem_last_error(void);

/* ---- The handle ---- */

/*
 * A NULL path means $GPUMEM_SOCKET, else the system's socket. The handle connects at its first
 * call, and again after a restart of the daemon. Returns NULL only if memory ran out.
 */
gpumem *gpumem_new(const char *socket_path);

/* No call may be under way on it. Reservations are not released. */
void gpumem_free(gpumem *service);

/* How long to wait for each reply; 0 restores the default, 10000. */
void gpumem_set_timeout(gpumem *service, uint64_t milliseconds);

/*
 * Sets the driver variables that unlock this program's limits, and turns on the OpenCL layer that
 * holds it to them. Call it before the first OpenCL call and, since it calls setenv(), before any
 * thread starts. If a driver is already loaded without these, it changes nothing and returns
 * GPUMEM_ERROR_TOO_LATE; limits are then those of the untouched driver.
 */
gpumem_status gpumem_prepare(gpumem *service);

/* ---- Devices ---- */

/* A list of all of the daemon's devices; NULL if it has none. */
gpumem_status gpumem_list_devices(gpumem *service, gpumem_device **first);

/*
 * A NULL name means the default device: the first GPU that this process sees, else any it sees.
 * The devices of the reservation that $GPUMEM_RESERVATION names come before all others.
 */
gpumem_status gpumem_find_device(gpumem *service, const char *name, gpumem_device **device);

/* The device behind a valid cl_device_id, or behind its root if it is a sub-device. */
gpumem_status gpumem_find_opencl_device(gpumem *service, struct _cl_device_id *handle,
                                        gpumem_device **device);

void gpumem_device_free(gpumem_device *device);
const gpumem_device *gpumem_device_next(const gpumem_device *device);

/* It stays the same through reboots, reordering and driver updates. */
const char *gpumem_device_id(const gpumem_device *device);
const char *gpumem_device_name(const gpumem_device *device);
/* "gpu", "cpu", "accelerator" or "other". */
const char *gpumem_device_type(const gpumem_device *device);
/* These two are NULL if unknown. */
const char *gpumem_device_uuid(const gpumem_device *device);
const char *gpumem_device_pci(const gpumem_device *device);
/* The platform of the handle that gpumem_find_opencl_device() was given; otherwise NULL. */
const char *gpumem_device_platform(const gpumem_device *device);
/* The largest total that a driver reports when asked for everything. */
uint64_t gpumem_device_size(const gpumem_device *device);
/* Whether it lives in host memory. */
bool gpumem_device_unified_memory(const gpumem_device *device);
/* Whether this process may open its files, and no *_VISIBLE_DEVICES variable hides it. */
bool gpumem_device_visible(const gpumem_device *device);

/* ---- Limits ---- */

/*
 * What this process may use: the least of the policy, what the driver grants under the process's
 * environment, and its reservation, or with none what others leave free. A NULL device means the
 * default device. `platform` is an OpenCL platform's name or "CUDA"; with NULL, the limits hold
 * under each of the card's drivers. In a 32-bit program the sizes fit size_t.
 */
gpumem_status gpumem_get_limits(gpumem *service, const char *device, const char *platform,
                                gpumem_limits **limits);

void gpumem_limits_free(gpumem_limits *limits);

const char *gpumem_limits_device(const gpumem_limits *limits);
/* All buffers together, with the driver's own overhead. */
uint64_t gpumem_limits_heap_size(const gpumem_limits *limits);
/* The largest buffer. One of this size works on an idle device. */
uint64_t gpumem_limits_max_alloc_size(const gpumem_limits *limits);
/* The largest SVM block; false if the device has no SVM. */
bool gpumem_limits_max_svm_alloc_size(const gpumem_limits *limits, uint64_t *size);
/* Host memory that a device with unified memory reaches through host-pointer buffers. */
bool gpumem_limits_host_memory_size(const gpumem_limits *limits, uint64_t *size);
/* 32 or 64: what the driver will really use. */
unsigned gpumem_limits_address_bits(const gpumem_limits *limits);
/* Whether `gpumemctl verify` proved them by writing and reading back. */
bool gpumem_limits_proved(const gpumem_limits *limits);

/* ---- Planning ---- */

/* How `size` bytes of data fit the limits that gpumem_get_limits() would give. */
gpumem_status gpumem_get_fit(gpumem *service, const char *device, const char *platform,
                             uint64_t size, gpumem_fit **fit);

void gpumem_fit_free(gpumem_fit *fit);

/*
 * The data take `passes` rounds of `pieces` buffers, each of at most `piece_size` bytes. One pass
 * of one piece is a single buffer. No passes means that they cannot be worked on here at all.
 */
uint64_t gpumem_fit_passes(const gpumem_fit *fit);
uint64_t gpumem_fit_pieces(const gpumem_fit *fit);
uint64_t gpumem_fit_piece_size(const gpumem_fit *fit);
/* Where the data are split, each piece starts at a multiple of this. */
uint64_t gpumem_fit_alignment(const gpumem_fit *fit);
/* Whether they fit gpumem_limits_host_memory_size(). */
bool gpumem_fit_in_host_memory(const gpumem_fit *fit);

/* ---- Free capacity ---- */

/* A list, of that device or with NULL of all. It can be stale at once; a reservation cannot. */
gpumem_status gpumem_get_capacity(gpumem *service, const char *device, gpumem_capacity **first);

void gpumem_capacity_free(gpumem_capacity *capacity);
const gpumem_capacity *gpumem_capacity_next(const gpumem_capacity *capacity);

const char *gpumem_capacity_device(const gpumem_capacity *capacity);
uint64_t gpumem_capacity_heap_size(const gpumem_capacity *capacity);
uint64_t gpumem_capacity_reserved(const gpumem_capacity *capacity);
/* What programs outside any job use. Jobs with no reservation count as reserved. */
bool gpumem_capacity_other_use(const gpumem_capacity *capacity, uint64_t *size);
/* What a new reservation could get. */
bool gpumem_capacity_available(const gpumem_capacity *capacity, uint64_t *size);
/* What measured the use, such as "nvml"; "ledger" if nothing does. */
const char *gpumem_capacity_source(const gpumem_capacity *capacity);
bool gpumem_capacity_age(const gpumem_capacity *capacity, uint64_t *milliseconds);

/*
 * Follows the capacity of that device, or with NULL of all. A watch outlives the handle. It is for
 * one thread at a time; after fork() the child may only free it.
 */
gpumem_status gpumem_watch_new(gpumem *service, const char *device, gpumem_watch **watch);

void gpumem_watch_free(gpumem_watch *watch);

/* To poll for reading; not to read or close. It stays the same through restarts of the daemon. */
int gpumem_watch_fd(const gpumem_watch *watch);

/*
 * Call it when the descriptor is readable; it does not block. `*first` is a list of the newest
 * figures, starting with the present ones, or NULL if there are no new ones. An error means that
 * earlier figures are stale: keep polling, and new ones come when the daemon is back.
 */
gpumem_status gpumem_watch_read(gpumem_watch *watch, gpumem_capacity **first);

/* ---- Reservations ---- */

#define GPUMEM_WAIT_FOREVER UINT64_MAX
/* As an owner: the calling process's user. */
#define GPUMEM_SELF ((uid_t)-1)

/*
 * Reserves `size` on each of `devices`, an array ended by NULL, all or nothing; with no array, on
 * the emptiest device that this process sees. A hidden device is GPUMEM_ERROR_NO_SUCH_DEVICE. It
 * queues for up to `wait_ms`, through restarts of the daemon. Inside a reservation, such as the one
 * that $GPUMEM_RESERVATION names, the new one comes out of it.
 *
 * It lasts while this process or any that joined it lives, and bounds their limits.
 */
gpumem_status gpumem_reserve(gpumem *service, uint64_t size, const char *const *devices,
                             uint64_t wait_ms, gpumem_reservation **reservation);

/*
 * The same, but it belongs to no process: it lasts until released, or for `ttl_ms`, where 0 is the
 * longest allowed. Asking again with the same name and size gives the same one. Only an admin may
 * name an owner other than GPUMEM_SELF.
 */
gpumem_status gpumem_reserve_named(gpumem *service, const char *name, uid_t owner, uint64_t ttl_ms,
                                   uint64_t size, const char *const *devices, uint64_t wait_ms,
                                   gpumem_reservation **reservation);

/* Puts this process, and so its descendants, inside a reservation of its user's. */
gpumem_status gpumem_join(gpumem *service, const char *id, gpumem_reservation **reservation);

/* Gives it a new size on each of its devices. */
gpumem_status gpumem_resize(gpumem *service, const char *id, uint64_t size,
                            gpumem_reservation **reservation);

/* These end it, and those that came out of it. */
gpumem_status gpumem_release(gpumem *service, const char *id);
gpumem_status gpumem_release_named(gpumem *service, const char *name, uid_t owner);

/* A list of everyone's; NULL if there is none. */
gpumem_status gpumem_list_reservations(gpumem *service, gpumem_reservation **first);

/* Frees the description; the reservation itself lives on. */
void gpumem_reservation_free(gpumem_reservation *reservation);
const gpumem_reservation *gpumem_reservation_next(const gpumem_reservation *reservation);

const char *gpumem_reservation_id(const gpumem_reservation *reservation);
/* NULL if it has none. */
const char *gpumem_reservation_name(const gpumem_reservation *reservation);
/* The id of the one that it came out of, or NULL. */
const char *gpumem_reservation_parent(const gpumem_reservation *reservation);
uid_t gpumem_reservation_owner(const gpumem_reservation *reservation);
/* False if it has no time to live. */
bool gpumem_reservation_time_left(const gpumem_reservation *reservation, uint64_t *milliseconds);
/*
 * Its devices, counted from 0, with what it was granted and what it was measured to use on each.
 * Past the last they give NULL, 0 and false. A job that reserved nothing has sizes of 0.
 */
const char *gpumem_reservation_device(const gpumem_reservation *reservation, size_t index);
uint64_t gpumem_reservation_size(const gpumem_reservation *reservation, size_t index);
bool gpumem_reservation_used(const gpumem_reservation *reservation, size_t index, uint64_t *size);

#ifdef __cplusplus
}
#endif

#endif
