/* Prints what it observes of signals, threads and bad pointers. A recorder must change none of it.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static int ends[2];
static volatile sig_atomic_t count;
static sigjmp_buf away;

static void tally(int number) { count += number > 0; }
static void feed(int number) { count += write(ends[1], &number, 1); }
static void jump(int number) { siglongjmp(away, number); }

static void report_stack(int number) {
  stack_t stack;
  sigaltstack(NULL, &stack);
  raise(SIGUSR2);
  dprintf(1, "signal %d on the alternate stack: %d\n", number, !!(stack.ss_flags & SS_ONSTACK));
}

static void handle(int number, void (*handler)(int), int flags) {
  sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
  count = 0;
}

static void tick(long first, long then) {
  setitimer(ITIMER_REAL, &(struct itimerval){{0, then}, {0, first}}, NULL);
}

static int is_blocked(int number) {
  sigset_t mask;
  sigprocmask(SIG_BLOCK, NULL, &mask);
  return sigismember(&mask, number);
}

static void interruptions(void) {
  char byte;
  handle(SIGALRM, tally, 0);
  tick(5000, 5000);
  printf("interrupted: %d\n", read(ends[0], &byte, 1) < 0 && errno == EINTR);
  tick(0, 0);
  handle(SIGALRM, feed, SA_RESTART);
  tick(5000, 0);
  printf("restarted: %zd\n", read(ends[0], &byte, 1));
  handle(SIGALRM, jump, 0);
  if (!sigsetjmp(away, 1)) {
    tick(5000, 0);
    pause();
  }
  printf("jumped out, blocked: %d\n", is_blocked(SIGALRM));
}

static void masks(void) {
  sigset_t all, none;
  sigfillset(&all);
  sigemptyset(&none);
  handle(SIGUSR1, tally, SA_RESETHAND);
  handle(SIGSYS, tally, 0);
  sigprocmask(SIG_BLOCK, &all, NULL);
  raise(SIGUSR1);
  sigsuspend(&none);
  printf("suspended: %d, blocked again: %d %d\n", count, is_blocked(SIGUSR1), is_blocked(SIGSYS));
  raise(SIGSYS);
  printf("SIGSYS waits: %d\n", count);
  sigprocmask(SIG_SETMASK, &none, NULL);
  struct sigaction reset, kept;
  sigaction(SIGUSR1, NULL, &reset);
  sigaction(SIGSYS, NULL, &kept);
  printf("SIGSYS came: %d, reset: %d, kept: %d\n", count, reset.sa_handler == SIG_DFL,
         kept.sa_handler == tally);
}

static void alternate_stack(void) {
  sigaltstack(&(stack_t){.ss_sp = malloc(1 << 17), .ss_size = 1 << 17}, NULL);
  handle(SIGUSR2, tally, SA_ONSTACK);
  handle(SIGUSR1, report_stack, SA_ONSTACK);
  fflush(stdout);
  raise(SIGUSR1);
  printf("nested: %d\n", count);
}

static void *wait_forever(void *unused) {
  char byte;
  return read(ends[0], &byte, 1) ? unused : NULL;
}

static void children(void) {
  void *result = NULL;
  for (int round = 0; round < 50; round++) {
    pthread_t thread;
    pthread_create(&thread, NULL, wait_forever, NULL);
    usleep(round * 10);
    pthread_cancel(thread);
    pthread_join(thread, &result);
  }
  int status;
  pid_t child;
  posix_spawn(&child, "/bin/sh", NULL, NULL, (char *[]){"sh", "-c", "exit 7", NULL}, NULL);
  waitpid(child, &status, 0);
  handle(SIGALRM, tally, 0);
  raise(SIGALRM);
  printf("cancelled: %d, spawned: %d, handled: %d\n", result == PTHREAD_CANCELED,
         WEXITSTATUS(status), count);
}

/* Signals land at every point of the runtime. No write may be lost or made twice. */
static void storm(void) {
  int fd = open("storm", O_WRONLY | O_CREAT | O_TRUNC, 0600);
  handle(SIGALRM, tally, SA_RESTART);
  tick(100, 100);
  for (int number = 0; number < 5000; number++) dprintf(fd, "%d\n", number);
  tick(0, 0);
  printf("storm: %ld bytes on descriptor %d\n", (long)lseek(fd, 0, SEEK_CUR), fd);
}

static void bad_pointers(void) {
  const long calls[][4] = {{SYS_open, 8},       {SYS_stat, 8, 8},           {SYS_execve, 8, 8, 8},
                           {SYS_mkdir, 8},      {SYS_write, ends[1], 8, 1}, {SYS_connect, 0, 8, 16},
                           {SYS_clone3, 8, 88}, {SYS_writev, 1, 8, 1}};
  for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
    long result = syscall(calls[i][0], calls[i][1], calls[i][2], calls[i][3]);
    printf("call %ld: %ld, errno %d\n", calls[i][0], result, errno);
  }
}

int main(void) {
  if (pipe(ends)) return 1;
  interruptions();
  masks();
  alternate_stack();
  children();
  storm();
  bad_pointers();
  return 0;
}
