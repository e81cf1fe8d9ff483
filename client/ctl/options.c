#include "client/ctl/options.h"

#include <getopt.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdlib.h>

#include "proto/text.h"
#include "proto/units.h"

#define OPTIONS_MOST 24
/* What getopt returns for the first long option; above any letter. */
#define FIRST_CODE 256

const struct command_option *const common_options =
    OPTIONS({"json", 0, OPTION_FLAG, nullptr, "print the daemon's reply as one line of JSON"},
            {"socket", 0, OPTION_TEXT, "PATH", "the daemon's socket, as $" SOCKET_VARIABLE " does"},
            {"timeout", 0, OPTION_TIME, "TIME", "how long to wait for an answer (default: 10s)"},
            {"help", 'h', OPTION_FLAG, nullptr, "show this help"},
            {"version", 0, OPTION_FLAG, nullptr, "show the version"});

/* The options in force, in getopt's terms. */
struct syntax {
    const struct command_option *options[OPTIONS_MOST + 1]; /* ended by nullptr */
    struct option longs[OPTIONS_MOST + 1];
    char letters[3 * OPTIONS_MOST + 3];
    int count;
};

static void syntax_add(struct syntax *syntax, const struct command_option *option)
{
    for (; option && option->name && syntax->count < OPTIONS_MOST; option++) {
        int argument = option->kind == OPTION_FLAG   ? no_argument
                       : option->kind == OPTION_WAIT ? optional_argument
                                                     : required_argument;
        char *end = strchr(syntax->letters, '\0');

        if (option->letter) {
            *end = option->letter;
            memset(end + 1, ':', (size_t)argument);
        }
        syntax->longs[syntax->count] =
            (struct option){option->name, argument, nullptr, FIRST_CODE + syntax->count};
        syntax->options[syntax->count++] = option;
    }
}

static const struct command_option *syntax_find(const struct syntax *syntax, int code)
{
    for (int i = 0; code != 0 && syntax->options[i]; i++)
        if (code == FIRST_CODE + i || code == syntax->options[i]->letter)
            return syntax->options[i];
    return nullptr;
}

static const char *parse_count(const char *text, uint64_t *count)
{
    bool digits = *text && text[strspn(text, "0123456789")] == '\0';

    *count = strtoumax(text, nullptr, 10);
    return digits && *count <= WIRE_INT_MAX ? nullptr : "write a whole number, such as 3";
}

/* The figures that --json prints can be passed back. Only a small one could mean another unit. */
static const char *parse_size_or_bytes(const char *text, uint64_t *size)
{
    return !parse_count(text, size) && *size >= MIB ? nullptr : parse_size(text, size);
}

static const char *parse_user(const char *text, uint64_t *uid)
{
    const struct passwd *account = getpwnam(text);

    if (account)
        *uid = account->pw_uid;
    else if (parse_count(text, uid) || *uid >= (uid_t)-1)
        return "there is no such user; write a user's name or uid";
    return nullptr;
}

/* Returns what is wrong with the value, or nullptr. */
static const char *parse_value(struct given_option *given)
{
    /* A flag, or a wait with no time. */
    if (!given->text) {
        given->number = WAIT_FOREVER;
        return nullptr;
    }
    switch (given->option->kind) {
    case OPTION_SIZE:
        return parse_size_or_bytes(given->text, &given->number);
    case OPTION_TIME:
    case OPTION_WAIT:
        return parse_duration(given->text, &given->number);
    case OPTION_COUNT:
        return parse_count(given->text, &given->number);
    case OPTION_USER:
        return parse_user(given->text, &given->number);
    default:
        return *given->text && text_is_printable(given->text)
                   ? nullptr
                   : "write printable UTF-8 text that is not empty";
    }
}

static void take_option(struct invocation *invocation, const struct command_option *option,
                        const char *text)
{
    struct given_option given = {option, text, 0};
    const char *wrong = parse_value(&given);

    if (wrong)
        die_usage(invocation, "--%s \"%.200s\": %s", option->name, text, wrong);
    if (option->kind != OPTION_TEXTS && option->kind != OPTION_FLAG &&
        option_given(invocation, option->name))
        die_usage(invocation, "--%s may be given only once", option->name);
    invocation->options.items[invocation->options.count++] = given;
}

[[noreturn]] static void refuse_option(struct invocation *invocation, const struct syntax *syntax,
                                       const char *word)
{
    const struct command_option *option = syntax_find(syntax, optopt);

    if (option)
        die_usage(invocation, "--%s %s", option->name,
                  option->kind == OPTION_FLAG ? "takes no value" : "needs a value");
    if (optopt)
        die_usage(invocation, "there is no option -%c", optopt);
    die_usage(invocation, "there is no option %.200s", word);
}

/* Room for all that the words could hold: each letter of one may be an option. */
static void make_room(struct invocation *invocation, int argc, char **argv)
{
    struct given_option *earlier = invocation->options.items;
    size_t most = invocation->options.count;

    for (int i = 1; i < argc; i++)
        most += argv[i][0] == '-' ? strlen(argv[i]) : 0;
    invocation->options.items = allocate(invocation, most, sizeof(*earlier));
    if (earlier)
        memcpy(invocation->options.items, earlier, invocation->options.count * sizeof(*earlier));
}

void options_read(struct invocation *invocation, int argc, char **argv)
{
    const struct command *command = invocation->command;
    struct syntax syntax = {.letters = {!command || command->runs_program ? '+' : '\0'}};

    syntax_add(&syntax, common_options);
    syntax_add(&syntax, command ? command->options : nullptr);
    make_room(invocation, argc, argv);
    optind = opterr = 0;
    for (int code; (code = getopt_long(argc, argv, syntax.letters, syntax.longs, nullptr)) != -1;) {
        const struct command_option *option = syntax_find(&syntax, code);

        if (!option)
            refuse_option(invocation, &syntax, argv[optind - 1]);
        take_option(invocation, option, optarg);
    }
    invocation->operands.items = argv + optind;
    invocation->operands.count = (size_t)(argc - optind);
}

static const struct given_option *find_given(const struct invocation *invocation, const char *name)
{
    EACH (given, invocation->options)
        if (same_text(given->option->name, name))
            return given;
    return nullptr;
}

bool option_given(const struct invocation *invocation, const char *name)
{
    return find_given(invocation, name);
}

const char *option_text(const struct invocation *invocation, const char *name)
{
    const struct given_option *given = find_given(invocation, name);

    return given ? given->text : nullptr;
}

maybe_u64 option_number(const struct invocation *invocation, const char *name)
{
    const struct given_option *given = find_given(invocation, name);

    return given ? known(given->number) : UNKNOWN;
}

string_list option_texts(struct invocation *invocation, const char *name)
{
    string_list texts = {};

    if (!option_given(invocation, name))
        return texts;
    texts.items = allocate(invocation, invocation->options.count, sizeof(*texts.items));
    EACH (given, invocation->options)
        if (same_text(given->option->name, name))
            texts.items[texts.count++] = given->text;
    return texts;
}

uint64_t operand_size(struct invocation *invocation, size_t index)
{
    uint64_t size;
    const char *text = invocation->operands.items[index];
    const char *wrong = parse_size_or_bytes(text, &size);

    if (wrong)
        die_usage(invocation, "\"%.200s\": %s", text, wrong);
    if (size == 0)
        die_usage(invocation, "\"%.200s\": a size must be above zero", text);
    return size;
}
