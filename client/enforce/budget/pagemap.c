#include "client/enforce/budget/pagemap.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Bits of a page's entry; see proc_pid_pagemap(5). */
#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_OF_FILE (UINT64_C(1) << 61)
#define PAGE_EXCLUSIVE (UINT64_C(1) << 56)

#define ENTRIES_PER_READ 4096

/* Not /proc/self, whose files are empty once the first thread has ended. */
#define SELF "/proc/thread-self/"

uint64_t pagemap_resident(void)
{
    char sizes[64] = "";
    int fd = open(SELF "statm", O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return 0;

    const char *second = read(fd, sizes, sizeof(sizes) - 1) > 0 ? strchr(sizes, ' ') : nullptr;
    close(fd);
    return second ? strtoull(second, nullptr, 10) * (uint64_t)getpagesize() : 0;
}

int pagemap_open(void)
{
    return open(SELF "pagemap", O_RDONLY | O_CLOEXEC);
}

/* A page that was only read is the kernel's shared page of zeros, which mincore() would count. */
static bool is_touched(uint64_t entry)
{
    return (entry & (PAGE_PRESENT | PAGE_OF_FILE | PAGE_EXCLUSIVE)) ==
           (PAGE_PRESENT | PAGE_EXCLUSIVE);
}

uint64_t pagemap_touched(int pagemap, const void *address, uint64_t size)
{
    static uint64_t entries[ENTRIES_PER_READ];
    uint64_t page_size = (uint64_t)getpagesize(), untouched = 0;
    uint64_t end = ((uintptr_t)address + size + page_size - 1) / page_size;

    for (uint64_t page = (uintptr_t)address / page_size; page < end; page += ENTRIES_PER_READ) {
        size_t count = min_u64(end - page, ENTRIES_PER_READ), length = count * sizeof(*entries);

        if (pread(pagemap, entries, length, (off_t)(page * sizeof(*entries))) != (ssize_t)length)
            return 0;
        for (size_t i = 0; i < count; i++)
            untouched += !is_touched(entries[i]);
    }
    return sub_capped(size, untouched * page_size);
}
