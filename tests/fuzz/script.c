#include "tests/fuzz/script.h"

#include "daemon/base/hash.h"
#include "daemon/sources/helper.h"

/* clang-format off */
#define DEVICE(platform, type, pci, unified) \
    "{\"device\":{\"platform\":\"" platform "\",\"name\":\"" type "\",\"vendor\":\"V\"," \
    "\"vendor_id\":4098,\"version\":\"1\",\"type\":\"" type "\",\"key\":\"k\",\"ordinal\":0," \
    "\"pci\":" pci ",\"figures\":{\"global_mem_size\":4294967296,\"max_alloc_size\":1073741824," \
    "\"address_bits\":64},\"alignment\":128,\"compute_units\":8,\"unified_memory\":" unified "," \
    "\"svm\":true,\"partition\":false,\"drives_display\":false,\"nodes\":[]}}\n"
#define DONE "{\"done\":true}\n"

static const char usual[] =
    "@0" DEVICE("Sampled", "gpu", "\"0000:03:00.0\"", "false")
         DEVICE("Plain", "gpu", "\"0000:01:00.0\"", "false") DONE
    "@b" DEVICE("Portable Computing Language", "cpu", "null", "true") DONE
    "@n" DONE
    "@s{\"samples\":[{\"device\":\"0000:03:00.0\",\"source\":\"amdgpu\",\"free\":3221225472,"
        "\"computing\":false,\"processes\":[]}]}\n"
    "@v{\"progress\":\"trying\"}\n{\"problem\":\"no luck\"}\n";
/* clang-format on */

const struct bytes usual_script = {usual, sizeof(usual) - 1};

struct helper {
    struct helper_owner owner;
    struct bytes lines;
    bool only_when_asked;
    bool asked;
    struct helper *prev, *next;
};

static struct bytes script;
static struct helper *helpers;

void script_use(struct bytes new_script)
{
    script = new_script;
}

static struct bytes section(char wanted)
{
    struct bytes rest = script, body;

    for (char tag; cut_section(&rest, &tag, &body);)
        if (tag == wanted)
            return body;
    return wanted > '0' && wanted <= '9' ? section('0') : (struct bytes){};
}

static char tag_of(const char *const *arguments, size_t trial)
{
    if (!same_text(arguments[0], "gpumem-probe"))
        return same_text(arguments[0], "gpumem-sampler") ? 's' : 'v';
    if (same_text(arguments[1], "nvml"))
        return 'n';
    return (char)(same_text(arguments[2], "second.so") ? 'b' : '0' + trial);
}

struct helper *helper_spawn(uv_loop_t *, const char *const *arguments, size_t trial,
                            struct helper_owner owner)
{
    struct helper *helper = xcalloc(1, sizeof(*helper));
    char tag = tag_of(arguments, trial);

    *helper = (struct helper){.owner = owner, .lines = section(tag), .only_when_asked = tag == 's'};
    DL_APPEND(helpers, helper);
    return helper;
}

struct helper *helper_connect(uv_loop_t *, [[maybe_unused]] const char *path, struct helper_owner)
{
    return nullptr;
}

void helper_set_deadline(struct helper *, [[maybe_unused]] uint64_t timeout_ms)
{
}

void helper_send(struct helper *helper, const struct codec_type *,
                 [[maybe_unused]] const void *record)
{
    helper->asked = true;
}

void helper_stop(struct helper *helper)
{
    if (helper)
        DL_DELETE(helpers, helper);
    free(helper);
}

bool script_advance(void)
{
    struct helper *helper = helpers;
    struct bytes line;

    while (helper && helper->only_when_asked && !helper->asked)
        helper = helper->next;
    if (!helper)
        return false;

    struct helper_owner owner = helper->owner;
    helper->asked = false;
    if (cut(&helper->lines, '\n', &line)) {
        owner.on_line(owner.context, line.start, line.length);
    } else {
        helper_stop(helper);
        owner.on_end(owner.context, "left");
    }
    return true;
}
