/* A helper's standard output, kept from the drivers that it loads. */
#pragma once

#include "proto/codec.h"

/*
 * Call it first. Whatever is printed afterwards goes to standard error, and the process dies with
 * its parent even if a driver hangs.
 */
void channel_open(void);

/* Writes one line, or ends the process if nobody listens. */
void channel_send(const struct codec_type *type, const void *record);
