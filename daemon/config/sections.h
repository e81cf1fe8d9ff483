/* Turns one file's sections into rules. */
#pragma once

#include "daemon/devices/config.h"
#include "proto/fault.h"

#define CONFIG_RULES_MAX 100000

/* Adds `text`, which it cuts up, to `config`. `path` serves only to say where things stand. */
bool config_parse(struct config *config, const char *path, char *text, struct fault *fault);
