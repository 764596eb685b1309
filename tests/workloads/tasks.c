/* Scenarios of several threads or processes. Those that prepare a task can run only once. */
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

/* A prepared task waits with this signal blocked until it is sent. */
#define SIGNAL_GO SIGUSR2

static sigset_t go_block(void) {
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGNAL_GO);
    require(pthread_sigmask(SIG_BLOCK, &set, NULL) == 0, "block a signal");
    return set;
}

static void go_await(void) {
    sigset_t set = go_block();

    while (sigwaitinfo(&set, NULL) < 0)
        continue;
}

static pid_t fork_checked(void) {
    pid_t pid = fork();

    require(pid >= 0, "fork");
    return pid;
}

static void children_await(void) {
    for (int status; wait(&status) > 0;)
        require(status == 0, "run a child");
}

static void thread_run(void *(*entry)(void *), unsigned ms) {
    pthread_t thread;

    require(pthread_create(&thread, NULL, entry, &ms) == 0, "start a thread");
    require(pthread_join(thread, NULL) == 0, "join a thread");
}

static FRAME void *work_thread(void *ms) {
    work_burn(*(unsigned *)ms);
    return NULL;
}

static void run_thread(unsigned ms) {
    thread_run(work_thread, ms);
}

static FRAME __attribute__((noreturn)) void work_child(unsigned ms) {
    work_burn(ms);
    _exit(EXIT_SUCCESS);
}

static FRAME void *work_forking_thread(void *ms) {
    if (fork_checked() == 0)
        work_child(*(unsigned *)ms);
    children_await();
    return NULL;
}

static void run_thread_fork(unsigned ms) {
    thread_run(work_forking_thread, ms);
}

/* "family": a parent, a grandchild from before the go, and a child from after it. */

static FRAME __attribute__((noreturn)) void work_elder(unsigned ms) {
    go_await();
    work_burn(ms);
    _exit(EXIT_SUCCESS);
}

static pid_t prepare_family(unsigned ms) {
    int born[2];
    pid_t elder;

    go_block();
    require(pipe(born) == 0, "make a pipe");
    if (fork_checked() == 0) {
        elder = fork_checked();
        if (elder == 0)
            work_elder(ms);
        require(write(born[1], &elder, sizeof(elder)) > 0, "name the grandchild");
        children_await();
        _exit(EXIT_SUCCESS);
    }
    require(read(born[0], &elder, sizeof(elder)) > 0, "learn of the grandchild");
    return elder;
}

static FRAME void work_parent(unsigned ms) {
    work_burn(ms);
}

static void run_family(unsigned ms) {
    require(getpgrp() == getpid() && killpg(getpid(), SIGNAL_GO) == 0, "signal a process group of its own");
    if (fork_checked() == 0)
        work_child(ms);
    work_parent(ms);
    children_await();
}

/* "pair": the main thread, and another from before the go. */

static struct {
    pthread_t thread;
    pthread_barrier_t barrier;
    pid_t tid;
    unsigned ms;
} second;

static FRAME void *work_second(void *unused) {
    second.tid = gettid();
    pthread_barrier_wait(&second.barrier);
    go_await();
    work_burn(second.ms);
    return NULL;
}

static pid_t prepare_pair(unsigned ms) {
    second.ms = ms;
    go_block();
    require(pthread_barrier_init(&second.barrier, NULL, 2) == 0, "make a barrier");
    require(pthread_create(&second.thread, NULL, work_second, NULL) == 0, "start a thread");
    pthread_barrier_wait(&second.barrier);
    return second.tid;
}

static FRAME void work_first(unsigned ms) {
    require(pthread_kill(second.thread, SIGNAL_GO) == 0, "wake a thread");
    work_burn(ms);
    require(pthread_join(second.thread, NULL) == 0, "join a thread");
}

const Scenario task_scenarios[] = {
    {"thread", .run = run_thread},
    {"thread-fork", .run = run_thread_fork},
    {"family", .run = run_family, .prepare = prepare_family},
    {"pair", .run = work_first, .prepare = prepare_pair},
    {},
};
