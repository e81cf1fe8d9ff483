/* Why a call failed: the errors of io.gpumem and org.varlink.service as one value. */
#pragma once

#include "proto/basics.h"

struct json_object;

enum fault_kind {
    FAULT_NONE,
    FAULT_NO_SUCH_DEVICE,
    FAULT_NO_SUCH_RESERVATION,
    FAULT_NOT_ENOUGH_MEMORY,
    FAULT_LIMIT_EXCEEDED,
    FAULT_NOT_READY,
    FAULT_INVALID_CONFIG,
    FAULT_INVALID_REQUEST,
    FAULT_CONFLICT,
    FAULT_SYSTEM_FAILURE,
    FAULT_INTERFACE_NOT_FOUND,
    FAULT_METHOD_NOT_FOUND,
    FAULT_INVALID_PARAMETER,
    FAULT_PERMISSION_DENIED,
    /* These arise in a client, and never travel. */
    FAULT_NO_DAEMON,
    FAULT_TIMED_OUT,
    FAULT_BAD_REPLY,
};

#define FAULT_KINDS (FAULT_BAD_REPLY + 1)

struct fault {
    enum fault_kind kind;
    char subject[128];  /* the device, limit, interface, method or parameter concerned */
    char message[1024]; /* one printable line for a person */
    uint64_t requested; /* these two belong to FAULT_NOT_ENOUGH_MEMORY */
    maybe_u64 available;
};

/* These setters return false, so that a failing function can end with `return fail(...)`. */
bool fail(struct fault *fault, enum fault_kind kind, const char *format, ...) PRINTF_LIKE(3, 4);

/* With the kind's usual message. `subject` is nullptr for kinds that have none. */
bool fail_about(struct fault *fault, enum fault_kind kind, const char *subject);

/* FAULT_LIMIT_EXCEEDED, naming the limit. */
bool fail_limit(struct fault *fault, const char *limit, const char *format, ...) PRINTF_LIKE(3, 4);

/* The error's name without its interface, such as "NotEnoughMemory". */
const char *fault_name(enum fault_kind kind);

/* A whole Varlink error reply, or nullptr if memory ran out. */
struct json_object *fault_encode(const struct fault *fault);

/* Reads an error reply. An error that this version does not know becomes FAULT_BAD_REPLY. */
void fault_decode(const char *error, struct json_object *parameters, struct fault *fault);
