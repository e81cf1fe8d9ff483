/* A call as text, which a repeated query need not print again. */
#pragma once

#include "proto/methods.h"

struct question;

/* The text of the call, with `*length` its size; `*last` keeps it alive. NULL: no memory. */
const char *question_print(struct question **last, const struct method *method, const void *request,
                           bool more, size_t *length);

void question_free(struct question *question);
