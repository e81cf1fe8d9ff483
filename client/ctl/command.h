/* What a command of gpumemctl is, and what it is given. The table of them is in commands.c. */
#pragma once

#include "client/lib/self.h"

enum exit_status {
    STATUS_OK,
    STATUS_FAILED,
    STATUS_USAGE,
    STATUS_NO_DAEMON,
    STATUS_NOT_FOUND,
    STATUS_NO_ROOM,
    STATUS_DENIED,
    STATUS_BAD_CONFIG,
    STATUS_DECLINED,
};

/* A value is checked, and turned into a number, before the command runs. */
enum option_kind {
    OPTION_FLAG,
    OPTION_TEXT,
    OPTION_TEXTS, /* may be repeated, unlike the others */
    OPTION_SIZE,
    OPTION_TIME,
    OPTION_WAIT, /* a time, which if left out is WAIT_FOREVER */
    OPTION_COUNT,
    OPTION_USER, /* a name or a uid */
};

#define WAIT_FOREVER WIRE_INT_MAX

struct command_option {
    const char *name;
    char letter; /* 0 if it has no short form */
    enum option_kind kind;
    const char *value; /* what --help calls it, such as "SIZE" */
    const char *help;
};

/* OPTIONS({"new", 0, OPTION_FLAG, nullptr, "keep proofs that still apply"}, ...) */
#define OPTIONS(...) ((const struct command_option[]){__VA_ARGS__, {}})

struct invocation;

struct command {
    const char *name;
    const char *operands; /* as --help shows them; nullptr if it takes none */
    size_t least_operands, most_operands;
    const char *summary;  /* one short line, for the list of commands */
    const char *details;  /* whole lines of at most 80 columns, */
    const char *examples; /* and so are these */
    const struct command_option *options;
    bool no_json;       /* it has no reply to print, so --json is refused */
    bool runs_program;  /* options end at the first operand */
    int failure_status; /* if set, replaces every exit status of our own but STATUS_OK */
    int (*run)(struct invocation *invocation);
};

struct given_option {
    const struct command_option *option;
    const char *text;
    uint64_t number;
};

struct invocation {
    const struct command *command;
    LIST_OF(char *) operands; /* a nullptr follows the last, as in argv */
    LIST_OF(struct given_option) options;
    bool json;
    struct client *client;
    struct visibility visibility;   /* see ask_visibility */
    LIST_OF(struct raw_reply) raws; /* see ask */
    LIST_OF(void *) blocks;         /* see allocate */
};

struct command_group {
    const char *title;
    const struct command *const *commands; /* ended by nullptr */
};

/* Ended by one with no title. */
extern const struct command_group command_groups[];
extern const struct command *const default_command;

/* options.c */

bool option_given(const struct invocation *invocation, const char *name);

/* nullptr, unknown or a null list if the option was not given. */
const char *option_text(const struct invocation *invocation, const char *name);
maybe_u64 option_number(const struct invocation *invocation, const char *name);
string_list option_texts(struct invocation *invocation, const char *name);

uint64_t operand_size(struct invocation *invocation, size_t index);

/* invocation.c. Where one of these fails, it says why and exits. */

/* Zeroed memory that lasts as long as the command runs. */
void *allocate(struct invocation *invocation, size_t count, size_t size);

/* Calls the daemon. `reply` lasts as long as the command runs. Returns the reply's parameters. */
struct json_object *ask(struct invocation *invocation, const struct method *method,
                        const void *request, void *reply);

/* The same, but it returns nullptr if the call fails. */
struct json_object *try_ask(struct invocation *invocation, const struct method *method,
                            const void *request, void *reply, struct fault *fault);

/* The daemon's devices, and those that this process sees. It asks only once. */
const struct visibility *ask_visibility(struct invocation *invocation);

/* Keeps a reply that did not come from ask() until the command ends. Returns its parameters. */
struct json_object *keep_reply(struct invocation *invocation, struct raw_reply raw);

/* Says what failed and what to do next. The exit status follows the kind of fault. */
[[noreturn]] void die(struct invocation *invocation, const struct fault *fault);
[[noreturn]] void die_usage(struct invocation *invocation, const char *format, ...)
    PRINTF_LIKE(2, 3);

/* Frees the invocation and exits; with STATUS_FAILED if standard output was not written. */
[[noreturn]] void finish(struct invocation *invocation, int status);
