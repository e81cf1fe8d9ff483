#include "daemon/base/log.h"

#define SD_JOURNAL_SUPPRESS_LOCATION

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <systemd/sd-journal.h>
#include <unistd.h>

#include "proto/text.h"

#define BURST_LINES 10
#define BURST_MS 30000

static bool to_journal;

void log_open(void)
{
    struct stat status;
    char stream[48];

    /* The variable is inherited, so it counts only if it names this very stream. */
    if (fstat(STDERR_FILENO, &status) < 0)
        return;
    snprintf(stream, sizeof(stream), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    to_journal = same_text(getenv("JOURNAL_STREAM"), stream);
}

void log_event(int priority, const char *event, const char *subject, const char *format, ...)
{
    char message[2048];
    char about[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    snprintf(about, sizeof(about), "%s", subject ? subject : "");
    text_clean(message);
    text_clean(about);

    const char *gap = subject ? ": " : "";
    if (to_journal)
        sd_journal_send("MESSAGE=%s%s%s", about, gap, message, "PRIORITY=%d", priority,
                        "SYSLOG_IDENTIFIER=gpumemd", "GPUMEM_EVENT=%s", event, "GPUMEM_SUBJECT=%s",
                        about, nullptr);
    else
        fprintf(stderr, "gpumemd: %s%s%s\n", about, gap, message);
}

bool log_allows_client_line(uint64_t now_ms)
{
    static uint64_t burst_ends_ms;
    static uint64_t lines;

    if (now_ms >= burst_ends_ms) {
        if (lines > BURST_LINES)
            log_event(LOG_NOTICE, "suppressed", nullptr,
                      "%" PRIu64 " more lines about clients were left out", lines - BURST_LINES);
        burst_ends_ms = now_ms + BURST_MS;
        lines = 0;
    }
    return ++lines <= BURST_LINES;
}
