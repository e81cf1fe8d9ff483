#include "tests/fuzz/rig.h"

#include <ftw.h>
#include <grp.h>
#include <json.h>
#include <libgen.h>
#include <pwd.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/config/reader.h"
#include "daemon/devices/limits.h"
#include "daemon/ledger/queue.h"
#include "daemon/ledger/reservation.h"
#include "daemon/methods/methods.h"
#include "daemon/server/connection.h"
#include "daemon/service/discovery.h"

#define DEVICE "sys/bus/pci/devices/0000:03:00.0/"
#define CALL(method, parameters) \
    "{\"method\":\"io.gpumem." method "\",\"parameters\":" parameters "}\n"

struct client {
    int socket; /* 0 until it connects */
    char *unread;
    size_t length;
};

static struct service service = {
    .options = {"gpumem.conf", .runtime_dir = "run", .state_dir = "state", .host_root = "."}};
static struct client clients[RIG_CLIENTS];
static char directory[] = "/dev/shm/gpumem-fuzz-XXXXXX";

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved. */
ssize_t getrandom(void *buffer, size_t length, [[maybe_unused]] unsigned flags)
{
    memset(buffer, 0, length);
    return (ssize_t)length;
}

/* No name service is asked about made-up names. It knows those that start with "known". */
int getpwnam_r(const char *name, struct passwd *entry, [[maybe_unused]] char *space,
               [[maybe_unused]] size_t size, struct passwd **found)
{
    *entry = (struct passwd){.pw_uid = 1001};
    *found = strncmp(name, "known", 5) == 0 ? entry : nullptr;
    return 0;
}

int getgrnam_r(const char *name, struct group *entry, [[maybe_unused]] char *space,
               [[maybe_unused]] size_t size, struct group **found)
{
    *entry = (struct group){.gr_gid = 1001};
    *found = strncmp(name, "known", 5) == 0 ? entry : nullptr;
    return 0;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

void rig_write(const char *name, struct bytes text)
{
    struct fault fault;
    char *copy = xstrdup(name);

    close(directory_open(dirname(copy), 0700, &fault));
    free(copy);

    FILE *file = fopen(name, "we");
    REQUIRE(file && fwrite(text.start, 1, text.length, file) == text.length && fclose(file) == 0);
}

static int remove_entry(const char *path, const struct stat *, [[maybe_unused]] int kind,
                        struct FTW *place)
{
    return place->level > 0 ? remove(path) : 0;
}

static void empty_directory(const char *path)
{
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void remove_directory(void)
{
    empty_directory(directory);
    rmdir(directory);
}

static void furnish_directory(void)
{
    REQUIRE(mkdtemp(directory) && chdir(directory) == 0);
    atexit(remove_directory);
    rig_write("gpumem.conf", TEXT("[device capped]\nmatch_user = 1001\nheap_size = 1G\n"));
    rig_write("vendors/first.icd", TEXT("first.so"));
    rig_write("vendors/second.icd", TEXT("second.so"));
    rig_write("proc/meminfo", TEXT("MemTotal: 16777216 kB\nMemAvailable: 8388608 kB\n"));
    rig_write(DEVICE "class", TEXT("0x030000\n"));
    rig_write(DEVICE "vendor", TEXT("0x1002\n"));
    rig_write(DEVICE "mem_info_vram_total", TEXT("4294967296\n"));
    setenv("OCL_ICD_VENDORS", "vendors", true);
}

struct service *rig_begin(void)
{
    struct fault fault;

    service.ledger.n_reservation_ids = 0;
    script_use(usual_script);
    if (service.loop)
        return &service;
    furnish_directory();
    service.dispatch = methods_dispatch;
    service.loop = uv_default_loop();
    service.config = config_read(service.options.config, true, &fault);
    REQUIRE(service.config && service_start(&service, &fault));
    rig_settle();
    REQUIRE(service.table->devices.count == 3);
    return &service;
}

/* Whatever was sent, each reply is one JSON object in good UTF-8. */
static void check_replies(struct client *client)
{
    size_t start = 0;

    for (size_t end = 0; end < client->length; end++) {
        if (client->unread[end] != '\0' && client->unread[end] != '\n')
            continue;

        const char *why;
        struct json_object *reply = message_parse(client->unread + start, end - start, &why);
        REQUIRE(reply || end == start);
        json_object_put(reply);
        start = end + 1;
    }
    client->length -= start;
    memmove(client->unread, client->unread + start, client->length);
}

static bool take_replies(struct client *client)
{
    static char bytes[64 * KIB];
    ssize_t length = client->socket ? read(client->socket, bytes, sizeof(bytes)) : 0;

    if (length <= 0)
        return false;
    client->unread = must(realloc(client->unread, client->length + (size_t)length));
    memcpy(client->unread + client->length, bytes, (size_t)length);
    client->length += (size_t)length;
    check_replies(client);
    return true;
}

void rig_settle(void)
{
    for (bool busy = true; busy;) {
        uv_run(service.loop, UV_RUN_NOWAIT);
        busy = false;
        while (script_advance())
            busy = true;
        for (size_t i = 0; i < RIG_CLIENTS; i++)
            busy |= take_replies(&clients[i]);
        busy |= service.server.fair_queue.ready || service.server.fair_queue.resting ||
                service.reload.reading;
    }
}

static int connect_as(uint64_t uid)
{
    int pair[2];
    struct user user = {uid, {&uid, 1}};

    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
    connection_open(&service.server, &(struct peer){.user = user_copy(&user),
                                                    .pid = (uint64_t)getpid(),
                                                    .socket = pair[0],
                                                    .accepted_ns = UINT64_MAX});
    return pair[1];
}

void rig_send(size_t client, struct bytes bytes)
{
    static const uint64_t uids[RIG_CLIENTS] = {0, 1001, 1001, 1002};

    if (!clients[client].socket)
        clients[client].socket = connect_as(uids[client]);
    send(clients[client].socket, bytes.start, bytes.length, MSG_NOSIGNAL);
    rig_settle();
}

void rig_hang_up(size_t client)
{
    if (clients[client].socket)
        close(clients[client].socket);
    free(clients[client].unread);
    clients[client] = (struct client){};
}

static void check_device(const struct device *device)
{
    struct policy policy = policy_for(device, nullptr);
    struct limits limits;

    REQUIRE(table_find(service.table, device->id) == device);
    REQUIRE(device->heap_size <= device->size);
    REQUIRE(limits_of_device(device, nullptr, &policy, (struct program){}, UNKNOWN, &limits));
    REQUIRE(limits.max_alloc_size <= limits.heap_size && limits.heap_size <= device->size);
}

void rig_ask_everything(void)
{
    /* clang-format off */
    rig_send(1, TEXT(CALL("ListDevices", "{}") CALL("Explain", "{}")
                     CALL("GetLimits", "{\"pointer_bits\":32}")
                     CALL("Fit", "{\"size\":9007199254740992}") CALL("Fit", "{\"size\":5000000000}")
                     CALL("Reserve", "{\"size\":1,\"token\":\"t\",\"take_all\":true}")
                     CALL("Attach", "{\"api\":\"opencl\"}") CALL("GetUse", "{}")
                     CALL("Extend", "{\"device\":\"0000:03:00.0\",\"size\":1000}")
                     CALL("GetCapacity", "{}") CALL("ListReservations", "{}")));
    /* clang-format on */
    EACH (device, service.table->devices)
        check_device(device);
}

static void check_books(void)
{
    REQUIRE(!service.quota.users && service.quota.descriptors_used == 0);
    REQUIRE(!service.ledger.jobs && !service.ledger.queue.waiters && !service.ledger.queue.places);
    EACH_LINKED (books, service.ledger.books, hh.next)
        REQUIRE(!books->accounts && !books->users && !books->unsettled && !books->pool.holdings &&
                memcmp(&books->pool.sums, &(struct sums){}, sizeof(struct sums)) == 0);
}

/* What the daemon rightly keeps for good would pile up over millions of inputs. */
static void forget_the_past(void)
{
    for (struct books *books; (books = service.ledger.books);) {
        HASH_DEL(service.ledger.books, books);
        free(books->id);
        free(books->address);
        free(books->named_by);
        free(books);
    }
    service.ledger.last_serial = 0;
    arena_free(&service.discovery.history.arena);
    service.discovery.history = (struct history){};
    empty_directory("state/proofs");
}

void rig_end(void)
{
    for (size_t i = 0; i < RIG_CLIENTS; i++)
        rig_hang_up(i);
    while (service.server.connections || service.server.in_flight.unread)
        rig_settle();
    while (service.ledger.reservations)
        reservation_release(service.ledger.reservations, &(struct fault){});
    while (service.ledger.processes)
        process_leave(&service.ledger, service.ledger.processes);
    service.ledger.now_ms = UINT32_MAX * UINT64_C(1000);
    queue_run(&service.ledger, ON_CHANGE);
    check_books();
    sampler_stop(&service.meter.sampler);
    forget_the_past();
    discovery_rebuild(&service);
}
