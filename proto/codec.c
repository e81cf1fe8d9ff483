#include "proto/codec.h"

#include <json.h>
#include <limits.h>
#include <stdlib.h>

/* Every LIST_OF has this layout; it is copied in and out so as not to alias the real type. */
typedef LIST_OF(char) any_list;

const struct codec_type empty_type = {0, (const struct codec_field[]){{}}};

static const unsigned constant_key = JSON_C_OBJECT_ADD_KEY_IS_NEW | JSON_C_OBJECT_KEY_IS_CONSTANT;

/* Describes one element of a list field, and gives its size. */
static struct codec_field element_of(const struct codec_field *list, size_t *size)
{
    if (list->kind == CODEC_STRINGS) {
        *size = sizeof(const char *);
        return (struct codec_field){.kind = CODEC_STRING};
    }
    if (list->kind == CODEC_INTS) {
        *size = sizeof(uint64_t);
        return (struct codec_field){.kind = CODEC_INT};
    }
    *size = list->type->size;
    return (struct codec_field){.kind = CODEC_RECORD, .type = list->type};
}

static void *pointer_at(const void *place)
{
    void *pointer;
    memcpy(&pointer, place, sizeof(pointer));
    return pointer;
}

static struct json_object *encode_value(const struct codec_field *field, const void *place);

static struct json_object *discard(struct json_object *object)
{
    json_object_put(object);
    return nullptr;
}

static struct json_object *encode_list(const struct codec_field *field, const void *place)
{
    any_list list;
    size_t size;
    struct codec_field element = element_of(field, &size);

    memcpy(&list, place, sizeof(list));
    struct json_object *array = json_object_new_array_ext((int)list.count + 1);
    for (size_t i = 0; array && i < list.count; i++) {
        struct json_object *value = encode_value(&element, list.items + i * size);
        if (!value || json_object_array_add(array, value) < 0) {
            json_object_put(value);
            return discard(array);
        }
    }
    return array;
}

struct record_list {
    const struct codec_type *type;
    any_list list;
};

static bool print_text(struct printbuf *out, const char *text, size_t length)
{
    return text && length <= INT_MAX && printbuf_memappend(out, text, (int)length) >= 0;
}

static bool print_record(struct printbuf *out, const struct codec_type *type, const void *record,
                         int flags)
{
    size_t length = 0;
    struct json_object *object = codec_encode(type, record);
    const char *text = object ? json_object_to_json_string_length(object, flags, &length) : nullptr;
    bool printed = print_text(out, text, length);

    json_object_put(object);
    return printed;
}

static int print_records(struct json_object *array, struct printbuf *out,
                         [[maybe_unused]] int level, int flags)
{
    const struct record_list *records = json_object_get_userdata(array);
    bool printed = print_text(out, "[", 1);

    for (size_t i = 0; printed && i < records->list.count; i++)
        printed =
            print_text(out, ",", i > 0) &&
            print_record(out, records->type, records->list.items + i * records->type->size, flags);
    return printed && print_text(out, "]", 1) ? 0 : -1;
}

/* A tree takes twenty times the memory of its text, so these are built one at a time, in print. */
static struct json_object *encode_records(const struct codec_type *type, const void *place)
{
    struct json_object *array = json_object_new_array_ext(1);
    struct record_list *records = array ? malloc(sizeof(*records)) : nullptr;

    if (!records)
        return discard(array);
    records->type = type;
    memcpy(&records->list, place, sizeof(records->list));
    json_object_set_serializer(array, print_records, records, json_object_free_userdata);
    return array;
}

static struct json_object *encode_map(const string_map *map)
{
    struct json_object *object = json_object_new_object();

    EACH (entry, *map)
        if (!codec_add(object, entry->name, json_object_new_string(entry->value)))
            return discard(object);
    return object;
}

static struct json_object *encode_int(uint64_t value)
{
    return json_object_new_int64((int64_t)min_u64(value, WIRE_INT_MAX));
}

static struct json_object *encode_value(const struct codec_field *field, const void *place)
{
    switch (field->kind) {
    case CODEC_STRING:
        return json_object_new_string(pointer_at(place) ? pointer_at(place) : "");
    case CODEC_INT:
        return encode_int(*(const uint64_t *)place);
    case CODEC_MAYBE_INT:
        return encode_int(((const maybe_u64 *)place)->value);
    case CODEC_BOOL:
        return json_object_new_boolean(*(const bool *)place);
    case CODEC_MAP:
        return encode_map(place);
    case CODEC_RECORD:
        return codec_encode(field->type, place);
    case CODEC_POINTER:
        return codec_encode(field->type, pointer_at(place));
    case CODEC_RECORDS:
        return encode_records(field->type, place);
    default:
        return encode_list(field, place);
    }
}

static bool is_null(const struct codec_field *field, const void *place)
{
    if (field->kind == CODEC_MAYBE_INT)
        return !((const maybe_u64 *)place)->known;
    if (field->kind == CODEC_INT || field->kind == CODEC_BOOL)
        return false;
    return field->optional && !pointer_at(place);
}

bool codec_add(struct json_object *object, const char *name, struct json_object *value)
{
    if (object && value && json_object_object_add_ex(object, name, value, constant_key) == 0)
        return true;
    json_object_put(value);
    return false;
}

struct json_object *codec_encode(const struct codec_type *type, const void *record)
{
    struct json_object *object = json_object_new_object();

    for (const struct codec_field *field = type->fields; object && field->name; field++) {
        const void *place = (const char *)record + field->offset;
        bool added =
            is_null(field, place)
                ? json_object_object_add_ex(object, field->name, nullptr, constant_key) == 0
                : codec_add(object, field->name, encode_value(field, place));
        if (!added)
            return discard(object);
    }
    return object;
}

/* Memory that is freed with `owner`. Never nullptr for an empty list, which is not a null one. */
static void *allocate_with(struct json_object *owner, size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);

    json_object_set_userdata(owner, memory, json_object_free_userdata);
    return memory;
}

static bool decode_value(const struct codec_field *field, struct json_object *value, void *place);

static bool decode_string(struct json_object *value, const char **string)
{
    if (!json_object_is_type(value, json_type_string))
        return false;
    *string = json_object_get_string(value);
    return true;
}

static bool decode_int(struct json_object *value, uint64_t *number)
{
    /* json-c clamps what overflows, and a negative number converts to a huge one. */
    *number = (uint64_t)json_object_get_int64(value);
    return json_object_is_type(value, json_type_int) && *number <= WIRE_INT_MAX;
}

static bool decode_list(const struct codec_field *field, struct json_object *array, void *place)
{
    if (!json_object_is_type(array, json_type_array))
        return false;

    size_t size;
    struct codec_field element = element_of(field, &size);
    any_list list = {.count = json_object_array_length(array)};

    list.items = allocate_with(array, list.count, size);
    if (!list.items)
        return false;
    for (size_t i = 0; i < list.count; i++)
        if (!decode_value(&element, json_object_array_get_idx(array, i), list.items + i * size))
            return false;
    memcpy(place, &list, sizeof(list));
    return true;
}

static bool decode_map(struct json_object *object, string_map *map)
{
    struct json_object_iter member;

    if (!json_object_is_type(object, json_type_object))
        return false;
    map->items = allocate_with(object, json_object_object_length(object), sizeof(*map->items));
    if (!map->items)
        return false;
    json_object_object_foreachC (object, member) {
        struct variable_value *entry = &map->items[map->count++];
        entry->name = member.key;
        if (!decode_string(member.val, &entry->value))
            return false;
    }
    return true;
}

static bool decode_record(const struct codec_type *type, struct json_object *object, void *record)
{
    return record && json_object_is_type(object, json_type_object) &&
           !codec_decode(type, object, record);
}

static bool decode_pointer(const struct codec_type *type, struct json_object *object, void *place)
{
    void *record = allocate_with(object, 0, type->size);

    memcpy(place, &record, sizeof(record));
    return decode_record(type, object, record);
}

static bool decode_value(const struct codec_field *field, struct json_object *value, void *place)
{
    switch (field->kind) {
    case CODEC_STRING:
        return decode_string(value, place);
    case CODEC_INT:
        return decode_int(value, place);
    case CODEC_MAYBE_INT:
        ((maybe_u64 *)place)->known = true;
        return decode_int(value, &((maybe_u64 *)place)->value);
    case CODEC_BOOL:
        *(bool *)place = json_object_get_boolean(value);
        return json_object_is_type(value, json_type_boolean);
    case CODEC_MAP:
        return decode_map(value, place);
    case CODEC_RECORD:
        return decode_record(field->type, value, place);
    case CODEC_POINTER:
        return decode_pointer(field->type, value, place);
    default:
        return decode_list(field, value, place);
    }
}

const char *codec_decode(const struct codec_type *type, struct json_object *object, void *record)
{
    if (type->size > 0)
        memset(record, 0, type->size);
    for (const struct codec_field *field = type->fields; field->name; field++) {
        struct json_object *value = json_object_object_get(object, field->name);
        if (value ? !decode_value(field, value, (char *)record + field->offset) : !field->optional)
            return field->name;
    }
    return nullptr;
}

const char *codec_find_stranger(const struct codec_type *type, struct json_object *object)
{
    struct json_object_iter member;

    if (!object)
        return nullptr;
    json_object_object_foreachC (object, member) {
        const struct codec_field *field = type->fields;
        while (field->name && strcmp(field->name, member.key) != 0)
            field++;
        if (!field->name)
            return member.key;
    }
    return nullptr;
}
