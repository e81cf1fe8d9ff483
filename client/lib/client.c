#include "client/lib/client.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* So many threads can ask at once without connecting anew each time. */
#define IDLE_MOST 16

/* How long a call that was cut off waits for the daemon to come back, and how often it looks. */
#define RESTART_GRACE_MS 2000
#define RESTART_PAUSE_MS 50

#define PROBE_POLL_MS 200

/* These end by the daemon's own deadlines for its helpers. Ours only catch a daemon that hangs. */
#define PROBE_TIMEOUT_MS (UINT64_C(15) * 60 * 1000)
#define VERIFY_TIMEOUT_MS (UINT64_C(2) * 60 * 60 * 1000)

struct client {
    _Atomic(struct connection *) idle[IDLE_MOST];
    _Atomic uint64_t timeout_ms;
    char path[];
};

/* One call, through all of its tries. */
struct outgoing_call {
    const struct method *method;
    const void *request;
    uint64_t deadline;
    bool cut_off; /* the daemon went away after it may have got the request */

    struct reserve_request reserve; /* what `request` points to for Reserve */
    char token[TOKEN_SIZE];
    uint64_t wait_ends; /* 0 unless it is a Reserve that waits */
};

const char *client_default_path(void)
{
    const char *path = secure_getenv(SOCKET_VARIABLE);

    return path && *path ? path : DEFAULT_RUNTIME_DIR "/" SOCKET_NAME;
}

struct client *client_new(const char *path)
{
    if (!path || !*path)
        path = client_default_path();

    size_t size = strlen(path) + 1;
    struct client *client = calloc(1, sizeof(*client) + size);
    if (!client)
        return nullptr;
    client->timeout_ms = CLIENT_TIMEOUT_MS;
    memcpy(client->path, path, size);
    return client;
}

struct client *client_copy(const struct client *client)
{
    struct client *copy = client_new(client->path);

    if (copy)
        client_set_timeout(copy, client->timeout_ms);
    return copy;
}

void client_free(struct client *client)
{
    for (size_t i = 0; client && i < IDLE_MOST; i++)
        connection_close(client->idle[i]);
    free(client);
}

const char *client_path(const struct client *client)
{
    return client->path;
}

void client_set_timeout(struct client *client, uint64_t milliseconds)
{
    client->timeout_ms = milliseconds;
}

uint64_t client_deadline(const struct client *client, const struct method *method)
{
    uint64_t work_ms = method == &method_verify   ? VERIFY_TIMEOUT_MS
                       : method == &method_rescan ? PROBE_TIMEOUT_MS
                                                  : 0;

    return deadline_after(add_capped(client->timeout_ms, work_ms));
}

/*
 * An inherited connection is dropped, since the daemon takes each call to be from the process that
 * connected.
 */
static struct connection *take_idle(struct client *client)
{
    for (size_t i = 0; i < IDLE_MOST; i++) {
        struct connection *connection = atomic_exchange(&client->idle[i], nullptr);

        if (connection && connection_is_ours(connection))
            return connection;
        connection_close(connection);
    }
    return nullptr;
}

static void put_idle(struct client *client, struct connection *connection)
{
    for (size_t i = 0; i < IDLE_MOST; i++) {
        struct connection *none = nullptr;

        if (atomic_compare_exchange_strong(&client->idle[i], &none, connection))
            return;
    }
    connection_close(connection);
}

/* A daemon that refuses a connection sends its reason first, which says more than "closed". */
static void read_refusal(struct connection *connection, struct fault *fault)
{
    struct raw_reply raw;
    struct fault refusal;

    if (connection_receive(connection, &method_release, nullptr, &raw, 0, &refusal))
        raw_reply_free(&raw);
    else if (fault_name(refusal.kind))
        *fault = refusal;
}

static struct connection *send_on_new(const struct client *client, const struct outgoing_call *call,
                                      bool more, struct fault *fault)
{
    uint64_t deadline = min_u64(call->deadline, deadline_after(client->timeout_ms));
    struct connection *connection = connection_open(client->path, deadline, fault);

    if (!connection ||
        connection_send(connection, call->method, call->request, more, deadline, fault))
        return connection;
    read_refusal(connection, fault);
    connection_close(connection);
    return nullptr;
}

/* A send fails at once if the daemon has closed its end, and then nothing was delivered. */
static struct connection *send_call(struct client *client, const struct outgoing_call *call,
                                    struct fault *fault)
{
    for (struct connection *connection; (connection = take_idle(client));) {
        if (connection_send(connection, call->method, call->request, false, call->deadline, fault))
            return connection;
        connection_close(connection);
    }
    return send_on_new(client, call, false, fault);
}

static bool try_call(struct client *client, struct outgoing_call *call, void *reply,
                     struct raw_reply *raw, struct fault *fault)
{
    struct connection *connection = send_call(client, call, fault);

    if (!connection)
        return false;

    bool answered = connection_receive(connection, call->method, reply, raw, call->deadline, fault);
    bool in_step =
        answered ? !raw->continues : fault_name(fault->kind) && fault->kind != FAULT_SYSTEM_FAILURE;
    if (in_step)
        put_idle(client, connection);
    else
        connection_close(connection);
    call->cut_off |= !answered && fault->kind == FAULT_NO_DAEMON;
    return answered;
}

bool make_token(char token[TOKEN_SIZE], struct fault *fault)
{
    uint64_t bits[2];

    if (getentropy(bits, sizeof(bits)) < 0)
        return fail(fault, FAULT_SYSTEM_FAILURE, "cannot get random bytes: %s", strerror(errno));
    snprintf(token, TOKEN_SIZE, "%016" PRIx64 "%016" PRIx64, bits[0], bits[1]);
    return true;
}

static bool begin_reserve(struct outgoing_call *call, struct fault *fault)
{
    call->reserve = *(const struct reserve_request *)call->request;
    call->request = &call->reserve;
    if (value_or(call->reserve.wait_ms, 0) > 0) {
        call->wait_ends = deadline_after(call->reserve.wait_ms.value);
        call->deadline = add_capped(call->deadline, call->reserve.wait_ms.value);
    }
    if (call->reserve.token)
        return true;
    call->reserve.token = call->token;
    return make_token(call->token, fault);
}

/* A second Release would report that the first one's reservation does not exist. */
static bool may_repeat(const struct method *method)
{
    return method != &method_release && method != &method_verify;
}

static bool is_passing(const struct outgoing_call *call, const struct fault *fault)
{
    if (fault->kind == FAULT_NOT_READY)
        return call->wait_ends > 0;
    return fault->kind == FAULT_NO_DAEMON && call->cut_off && may_repeat(call->method);
}

bool client_call(struct client *client, const struct method *method, const void *request,
                 void *reply, struct raw_reply *raw, struct fault *fault)
{
    struct outgoing_call call = {.method = method, .request = request};
    uint64_t give_up = 0;

    *raw = (struct raw_reply){};
    call.deadline = client_deadline(client, method);
    if (method == &method_reserve && !begin_reserve(&call, fault))
        return false;

    while (!try_call(client, &call, reply, raw, fault)) {
        if (give_up == 0)
            give_up = max_u64(deadline_after(RESTART_GRACE_MS), call.wait_ends);
        if (!is_passing(&call, fault) ||
            deadline_left(min_u64(give_up, call.deadline)) <= RESTART_PAUSE_MS)
            return false;
        poll(nullptr, 0, RESTART_PAUSE_MS);
        call.reserve.wait_ms.value = deadline_left(call.wait_ends);
    }
    return true;
}

bool client_await_probes(struct client *client, uint64_t wait_ms, struct fault *fault)
{
    uint64_t deadline = deadline_after(wait_ms);
    struct devices_reply table;
    struct raw_reply raw;

    while (client_call(client, &method_list_devices, nullptr, &table, &raw, fault)) {
        raw_reply_free(&raw);
        if (!table.probing)
            return true;
        if (deadline_after(PROBE_POLL_MS) > deadline)
            return fail_about(fault, FAULT_NOT_READY, nullptr);
        poll(nullptr, 0, PROBE_POLL_MS);
    }
    return false;
}

struct connection *client_stream(struct client *client, const struct method *method,
                                 const void *request, struct fault *fault)
{
    struct outgoing_call call = {.method = method, .request = request, .deadline = DEADLINE_NEVER};

    return send_on_new(client, &call, true, fault);
}
