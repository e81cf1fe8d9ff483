/* Leads a program that looks up the driver's functions to the hooks. */
#include <dlfcn.h>

#include "client/enforce/cuda/driver.h"
#include "proto/basics.h"

/*
 * cuGetProcAddress returns the addresses that libcuda exports. So the driver chooses the version
 * and the stream variant, and no function is ever swapped for one of another signature.
 */
static void *hook_for(void *function)
{
    const struct libcuda *real = driver();

#define SWAP(name, ...)                 \
    if (function == (void *)real->name) \
        return name;
    CUDA_HOOKS(SWAP)
    return function;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, uint64_t flags)
{
    CUresult result = driver()->cuGetProcAddress(name, function, version, flags);

    if (result == CUDA_SUCCESS)
        *function = hook_for(*function);
    return result;
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                             int *status)
{
    CUresult result = driver()->cuGetProcAddress_v2(name, function, version, flags, status);

    if (result == CUDA_SUCCESS)
        *function = hook_for(*function);
    return result;
}

static void *dlsym_or_hook(void *handle, const char *name)
{
    void *function = next_dlsym()(handle, name);

    return function ? hook_for(function) : nullptr;
}

dlsym_function *choose_dlsym(void *handle, const char *name);

/* RTLD_DEFAULT and RTLD_NEXT find the hooks with no help, since the shim is preloaded. */
BEFORE_SANITIZERS __attribute__((used)) dlsym_function *choose_dlsym(void *handle, const char *name)
{
    bool is_search = handle == RTLD_DEFAULT || handle == RTLD_NEXT;
    bool is_cuda = name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z';

    return is_cuda && !is_search ? dlsym_or_hook : next_dlsym();
}

/*
 * glibc learns from the return address where RTLD_NEXT and RTLD_DEFAULT start, so our dlsym must
 * jump to its choice, not call it. C cannot promise that.
 */
#if defined(__x86_64__)
#define DLSYM_BODY                                \
    "endbr64\n"                                   \
    "sub $24, %rsp; .cfi_adjust_cfa_offset 24\n"  \
    "mov %rdi, (%rsp); mov %rsi, 8(%rsp)\n"       \
    "call choose_dlsym\n"                         \
    "mov (%rsp), %rdi; mov 8(%rsp), %rsi\n"       \
    "add $24, %rsp; .cfi_adjust_cfa_offset -24\n" \
    "jmp *%rax\n"
#elif defined(__aarch64__)
#define DLSYM_BODY                                        \
    "hint 34\n" /* bti c */                               \
    "stp x0, x1, [sp, -32]!; .cfi_adjust_cfa_offset 32\n" \
    "str x30, [sp, 16]; .cfi_rel_offset x30, 16\n"        \
    "bl choose_dlsym\n"                                   \
    "mov x16, x0\n"                                       \
    "ldr x30, [sp, 16]; .cfi_restore x30\n"               \
    "ldp x0, x1, [sp], 32; .cfi_adjust_cfa_offset -32\n"  \
    "br x16\n"
#else
#error "CUDA exists for x86-64 and aarch64 only"
#endif

__asm__(".pushsection .text\n"
        ".globl dlsym; .type dlsym, %function; .p2align 4\n"
        "dlsym: .cfi_startproc\n" DLSYM_BODY ".cfi_endproc\n"
        ".size dlsym, . - dlsym\n"
        ".popsection");
