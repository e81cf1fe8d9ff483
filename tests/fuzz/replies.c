/* The daemon's replies, as a client takes them. Each section's letter names the method asked. */
#include <json.h>

#include "client/lib/devices.h"
#include "client/lib/raw_reply.h"
#include "proto/message.h"
#include "proto/text.h"
#include "tests/fuzz/target.h"

static const struct method *const methods[] = {
    &method_list_devices,
    &method_get_limits,
    &method_fit,
    &method_explain,
    &method_verify,
    &method_get_capacity,
    &method_reserve,
    &method_list_reservations,
    &method_attach,
    &method_get_use,
    &method_get_statistics,
    &method_release,
};

static void use_devices(const struct devices_reply *table)
{
    string_list visible;
    struct fault fault;

    /* Made-up paths are not looked at. */
    EACH (device, table->devices)
        device->nodes.count = 0;
    setenv("CUDA_VISIBLE_DEVICES", "1,0", true);
    setenv("ROCR_VISIBLE_DEVICES", "0,1", true);
    unsetenv("GPU_DEVICE_ORDINAL");
    unsetenv("ZE_AFFINITY_MASK");
    REQUIRE(devices_visible(table, &visible));
    EACH (id, visible)
        REQUIRE(devices_find(table, *id));
    devices_show_only(table, visible, &fault);
    free(visible.items);
}

/* Writing it out again reads every string and list in it. */
static void use(const struct method *method, const void *reply)
{
    size_t length;
    const char *why;
    struct json_object *tree = codec_encode(method->reply, reply);
    const char *text = message_print(tree, &length);

    REQUIRE(text);

    struct json_object *again = message_parse(text, length, &why);
    REQUIRE(again && same_text(message_print(again, &length), text));
    json_object_put(again);
    json_object_put(tree);
    if (method == &method_list_devices)
        use_devices(reply);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes rest = {(const char *)data, size}, body;

    for (char tag; cut_section(&rest, &tag, &body);) {
        const struct method *method = methods[(unsigned char)(tag - 'a') % COUNT_OF(methods)];
        void *reply = malloc(method->reply->size + 1);
        struct raw_reply raw = {};
        struct fault fault;

        if (raw_reply_decode(&raw, body.start, body.length, method->reply, reply, &fault))
            use(method, reply);
        else
            REQUIRE(fault.kind != FAULT_NONE && text_is_printable(fault.message));
        raw_reply_free(&raw);
        free(reply);
    }
    return 0;
}
