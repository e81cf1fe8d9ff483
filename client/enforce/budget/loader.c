#include <dlfcn.h>
#include <stdio.h>

#include "client/enforce/budget/budget.h"
#include "proto/layout.h"

const struct budget *budget_load(bool as_installed)
{
    static const char here;
    char respelt[1 + PATH_MAX] = "/", *path = respelt + 1;
    Dl_info self;

    if (!dladdr(&here, &self) || !layout_find(self.dli_fname, ".", BUDGET_MODULE, path)) {
        fprintf(stderr, "gpumem: limits are not enforced: %s is not installed\n", BUDGET_MODULE);
        return NULL;
    }

    /* dlopen() looks at the file only if it has nothing loaded under that very name. */
    void *module = dlopen(as_installed ? respelt : path, RTLD_NOW | RTLD_LOCAL);
    const struct budget *budget = module ? dlsym(module, BUDGET_SYMBOL) : NULL;

    if (!budget)
        fprintf(stderr, "gpumem: limits are not enforced: %s\n", dlerror());
    return budget;
}
