#include "daemon/service/thread.h"

#include <stdlib.h>

#include "daemon/base/memory.h"

struct thread_task {
    uv_async_t finished; /* first, so that the handle is the task */
    uv_thread_t thread;
    void (*work)(void *context);
    void (*done)(void *context);
    void *context;
};

static void run_task(void *argument)
{
    struct thread_task *task = argument;

    task->work(task->context);
    uv_async_send(&task->finished);
}

static void free_task(uv_handle_t *handle)
{
    free(handle);
}

static void on_finished(uv_async_t *handle)
{
    struct thread_task *task = (struct thread_task *)handle;

    uv_thread_join(&task->thread);
    uv_close((uv_handle_t *)handle, free_task);
    task->done(task->context);
}

bool thread_run(uv_loop_t *loop, void (*work)(void *context), void (*done)(void *context),
                void *context, struct fault *fault)
{
    struct thread_task *task = xcalloc(1, sizeof(*task));

    *task = (struct thread_task){.work = work, .done = done, .context = context};
    /* This cannot fail: it uses a descriptor that the loop opened for itself. */
    uv_async_init(loop, &task->finished, on_finished);

    int error = uv_thread_create(&task->thread, run_task, task);
    if (error == 0)
        return true;
    uv_close((uv_handle_t *)&task->finished, free_task);
    return fail(fault, FAULT_SYSTEM_FAILURE,
                "cannot start a thread: %s; raise gpumemd's limit on tasks (TasksMax, ulimit -u)",
                strerror(-error));
}
