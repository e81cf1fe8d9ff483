/* How commands name devices and users, on the command line and in what they print. */
#pragma once

#include "client/ctl/command.h"

/* clang-format off */
#define DEVICE_OPTION {"device", 'd', OPTION_TEXT, "DEVICE", "only this device"}
/* clang-format on */

/* The device named by --device or by that operand; nullptr for all. */
const char *chosen_device(struct invocation *invocation, size_t operand);

/* The id of the device with that name, which must exist. */
const char *device_id(struct invocation *invocation, const char *name);

/* The model's name, with a remark if it is hidden. It lasts until the next call. */
const char *device_label(struct invocation *invocation, const char *id);

/* The user's name, else the uid in digits. It lasts until the next call. */
const char *user_name(uint64_t uid);

/* The texts with `separator` between them; nullptr if there are none. */
const char *join_texts(struct invocation *invocation, string_list texts, const char *separator);

/* Says on standard error why an empty table is empty. */
void report_if_no_devices(struct invocation *invocation);

void print_problems(problem_list problems);
