#include "client/enforce/opencl/segments.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

struct segment_search {
    uintptr_t address;
    const char *text;
    bool found;
};

static uintptr_t page_of(uintptr_t address)
{
    return address & ~((uintptr_t)getpagesize() - 1);
}

static void *as_pointer(uintptr_t address)
{
    return (void *)address; /* NOLINT(performance-no-int-to-ptr): ELF gives addresses as numbers */
}

static bool library_holds(const struct dl_phdr_info *library, uintptr_t address)
{
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];

        if (segment->p_type == PT_LOAD &&
            address - (library->dlpi_addr + segment->p_vaddr) < segment->p_memsz)
            return true;
    }
    return false;
}

static int find_text(struct dl_phdr_info *library, [[maybe_unused]] size_t size, void *data)
{
    struct segment_search *search = data;

    if (!library_holds(library, search->address))
        return 0;
    for (size_t i = 0; i < library->dlpi_phnum && !search->found; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];

        if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R)
            search->found = memmem(as_pointer(library->dlpi_addr + segment->p_vaddr),
                                   segment->p_filesz, search->text, strlen(search->text));
    }
    return 1;
}

bool segments_mention(const void *address, const char *text)
{
    struct segment_search search = {.address = (uintptr_t)address, .text = text};

    dl_iterate_phdr(find_text, &search);
    return search.found;
}

/* The dynamic linker protects whole pages, rounding both ends of the segment down. */
static int find_protected(struct dl_phdr_info *library, [[maybe_unused]] size_t size, void *data)
{
    const uintptr_t *address = data;

    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        uintptr_t start = library->dlpi_addr + segment->p_vaddr;

        if (segment->p_type == PT_GNU_RELRO && *address >= page_of(start) &&
            *address < page_of(start + segment->p_memsz))
            return 1;
    }
    return 0;
}

bool segments_write(void **place, void *value)
{
    uintptr_t address = (uintptr_t)place;
    void *page = as_pointer(page_of(address));
    bool protected = dl_iterate_phdr(find_protected, &address);

    if (protected && mprotect(page, 1, PROT_READ | PROT_WRITE) != 0)
        return false;
    *place = value;
    return !protected || mprotect(page, 1, PROT_READ) == 0;
}
