#include <dlfcn.h>
#include <stdio.h>

#include "client/enforce/budget/budget.h"
#include "proto/layout.h"

/* nullptr in the module of version 0.1.0. */
static void (*_Atomic refresh)(unsigned view);
static void (*_Atomic count_touched)(void);

const struct budget *budget_load(void)
{
    static const char here;
    char path[PATH_MAX];
    Dl_info self;

    if (!dladdr(&here, &self) || !layout_find(self.dli_fname, ".", BUDGET_MODULE, path)) {
        fprintf(stderr, "gpumem: limits are not enforced: %s is not installed\n", BUDGET_MODULE);
        return nullptr;
    }

    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const struct budget *budget = module ? dlsym(module, BUDGET_SYMBOL) : nullptr;

    if (!budget) {
        fprintf(stderr, "gpumem: limits are not enforced: %s\n", dlerror());
        return nullptr;
    }
    refresh = (void (*)(unsigned))dlsym(module, "gpumem_budget_refresh");
    count_touched = (void (*)(void))dlsym(module, "gpumem_budget_count_touched");
    /* If those failed, the program's own dlerror() must not find out. */
    dlerror();
    return budget;
}

void budget_refresh(unsigned view)
{
    if (refresh)
        refresh(view);
}

void budget_count_touched(void)
{
    if (count_touched)
        count_touched();
}
