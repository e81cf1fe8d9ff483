/* gpumemd: the command line, signals, and what systemd expects of a service. */
#include <getopt.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <systemd/sd-daemon.h>

#include "daemon/base/log.h"
#include "daemon/config/reader.h"
#include "daemon/methods/methods.h"
#include "daemon/service/reload.h"
#include "daemon/service/service.h"

#define DEFAULT_CONFIG SYSCONFDIR "/gpumem/gpumem.conf"
#define DEFAULT_STATE_DIR "/var/lib/gpumem"
#define EXIT_USAGE 2

static const char usage[] =
    "Usage: gpumemd [OPTION]...\n"
    "Serve each GPU's memory policy, capacity and reservations on a Unix socket.\n"
    "\n"
    "  --config FILE      the policy (" DEFAULT_CONFIG "), with FILE.d/*.conf\n"
    "  --runtime-dir DIR  the socket and the ledger (" DEFAULT_RUNTIME_DIR ")\n"
    "  --state-dir DIR    proofs and the ledger's backup (" DEFAULT_STATE_DIR ")\n"
    "  --host-root DIR    where the host's /sys, /proc and /dev are mounted (/)\n"
    "  --check            check the policy, and exit\n"
    "  --help, --version\n"
    "\n"
    "Exit status: 0 on success, 1 on a failed start, 2 on bad usage, 78 on a bad config.\n";

/* Returns an exit status, or -1 to go on. */
static int parse_arguments(int argc, char **argv, struct options *options, bool *check)
{
    static const struct option known_options[] = {
        {"config", required_argument, nullptr, 'c'},
        {"runtime-dir", required_argument, nullptr, 'r'},
        {"state-dir", required_argument, nullptr, 's'},
        {"host-root", required_argument, nullptr, 'o'},
        {"check", no_argument, nullptr, 'k'},
        {"help", no_argument, nullptr, 'h'},
        {"version", no_argument, nullptr, 'v'},
        {},
    };

    for (int option; (option = getopt_long(argc, argv, "h", known_options, nullptr)) != -1;) {
        switch (option) {
        case 'c':
            options->config = optarg;
            options->config_must_exist = true;
            break;
        case 'r':
            options->runtime_dir = optarg;
            break;
        case 's':
            options->state_dir = optarg;
            break;
        case 'o':
            options->host_root = optarg;
            break;
        case 'k':
            *check = true;
            break;
        case 'h':
        case 'v':
            fputs(option == 'h' ? usage : "gpumemd " PACKAGE_VERSION "\n", stdout);
            return EXIT_SUCCESS;
        default:
            fputs("See gpumemd --help.\n", stderr);
            return EXIT_USAGE;
        }
    }
    if (optind == argc)
        return -1;
    log_event(LOG_ERR, "usage", argv[optind],
              "unexpected argument; name a config file with --config");
    return EXIT_USAGE;
}

static int report_check(struct config *config, const char *path)
{
    EACH (warning, config->warnings)
        log_event(LOG_WARNING, "config", nullptr, "%s", *warning);
    printf("%s: ok\n", path);
    config_free(config);
    return EXIT_SUCCESS;
}

static void on_signal(uv_signal_t *handle, int number)
{
    if (number == SIGHUP)
        reload_config(handle->data, nullptr);
    else
        uv_stop(handle->loop);
}

static void watch_signals(struct service *service)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGTERM};
    static uv_signal_t handles[COUNT_OF(numbers)];

    /* A vanished reader and a file size limit are errors to report, not reasons to die. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        uv_signal_init(service->loop, &handles[i]);
        handles[i].data = service;
        uv_signal_start(&handles[i], on_signal, numbers[i]);
    }
}

static void feed_watchdog(uv_timer_t *)
{
    sd_notify(false, "WATCHDOG=1");
}

static void start_watchdog(uv_loop_t *loop)
{
    static uv_timer_t timer;
    uint64_t microseconds;

    if (sd_watchdog_enabled(true, &microseconds) <= 0)
        return;
    uv_timer_init(loop, &timer);
    uv_timer_start(&timer, feed_watchdog, 0, max_u64(microseconds / 2000, 1));
}

static int serve(struct service *service)
{
    struct fault fault;

    umask(022);
    service->loop = must(uv_default_loop());
    service->dispatch = methods_dispatch;
    watch_signals(service);
    start_watchdog(service->loop);
    if (!service_start(service, &fault)) {
        log_event(LOG_ERR, "start-failed", nullptr, "%s", fault.message);
        return EXIT_FAILURE;
    }
    sd_notify(false, "READY=1");
    uv_run(service->loop, UV_RUN_DEFAULT);
    sd_notify(false, "STOPPING=1");

    int status = service_stop(service) ? EXIT_SUCCESS : EXIT_FAILURE;
    /* exit() would run destructors under a thread that still waits for a directory server. */
    if (service->reload.reading || service->lookups > 0)
        _Exit(status);
    return status;
}

int main(int argc, char **argv)
{
    static struct service service = {
        .options = {.config = DEFAULT_CONFIG,
                    .runtime_dir = DEFAULT_RUNTIME_DIR,
                    .state_dir = DEFAULT_STATE_DIR,
                    .host_root = ""},
    };
    struct fault fault;
    bool check = false;

    log_open();

    int status = parse_arguments(argc, argv, &service.options, &check);
    if (status >= 0)
        return status;
    service.config = config_read(service.options.config, service.options.config_must_exist, &fault);
    if (!service.config) {
        log_event(LOG_ERR, "config", nullptr, "%s", fault.message);
        return EX_CONFIG;
    }
    return check ? report_check(service.config, service.options.config) : serve(&service);
}
