/* Turns structs into JSON objects and back, by a table of their fields. */
#pragma once

#include "proto/basics.h"

struct json_object;

struct variable_value {
    const char *name;
    const char *value;
};

/* Travels as a JSON object of strings. */
typedef LIST_OF(struct variable_value) string_map;

enum codec_kind {
    CODEC_STRING,    /* const char * */
    CODEC_INT,       /* uint64_t, at most WIRE_INT_MAX */
    CODEC_MAYBE_INT, /* maybe_u64 */
    CODEC_BOOL,      /* bool */
    CODEC_MAP,       /* string_map */
    CODEC_STRINGS,   /* string_list */
    CODEC_INTS,      /* int_list */
    CODEC_RECORD,    /* a struct in place */
    CODEC_POINTER,   /* a pointer to a struct */
    CODEC_RECORDS,   /* LIST_OF(struct) */
};

struct codec_field {
    const char *name;
    size_t offset;
    enum codec_kind kind;
    bool optional; /* null or absent stands for zeroed memory */
    const struct codec_type *type;
};

struct codec_type {
    size_t size;
    const struct codec_field *fields; /* ended by one with no name */
};

/*
 * Describes a struct whose members are named as on the wire:
 *
 *     #define THIS struct problem
 *     CODEC_TYPE(problem_type, FIELD(source), FIELD(message));
 *     #undef THIS
 */
#define CODEC_TYPE(name, ...) \
    const struct codec_type name = {sizeof(THIS), (const struct codec_field[]){__VA_ARGS__, {}}}

/* clang-format off */
#define CODEC_KIND(member) _Generic(((THIS *)0)->member, \
    const char *: CODEC_STRING, uint64_t: CODEC_INT, maybe_u64: CODEC_MAYBE_INT, \
    bool: CODEC_BOOL, string_map: CODEC_MAP, string_list: CODEC_STRINGS, int_list: CODEC_INTS)
#define CODEC_FIELD(member, kind, optional, type) \
    {#member, offsetof(THIS, member), kind, optional, type}
/* clang-format on */

#define FIELD(member) CODEC_FIELD(member, CODEC_KIND(member), false, nullptr)
#define OPTIONAL(member) CODEC_FIELD(member, CODEC_KIND(member), true, nullptr)
#define RECORD(member, type) CODEC_FIELD(member, CODEC_RECORD, false, &(type))
#define OPTIONAL_RECORD(member, type) CODEC_FIELD(member, CODEC_POINTER, true, &(type))
#define RECORDS(member, type) CODEC_FIELD(member, CODEC_RECORDS, false, &(type))
#define OPTIONAL_RECORDS(member, type) CODEC_FIELD(member, CODEC_RECORDS, true, &(type))

/* For methods that take or return nothing. */
extern const struct codec_type empty_type;

/*
 * Returns a new object, or nullptr if memory ran out. Lists of records are read only when it is
 * printed: they must last until then, and look empty to anything else.
 */
struct json_object *codec_encode(const struct codec_type *type, const void *record);

/*
 * Fills `record` from `object`, which may be nullptr for an empty one. Strings and lists in it
 * live as long as `object` does, until it is decoded again. Returns nullptr, or the name of the
 * first field that is missing or wrong. Members that the type lacks are passed over.
 */
const char *codec_decode(const struct codec_type *type, struct json_object *object, void *record);

/* The name of a member of `object` that the type lacks, or nullptr. */
const char *codec_find_stranger(const struct codec_type *type, struct json_object *object);

/* Adds a member under a name that outlives `object`. Takes `value`; nullptr counts as failure. */
bool codec_add(struct json_object *object, const char *name, struct json_object *value);
