#include "client/ctl/run/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/ctl/output.h"
#include "client/lib/self.h"

/* The exit statuses that a shell uses. */
#define STATUS_CANNOT_RUN 126
#define STATUS_NO_COMMAND 127

/* A service manager signals a job's processes one after another, within about this time. */
#define SWEEP_NS 20000000

void keep_only(int channel, int signals)
{
    /* If `run` was started with standard streams closed, either may lie in the other's place. */
    int spare = signals == CHANNEL_FD ? fcntl(signals, F_DUPFD, SIGNALS_FD + 1) : signals;

    dup2(channel, CHANNEL_FD);
    dup2(spare, SIGNALS_FD);
    closefrom(SIGNALS_FD + 1);
}

int await_event(void)
{
    struct pollfd watched[] = {{CHANNEL_FD, POLLIN, 0}, {SIGNALS_FD, POLLIN, 0}};

    while (poll(watched, COUNT_OF(watched), -1) < 0)
        continue;
    return watched[SIGNALS_FD].revents ? SIGNALS_FD : CHANNEL_FD;
}

[[noreturn]] static void give_up(const char *why)
{
    complain("cannot start the command: %s", why);
    _exit(STATUS_RUN_FAILED);
}

[[noreturn]] static void become(char *const command[], const struct inheritance *inheritance,
                                pid_t keeper)
{
    /* Without the keeper, nobody would be left to end the command or to report on it. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != keeper)
        _exit(STATUS_RUN_FAILED);
    sigaction(SIGCHLD, &inheritance->on_child, nullptr);
    sigprocmask(SIG_SETMASK, &inheritance->blocked, nullptr);
    execvp(command[0], command);

    int error = errno;

    complain("cannot run %.200s: %s", command[0], strerror(error));
    _exit(error == ENOENT ? STATUS_NO_COMMAND : STATUS_CANNOT_RUN);
}

/* Signals that came before the command existed never reached it. */
static void drop_early_signals(void)
{
    sigset_t signals;

    sigfillset(&signals);
    sigdelset(&signals, SIGCHLD);
    while (sigtimedwait(&signals, nullptr, &(struct timespec){}) > 0)
        continue;
}

/* Whether the keeper got the same signal, as it does from the terminal or as one of the group. */
static bool came_here_too(const struct signal_message *message)
{
    sigset_t one;
    siginfo_t info;

    sigemptyset(&one);
    sigaddset(&one, (int)message->number);
    while (sigtimedwait(&one, &info, &(struct timespec){.tv_nsec = SWEEP_NS}) > 0)
        if ((uint32_t)info.si_pid == message->sender)
            return true;
    return false;
}

/* False if `run` has been killed. */
static bool relay_signal(pid_t command)
{
    struct signal_message message;

    if (recv(CHANNEL_FD, &message, sizeof(message), 0) != sizeof(message))
        return false;
    /* That was follow_state() continuing `run`. */
    if (message.sender == (uint32_t)getpid())
        return true;
    if (!came_here_too(&message) || getpgid(command) != getpgrp())
        kill(command, (int)message.number);
    return true;
}

/*
 * A shell learns from `run` that its job has stopped, so `run` stops when the command does. Only
 * SIGSTOP cannot merge with a signal that `run` has yet to pass on. True if the command has ended.
 */
static bool follow_state(pid_t run, int status)
{
    kill(run, WIFSTOPPED(status) ? SIGSTOP : SIGCONT);
    return !WIFSTOPPED(status) && !WIFCONTINUED(status);
}

/* True once the command is among the children that have ended. */
static bool reap(pid_t run, pid_t command, struct end_message *end)
{
    struct signalfd_siginfo info;
    bool ended = false;
    int status;
    pid_t child;

    if (read(SIGNALS_FD, &info, sizeof(info)) < 0)
        return false;
    while ((child = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0) {
        if (child == command && follow_state(run, status)) {
            end->status = status;
            ended = true;
        }
    }
    end->lingers = child == 0;
    return ended;
}

static void attend(pid_t run, pid_t command)
{
    static struct end_message end;

    for (;;) {
        if (await_event() == SIGNALS_FD) {
            if (reap(run, command, &end))
                break;
        } else if (!relay_signal(command)) {
            kill(command, SIGKILL);
            break;
        }
    }
    /* From here on it must keep no terminal, and no file system busy. */
    setsid();
    (void)!chdir("/");
    send(CHANNEL_FD, &end, sizeof(end), MSG_NOSIGNAL);
}

void keeper_run(struct client *client, char *const command[], const struct inheritance *inheritance,
                pid_t run, int channel)
{
    pid_t keeper = getpid();
    struct fault fault;
    sigset_t child_ended;

    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    if (!self_join(client, &fault))
        give_up(fault.message);
    /*
     * With a name of its own, `pkill gpumemctl` misses it, and so does not look like a signal for
     * the whole group.
     */
    prctl(PR_SET_NAME, "gpumem-keeper");

    int signals = signalfd(-1, &child_ended, SFD_CLOEXEC);
    pid_t child = signals >= 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 ? fork() : -1;

    if (child < 0)
        give_up(strerror(errno));
    if (child == 0)
        become(command, inheritance, keeper);
    drop_early_signals();
    keep_only(channel, signals);
    attend(run, child);
    while (wait(nullptr) > 0)
        continue;
    _exit(0);
}
