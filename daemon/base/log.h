/* Log lines: with fields in the journal, or plain on standard error. All text is cleaned. */
#pragma once

#include <syslog.h>

#include "proto/basics.h"

void log_open(void);

/* `event` and `subject` (which may be nullptr) become GPUMEM_EVENT and GPUMEM_SUBJECT. */
void log_event(int priority, const char *event, const char *subject, const char *format, ...)
    PRINTF_LIKE(4, 5);

/* Whether one more line that a client caused may be written now. */
bool log_allows_client_line(uint64_t now_ms);
