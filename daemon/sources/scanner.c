#include "daemon/sources/scanner.h"

#include "daemon/host/drivers.h"
#include "daemon/host/inventory.h"

static bool is_doubtful(const struct scanned_driver *driver)
{
    const struct probe_result *probed = driver->result ? probe_result(driver->result) : nullptr;

    /* NVML shows nothing on most machines; a card that it misses sets has_orphans. */
    return !probed || probed->problems.count > 0 ||
           (!probed->is_nvml && probed->trials[TRIAL_UNTOUCHED].count == 0);
}

static string_list list_busy(void *context, struct arena *arena)
{
    const struct scanner *scanner = context;

    return scanner->list_busy(scanner->context, arena);
}

static void on_probe_done(void *context, struct probe *probe)
{
    struct scanner *scanner = context;
    struct probe *outdated = nullptr;

    EACH (driver, scanner->drivers)
        if (driver->running == probe) {
            outdated = driver->result;
            driver->result = probe;
            driver->running = nullptr;
        }
    scanner->on_change(scanner->context);
    probe_free(outdated);
}

/* Adds a driver, with what was known of it before. */
static void carry_over(struct scanner *scanner, struct scanner *before, struct probe_result subject)
{
    struct scanned_driver *driver = ARENA_APPEND(&scanner->arena, scanner->drivers);

    EACH (old, before->drivers)
        if (old->subject.is_nvml == subject.is_nvml &&
            same_text(old->subject.library, subject.library)) {
            *driver = *old;
            old->result = old->running = nullptr;
        }
    driver->subject = subject;
    driver->subject.pending = true;
}

static void list_drivers(struct scanner *scanner, struct scanner *before)
{
    struct installed_drivers installed = drivers_find(&scanner->arena);

    scanner->problems = installed.problems;
    EACH (driver, installed.drivers)
        carry_over(scanner, before,
                   (struct probe_result){.source = driver->source, .library = driver->library});
    carry_over(scanner, before,
               (struct probe_result){.source = "NVML",
                                     .library = "libcuda.so.1",
                                     .is_nvml = true,
                                     .adds_none = installed.chosen});
}

void scanner_scan(struct scanner *scanner, bool every_driver, uint64_t timeout_ms)
{
    struct scanner before = *scanner;

    scanner->arena = (struct arena){};
    scanner->drivers.items = nullptr;
    scanner->drivers.count = 0;
    list_drivers(scanner, &before);
    EACH (driver, scanner->drivers)
        if (!driver->running && (every_driver || is_doubtful(driver)))
            driver->running =
                probe_start(scanner->loop,
                            &(struct probe_order){driver->subject, scanner->host_root, timeout_ms,
                                                  list_busy, on_probe_done, scanner});
    scanner->host = host_read(scanner->host_root, &scanner->arena);
    scanner->on_change(scanner->context);

    scanner_stop(&before);
    EACH (removed, before.drivers)
        probe_free(removed->result);
    arena_free(&before.arena);
}

bool scanner_is_busy(const struct scanner *scanner)
{
    EACH (driver, scanner->drivers)
        if (driver->running)
            return true;
    return false;
}

bool scanner_has_doubts(const struct scanner *scanner)
{
    EACH (driver, scanner->drivers)
        if (is_doubtful(driver))
            return true;
    return scanner->problems.count > 0;
}

probe_result_list scanner_results(const struct scanner *scanner, struct arena *arena)
{
    probe_result_list results = {};

    EACH (driver, scanner->drivers)
        *ARENA_APPEND(arena, results) =
            driver->result ? probe_result(driver->result) : &driver->subject;
    return results;
}

void scanner_stop(struct scanner *scanner)
{
    EACH (driver, scanner->drivers) {
        probe_free(driver->running);
        driver->running = nullptr;
    }
}
