#include <setjmp.h>
#include <stdarg.h>

#include "proto/codec.h"

#include <cmocka.h>
#include <json.h>

struct leaf {
    uint64_t n;
};

struct sample {
    const char *text;
    maybe_u64 maybe;
    bool flag;
    string_map map;
    string_list words;
    int_list numbers;
    struct leaf leaf;
    const struct leaf *pointer;
    LIST_OF(struct leaf) leaves;
};

#define THIS struct leaf
static CODEC_TYPE(leaf_type, FIELD(n));
#undef THIS

#define THIS struct sample
static CODEC_TYPE(sample_type, OPTIONAL(text), OPTIONAL(maybe), OPTIONAL(flag), OPTIONAL(map),
                  OPTIONAL(words), OPTIONAL(numbers), RECORD(leaf, leaf_type),
                  OPTIONAL_RECORD(pointer, leaf_type), OPTIONAL_RECORDS(leaves, leaf_type));
#undef THIS

/* json-c's lenient parser takes single quotes, which keeps the cases readable. */
static struct json_object *json(const char *text)
{
    struct json_object *object = json_tokener_parse(text);

    assert_non_null(object);
    return object;
}

static void assert_encodes_as(const struct codec_type *type, const void *record, const char *text)
{
    struct json_object *expected = json(text);
    struct json_object *encoded = codec_encode(type, record);

    assert_string_equal(json_object_to_json_string_ext(encoded, JSON_C_TO_STRING_PLAIN),
                        json_object_to_json_string_ext(expected, JSON_C_TO_STRING_PLAIN));
    json_object_put(encoded);
    json_object_put(expected);
}

static void every_kind_goes_both_ways(void **)
{
    static const char text[] =
        "{'text':'a','maybe':0,'flag':true,'map':{'K':'v'},'words':['x','y'],"
        "'numbers':[9007199254740992],'leaf':{'n':1},'pointer':{'n':2},'leaves':[{'n':3},{'n':4}]}";
    struct json_object *object = json(text);
    struct sample sample;

    assert_null(codec_decode(&sample_type, object, &sample));
    assert_true(sample.maybe.known);
    assert_string_equal(sample.map.items[0].value, "v");
    assert_string_equal(sample.words.items[1], "y");
    assert_int_equal(sample.pointer->n, 2);
    assert_int_equal(sample.leaves.items[1].n, 4);
    assert_encodes_as(&sample_type, &sample, text);
    json_object_put(object);
}

static void unknown_is_null_and_empty_is_not(void **)
{
    struct json_object *object = json("{'leaf':{'n':0},'maybe':null,'words':[]}");
    struct sample sample;

    assert_null(codec_decode(&sample_type, object, &sample));
    assert_false(sample.maybe.known);
    assert_encodes_as(&sample_type, &sample,
                      "{'text':null,'maybe':null,'flag':false,'map':null,"
                      "'words':[],'numbers':null,'leaf':{'n':0},'pointer':null,'leaves':null}");
    json_object_put(object);
}

static void the_wrong_field_is_named(void **)
{
    static const char *const cases[][2] = {
        {"{'text':1}", "text"},
        {"{'maybe':-1}", "maybe"},
        {"{'maybe':1.0}", "maybe"},
        {"{'maybe':'1'}", "maybe"},
        {"{'maybe':9007199254740993}", "maybe"},
        {"{'maybe':18446744073709551617}", "maybe"},
        {"{'flag':1}", "flag"},
        {"{'map':{'K':1}}", "map"},
        {"{'words':'x'}", "words"},
        {"{'words':[null]}", "words"},
        {"{}", "leaf"},
        {"{'leaf':{}}", "leaf"},
        {"{'leaf':{'n':1},'leaves':[7]}", "leaves"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct json_object *object = json(cases[i][0]);
        struct sample sample;
        const char *wrong = codec_decode(&sample_type, object, &sample);

        assert_string_equal(wrong ? wrong : "nothing", cases[i][1]);
        json_object_put(object);
    }
}

static void strangers_are_passed_over_but_can_be_found(void **)
{
    struct json_object *object = json("{'n':1,'m':2}");
    struct leaf leaf;

    assert_null(codec_decode(&leaf_type, object, &leaf));
    assert_string_equal(codec_find_stranger(&leaf_type, object), "m");
    assert_null(codec_find_stranger(&leaf_type, nullptr));
    json_object_put(object);
}

static void a_huge_number_never_turns_negative(void **)
{
    assert_encodes_as(&leaf_type, &(struct leaf){UINT64_MAX}, "{'n':9007199254740992}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_goes_both_ways),
        cmocka_unit_test(unknown_is_null_and_empty_is_not),
        cmocka_unit_test(the_wrong_field_is_named),
        cmocka_unit_test(strangers_are_passed_over_but_can_be_found),
        cmocka_unit_test(a_huge_number_never_turns_negative),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
