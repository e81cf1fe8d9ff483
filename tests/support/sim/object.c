/* What all OpenCL objects have in common. */
#include "tests/support/sim/icd.h"

void *object_new(size_t size, cl_int *error)
{
    struct object *object = allocate(size);

    object->dispatch = &dispatch;
    object->references = 1;
    if (error)
        *error = CL_SUCCESS;
    return object;
}

cl_int object_retain(void *object)
{
    ((struct object *)object)->references++;
    return CL_SUCCESS;
}

bool object_drop(void *object)
{
    return --((struct object *)object)->references == 0;
}

void *refuse(cl_int code, cl_int *error)
{
    if (error)
        *error = code;
    return nullptr;
}

cl_int answer(struct query query, const void *value, size_t size)
{
    if (query.value && query.room < size)
        return CL_INVALID_VALUE;
    if (query.value)
        memcpy(query.value, value, size);
    if (query.size)
        *query.size = size;
    return CL_SUCCESS;
}
