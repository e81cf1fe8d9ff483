/*
 * Makes libgpumem's calls for the tests. Each line of input is a command and its arguments, with
 * tabs between them and "-" for nullptr. Each line of output is JSON: [status, error, result].
 */
#include <CL/cl.h>
#include <gpumem.h>
#include <json.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/basics.h"

#define MOST_WORDS 16
#define THREADS 8

static gpumem *service;
static gpumem_watch *watch;
static char *words[MOST_WORDS + 1];
static json_object *result; /* an array of objects */

static uint64_t number(size_t at)
{
    return words[at] ? strtoull(words[at], nullptr, 10) : 0;
}

static const char *const *list_from(size_t at)
{
    return words[at] ? (const char *const *)&words[at] : nullptr;
}

static void begin_row(void)
{
    json_object_array_add(result, json_object_new_object());
}

static void put(const char *key, json_object *value)
{
    json_object_object_add(json_object_array_get_idx(result, json_object_array_length(result) - 1),
                           key, value);
}

static json_object *text(const char *value)
{
    return value ? json_object_new_string(value) : nullptr;
}

#define INT(value) json_object_new_uint64(value)
#define BOOL(value) json_object_new_boolean(value)
static uint64_t figure;
#define MAYBE(getter, ...) (getter(__VA_ARGS__, &figure) ? INT(figure) : nullptr)

static int show_devices(int status, gpumem_device **first)
{
    for (const gpumem_device *device = *first; device; device = gpumem_device_next(device)) {
        begin_row();
        put("id", text(gpumem_device_id(device)));
        put("name", text(gpumem_device_name(device)));
        put("type", text(gpumem_device_type(device)));
        put("uuid", text(gpumem_device_uuid(device)));
        put("pci", text(gpumem_device_pci(device)));
        put("platform", text(gpumem_device_platform(device)));
        put("size", INT(gpumem_device_size(device)));
        put("unified_memory", BOOL(gpumem_device_unified_memory(device)));
        put("visible", BOOL(gpumem_device_visible(device)));
    }
    gpumem_device_free(*first);
    return status;
}

static int show_capacity(int status, gpumem_capacity **first)
{
    for (const gpumem_capacity *row = *first; row; row = gpumem_capacity_next(row)) {
        begin_row();
        put("device", text(gpumem_capacity_device(row)));
        put("heap_size", INT(gpumem_capacity_heap_size(row)));
        put("reserved", INT(gpumem_capacity_reserved(row)));
        put("other_use", MAYBE(gpumem_capacity_other_use, row));
        put("available", MAYBE(gpumem_capacity_available, row));
        put("source", text(gpumem_capacity_source(row)));
        put("age_ms", MAYBE(gpumem_capacity_age, row));
    }
    gpumem_capacity_free(*first);
    return status;
}

static json_object *grants_of(const gpumem_reservation *reservation)
{
    json_object *grants = json_object_new_array();

    for (size_t i = 0; gpumem_reservation_device(reservation, i); i++) {
        json_object *grant = json_object_new_object();

        json_object_object_add(grant, "device", text(gpumem_reservation_device(reservation, i)));
        json_object_object_add(grant, "size", INT(gpumem_reservation_size(reservation, i)));
        json_object_object_add(grant, "used", MAYBE(gpumem_reservation_used, reservation, i));
        json_object_array_add(grants, grant);
    }
    return grants;
}

static int show_reservations(int status, gpumem_reservation **first)
{
    for (const gpumem_reservation *row = *first; row; row = gpumem_reservation_next(row)) {
        begin_row();
        put("id", text(gpumem_reservation_id(row)));
        put("name", text(gpumem_reservation_name(row)));
        put("parent", text(gpumem_reservation_parent(row)));
        put("uid", INT(gpumem_reservation_owner(row)));
        put("expires_in_ms", MAYBE(gpumem_reservation_time_left, row));
        put("grants", grants_of(row));
    }
    gpumem_reservation_free(*first);
    return status;
}

static int do_limits(void)
{
    gpumem_limits *limits;
    int status = gpumem_get_limits(service, words[1], words[2], &limits);

    if (limits) {
        begin_row();
        put("device", text(gpumem_limits_device(limits)));
        put("heap_size", INT(gpumem_limits_heap_size(limits)));
        put("max_alloc_size", INT(gpumem_limits_max_alloc_size(limits)));
        put("max_svm_alloc_size", MAYBE(gpumem_limits_max_svm_alloc_size, limits));
        put("host_memory_size", MAYBE(gpumem_limits_host_memory_size, limits));
        put("address_bits", INT(gpumem_limits_address_bits(limits)));
        put("proved", BOOL(gpumem_limits_proved(limits)));
    }
    gpumem_limits_free(limits);
    return status;
}

static int do_fit(void)
{
    gpumem_fit *fit;
    int status = gpumem_get_fit(service, words[2], words[3], number(1), &fit);

    if (fit) {
        begin_row();
        put("passes", INT(gpumem_fit_passes(fit)));
        put("pieces", INT(gpumem_fit_pieces(fit)));
        put("piece_size", INT(gpumem_fit_piece_size(fit)));
        put("alignment", INT(gpumem_fit_alignment(fit)));
        put("fits_host_memory", BOOL(gpumem_fit_in_host_memory(fit)));
    }
    gpumem_fit_free(fit);
    return status;
}

/* Every OpenCL device, in the loader's order, with the total that OpenCL reports for it. */
static int do_opencl(void)
{
    cl_platform_id platforms[MOST_WORDS];
    cl_uint n_platforms = 0;

    clGetPlatformIDs(MOST_WORDS, platforms, &n_platforms);
    for (cl_uint p = 0; p < n_platforms; p++) {
        cl_device_id handles[MOST_WORDS];
        cl_uint n_handles = 0;

        clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MOST_WORDS, handles, &n_handles);
        for (cl_uint h = 0; h < n_handles; h++) {
            gpumem_device *device;
            cl_ulong total = 0;
            int status = gpumem_find_opencl_device(service, handles[h], &device);

            if (show_devices(status, &device) < 0)
                return status;
            clGetDeviceInfo(handles[h], CL_DEVICE_GLOBAL_MEM_SIZE, sizeof(total), &total, nullptr);
            put("reported", INT(total));
        }
    }
    return GPUMEM_OK;
}

/* Waits for so many milliseconds at most. */
static int do_read(void)
{
    gpumem_capacity *first;

    poll(&(struct pollfd){gpumem_watch_fd(watch), POLLIN, 0}, 1, (int)number(1));
    return show_capacity(gpumem_watch_read(watch, &first), &first);
}

/* Whether this process gets the right answer, and this thread its own error. */
static bool asks_rightly(const char *missing)
{
    gpumem_limits *limits;
    bool right = gpumem_get_limits(service, words[1], nullptr, &limits) == GPUMEM_OK &&
                 gpumem_limits_heap_size(limits) == number(2);

    gpumem_limits_free(limits);
    return right &&
           gpumem_get_limits(service, missing, nullptr, &limits) == GPUMEM_ERROR_NO_SUCH_DEVICE &&
           strstr(gpumem_last_error(), missing);
}

static void *keep_asking(void *missing)
{
    for (int i = 0; i < 300; i++)
        if (!asks_rightly(missing))
            return nullptr;
    return missing;
}

static bool child_asks_rightly(void)
{
    int outcome;
    pid_t child = fork();

    if (child == 0)
        _exit(!asks_rightly("child"));
    return waitpid(child, &outcome, 0) == child && outcome == 0;
}

/* Threads share the handle; and as often as the third argument says, it is forked under them. */
static int do_threads(void)
{
    char names[THREADS][24];
    pthread_t threads[THREADS];
    uint64_t right = 0;

    for (int i = 0; i < THREADS; i++) {
        snprintf(names[i], sizeof(names[i]), "thread-%d", i);
        pthread_create(&threads[i], nullptr, keep_asking, names[i]);
    }
    for (uint64_t i = 0; i < number(3); i++)
        right += child_asks_rightly();
    for (int i = 0; i < THREADS; i++) {
        void *passed;

        pthread_join(threads[i], &passed);
        right += passed != nullptr;
    }
    begin_row();
    put("wrong", INT(THREADS + number(3) - right));
    return GPUMEM_OK;
}

/* The child takes over until it is told to exit; then the parent answers that command. */
static int do_fork(void)
{
    pid_t child = fork();

    if (child > 0)
        waitpid(child, nullptr, 0);
    begin_row();
    put("pid", INT((uint64_t)getpid()));
    return GPUMEM_OK;
}

/* As a program does that closes all descriptors: a file of its own gets the socket's number. */
static int do_reuse(void)
{
    for (int fd = STDERR_FILENO + 1; fd < 32; fd++)
        dup2(STDERR_FILENO, fd);
    return GPUMEM_OK;
}

static int do_environment(void)
{
    begin_row();
    for (char **entry = environ; *entry; entry++) {
        char *name = strndup(*entry, strcspn(*entry, "="));

        put(name, text(getenv(name)));
        free(name);
    }
    return GPUMEM_OK;
}

static bool is(const char *command)
{
    return same_text(words[0], command);
}

static int run_reserving_command(void)
{
    gpumem_reservation *made;
    uid_t owner = words[2] ? (uid_t)number(2) : GPUMEM_SELF;

    if (is("reserve"))
        return show_reservations(gpumem_reserve(service, number(1), list_from(3), number(2), &made),
                                 &made);
    if (is("reserve_named"))
        return show_reservations(gpumem_reserve_named(service, words[1], owner, number(3),
                                                      number(4), list_from(6), number(5), &made),
                                 &made);
    if (is("join"))
        return show_reservations(gpumem_join(service, words[1], &made), &made);
    if (is("resize"))
        return show_reservations(gpumem_resize(service, words[1], number(2), &made), &made);
    if (is("reservations"))
        return show_reservations(gpumem_list_reservations(service, &made), &made);
    if (is("release"))
        return gpumem_release(service, words[1]);
    if (is("release_named"))
        return gpumem_release_named(service, words[1], owner);
    abort();
}

static int run_command(void)
{
    static const struct {
        const char *name;
        int (*run)(void);
    } commands[] = {{"limits", do_limits},   {"fit", do_fit},
                    {"opencl", do_opencl},   {"read", do_read},
                    {"threads", do_threads}, {"fork", do_fork},
                    {"reuse", do_reuse},     {"environment", do_environment}};
    gpumem_device *device;
    gpumem_capacity *capacity;

    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (is(commands[i].name))
            return commands[i].run();
    if (is("prepare"))
        return gpumem_prepare(service);
    if (is("devices"))
        return show_devices(gpumem_list_devices(service, &device), &device);
    if (is("find"))
        return show_devices(gpumem_find_device(service, words[1], &device), &device);
    if (is("capacity"))
        return show_capacity(gpumem_get_capacity(service, words[1], &capacity), &capacity);
    if (is("watch"))
        return gpumem_watch_new(service, words[1], &watch);
    if (!is("timeout"))
        return run_reserving_command();
    gpumem_set_timeout(service, number(1));
    return GPUMEM_OK;
}

static void split(char *line)
{
    line[strcspn(line, "\n")] = '\0';
    for (size_t i = 0; i < MOST_WORDS; i++) {
        char *word = strsep(&line, "\t");

        words[i] = same_text(word, "-") ? nullptr : word;
    }
}

int main(int argc, char **argv)
{
    char line[4096];

    service = gpumem_new(argc > 1 ? argv[1] : nullptr);
    while (fgets(line, sizeof(line), stdin) && (split(line), !is("exit"))) {
        json_object *output = json_object_new_array();

        result = json_object_new_array();
        json_object_array_add(output, json_object_new_int(run_command()));
        json_object_array_add(output, text(gpumem_last_error()));
        json_object_array_add(output, result);
        puts(json_object_to_json_string(output));
        fflush(stdout);
        json_object_put(output);
    }
    gpumem_free(service);
    gpumem_watch_free(watch);
    return 0;
}
