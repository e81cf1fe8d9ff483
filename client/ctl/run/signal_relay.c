#include "client/ctl/run/signal_relay.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/ctl/run/keeper.h"

static void pass_on_signal(void)
{
    struct signalfd_siginfo info;

    if (read(SIGNALS_FD, &info, sizeof(info)) != sizeof(info))
        return;

    struct signal_message message = {info.ssi_signo, info.ssi_pid};

    send(CHANNEL_FD, &message, sizeof(message), MSG_NOSIGNAL);
}

[[noreturn]] static void end_as(int status)
{
    sigset_t fatal;

    if (WIFEXITED(status))
        _exit(WEXITSTATUS(status));
    /* The command's core dump is the one that matters. */
    prctl(PR_SET_DUMPABLE, 0);
    signal(WTERMSIG(status), SIG_DFL);
    raise(WTERMSIG(status));
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    sigprocmask(SIG_UNBLOCK, &fatal, nullptr);
    /* A container's first process cannot be killed by its own signal. */
    _exit(128 + WTERMSIG(status));
}

static int await_command(pid_t keeper)
{
    struct end_message end;
    ssize_t length;
    int status;

    while (await_event() == SIGNALS_FD)
        pass_on_signal();
    /* A keeper that left messages unread causes one error, ahead of what it sent. */
    do
        length = recv(CHANNEL_FD, &end, sizeof(end), 0);
    while (length < 0 && errno == ECONNRESET);
    if (length == sizeof(end) && end.lingers)
        return end.status;
    /* With the keeper gone first, the reservation ends when this process does. */
    waitpid(keeper, &status, 0);
    return length == sizeof(end) ? end.status : status;
}

void relay_for_command(struct invocation *invocation)
{
    pid_t run = getpid();
    struct inheritance inheritance;
    struct fault fault;
    sigset_t all;
    int channel[2];

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &inheritance.blocked);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inheritance.on_child);
    sigdelset(&all, SIGCHLD);

    int signals = signalfd(-1, &all, SFD_CLOEXEC);
    bool ready =
        signals >= 0 && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) == 0;
    pid_t keeper = ready ? fork() : -1;

    if (keeper < 0) {
        fail(&fault, FAULT_SYSTEM_FAILURE, "cannot start the command: %s", strerror(errno));
        die(invocation, &fault);
    }
    if (keeper == 0)
        keeper_run(invocation->client, invocation->operands.items, &inheritance, run, channel[1]);
    keep_only(channel[0], signals);
    end_as(await_command(keeper));
}
