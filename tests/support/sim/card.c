#include "tests/support/sim/card.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* nullptr once the test has ended and removed it. */
static DIR *open_locked(json_object *card)
{
    DIR *folder = opendir(text_of(card, "folder"));

    if (folder)
        flock(dirfd(folder), LOCK_EX);
    return folder;
}

/* Closing is not enough: a child of fork may share the descriptor. */
static void close_locked(DIR *folder)
{
    flock(dirfd(folder), LOCK_UN);
    closedir(folder);
}

/* A lock, unlike a pid, goes when a process is killed and before it is reaped. */
static bool counts(const char *name, int file)
{
    return strncmp(name, "held-", 5) == 0 ||
           (strncmp(name, "live-", 5) == 0 && flock(file, LOCK_SH | LOCK_NB) != 0);
}

static bool read_user(DIR *folder, const char *name, struct card_user *user)
{
    char text[128] = "";
    char *at = text;
    int file = openat(dirfd(folder), name, O_RDONLY | O_CLOEXEC);

    if (file < 0)
        return false;

    bool found = counts(name, file) && read(file, text, sizeof text - 1) > 0;
    close(file);
    user->pid = strtoull(at, &at, 10);
    user->on_card = strtoull(at, &at, 10);
    user->in_host = strtoull(at, &at, 10);
    user->graphics = strtoull(at, &at, 10);
    return found;
}

/* A process has a file for each driver that it uses, but the card shows it once. */
static void list_once(struct card_use *use, const struct card_user *last)
{
    struct card_user *first = use->users;

    while (first->pid != last->pid || first->graphics != last->graphics)
        first++;
    if (first == last) {
        use->count++;
        return;
    }
    first->on_card += last->on_card;
    first->in_host += last->in_host;
}

static void read_users(DIR *folder, struct card_use *use)
{
    use->count = use->on_card = use->in_host = 0;
    rewinddir(folder);
    for (struct dirent *entry; use->count < CARD_USERS_MAX && (entry = readdir(folder));) {
        struct card_user *user = &use->users[use->count];

        if (!read_user(folder, entry->d_name, user))
            continue;
        use->on_card += user->on_card;
        use->in_host += user->in_host;
        list_once(use, user);
    }
}

void card_read(json_object *card, struct card_use *use)
{
    DIR *folder = open_locked(card);

    if (!folder)
        give_up("the card is gone");
    read_users(folder, use);
    close_locked(folder);
}

uint64_t card_free(json_object *card)
{
    struct card_use use;

    card_read(card, &use);
    return sub_capped(number_of(card, "capacity"), use.on_card);
}

static void publish(const char *folder, const char *name, uint64_t value)
{
    char draft[PATH_MAX];
    char path[PATH_MAX];

    snprintf(draft, sizeof draft, "%s/.draft", folder);
    snprintf(path, sizeof path, "%s/%s", folder, name);

    FILE *file = fopen(draft, "we");
    if (!file)
        return;
    fprintf(file, "%" PRIu64 "\n", value);
    fclose(file);
    rename(draft, path);
}

/* Brings amdgpu's and KFD's files up to date. */
static void publish_amdgpu(const struct account *account, DIR *folder, bool alive)
{
    const char *sysfs = text_of(account->card, "sysfs");
    char process[PATH_MAX / 2];
    char name[32];
    char path[PATH_MAX];
    struct card_use use;

    if (!sysfs)
        return;
    read_users(folder, &use);
    publish(sysfs, "mem_info_vram_used", use.on_card);
    publish(sysfs, "mem_info_gtt_used", use.in_host);
    if (!text_of(account->card, "kfd"))
        return;
    snprintf(process, sizeof process, "%s/%" PRIu64, text_of(account->card, "kfd"),
             account->holds.pid);
    snprintf(name, sizeof name, "vram_%s", text_of(account->card, "gpu_id"));
    if (alive) {
        mkdir(process, 0755);
        publish(process, name, account->holds.on_card);
        return;
    }
    snprintf(path, sizeof path, "%s/%s", process, name);
    unlink(path);
    rmdir(process);
}

static void publish_once_dead(const struct account *account, const char *path)
{
    close(account->file);
    flock(open(path, O_RDONLY | O_CLOEXEC), LOCK_SH);

    DIR *folder = open_locked(account->card);
    if (!folder)
        return;
    publish_amdgpu(account, folder, false);
    close_locked(folder);
}

/*
 * The kernel frees a process's memory however it ends, so a grandchild stands in for the kernel.
 * It keeps this process's pipes open: whoever reads one to its end finds the files up to date.
 */
static void leave_mourner(const struct account *account, const char *path)
{
    pid_t child = fork();

    if (child != 0) {
        waitpid(child, nullptr, 0);
        return;
    }
    if (setsid() > 0 && fork() == 0)
        publish_once_dead(account, path);
    _exit(0);
}

/* A child of fork starts an account of its own. */
static void open_account(struct account *account)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/live-XXXXXX", text_of(account->card, "folder"));
    account->holds = (struct card_user){.pid = getpid()};
    account->file = mkostemp(path, O_CLOEXEC);
    if (account->file < 0 || fchmod(account->file, 0644) < 0 || flock(account->file, LOCK_EX) < 0)
        give_up(path);
    if (text_of(account->card, "sysfs"))
        leave_mourner(account, path);
}

static void write_account(struct account *account, int64_t on_card, int64_t in_host)
{
    struct card_user *holds = &account->holds;

    if (holds->pid != (uint64_t)getpid())
        open_account(account);
    holds->on_card += on_card;
    holds->in_host += in_host;
    lseek(account->file, 0, SEEK_SET);
    dprintf(account->file, "%" PRIu64 " %20" PRIu64 " %20" PRIu64 " 0\n", holds->pid,
            holds->on_card, holds->in_host);
}

bool account_change(struct account *account, int64_t on_card, int64_t in_host)
{
    struct card_use use;
    DIR *folder = open_locked(account->card);

    if (!folder)
        return false;
    read_users(folder, &use);

    uint64_t room = sub_capped(number_of(account->card, "capacity"), use.on_card);
    bool fits = on_card <= 0 || (uint64_t)on_card <= room;
    if (fits) {
        write_account(account, on_card, in_host);
        publish_amdgpu(account, folder, true);
    }
    close_locked(folder);
    return fits;
}
