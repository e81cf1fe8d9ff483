/*
 * A job's shared files, as its processes and the daemon meet them after any damage. Sections are
 * bytes for @a the limits file, @h the counters file's header, and @0 to @3 the start of a column.
 */
#include <fcntl.h>
#include <unistd.h>

#include "client/enforce/budget/row.h"
#include "daemon/store/job_files.h"
#include "tests/fuzz/target.h"

#define SLOTS 4
#define LIMIT 1000

static char path[] = "/dev/shm/gpumem-fuzz-XXXXXX";

static void remove_directory(void)
{
    rmdir(path);
}

static int directory(void)
{
    static int fd;

    if (!fd) {
        REQUIRE(mkdtemp(path) && (fd = open(path, O_DIRECTORY)) > 0);
        atexit(remove_directory);
    }
    return fd;
}

static void damage(struct bytes rest)
{
    struct bytes body;

    for (char tag; cut_section(&rest, &tag, &body);) {
        int fd =
            openat(directory(), tag == 'a' ? "job.allowance" : "job.tally", O_RDWR | O_CREAT, 0600);
        size_t offset = tag == 'a' || tag == 'h' ? 0 : counters_column_offset((size_t)tag % SLOTS);

        REQUIRE(pwrite(fd, body.start, body.length, (off_t)offset) == (ssize_t)body.length);
        REQUIRE(tag != 'a' || ftruncate(fd, sizeof(struct job_limits)) == 0);
        close(fd);
    }
}

static void join(struct row *row, struct job_files *files)
{
    struct fault fault;
    int fds[2];

    REQUIRE(job_files_share(files, fds, &fault) && row_open(row, fds[1], &fault));
    close(fds[0]);
}

static void charge(struct row *row, size_t slot)
{
    struct fault fault;

    REQUIRE(row_open_column(row, slot, &fault));
    if (row_take(row, slot, LIMIT / 2, LIMIT))
        REQUIRE(row_total(row, slot) <= LIMIT);
    row_reap(row, slot);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct job_files files;
    uint64_t charged[JOB_SLOTS];
    struct row rows[2];
    struct fault fault;

    damage((struct bytes){(const char *)data, size});
    REQUIRE(job_files_open(&files, (struct job_folders){directory(), directory()}, "job", &fault));

    job_files_outdate(&files);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        join(&rows[i], &files);
        job_files_read_counters(&files, (clock_t)i * CLOCKS_PER_SEC, 0, charged);
        for (size_t each = 0; each < SLOTS; each++) {
            REQUIRE(charged[each] <= WIRE_INT_MAX);
            charge(&rows[i], each);
        }
    }
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        row_close(&rows[i]);
    job_files_end(&files, "job");
    return 0;
}
