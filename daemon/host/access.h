/* Whether another user could open a device file. */
#pragma once

#include "proto/basics.h"

/* By the file's mode and ACL. A file that does not exist admits everyone: nothing guards it. */
bool node_admits(const char *path, uint64_t uid, int_list groups);

/* Whether every one of them does. */
bool nodes_admit(string_list paths, uint64_t uid, int_list groups);
