/* Every kind of wait, and what a program can tell of it. The argument is the unit, in ms. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <unistd.h>

static long unit;
static int ends[2], word;
static volatile int handled;
static pthread_t main_thread, helper;

static struct timespec span(long units) {
  return (struct timespec){units * unit / 1000, units * unit % 1000 * 1000000};
}

static long units_in(struct timespec time) {
  return (time.tv_sec * 1000 + time.tv_nsec / 1000000 + unit / 2) / unit;
}

static struct timespec after(clockid_t clock, long units) {
  struct timespec now, more = span(units);
  clock_gettime(clock, &now);
  long fraction = now.tv_nsec + more.tv_nsec;
  return (struct timespec){now.tv_sec + more.tv_sec + fraction / 1000000000, fraction % 1000000000};
}

static void say(const char *what, long result) {
  printf("%s %s\n", what, result < 0 ? strerrorname_np(errno) : result ? "ready" : "over");
}

static void on_signal(int number) { handled += number == SIGUSR1; }

static void *act(void *how) {
  struct timespec one = span(1);
  nanosleep(&one, NULL);
  if (*(char *)how == 's') pthread_kill(main_thread, SIGUSR1);
  else if (*(char *)how == 'w') word = write(ends[1], "x", 1);
  else word = 1, syscall(SYS_futex, &word, FUTEX_WAKE, 1);
  return NULL;
}

static void in_one_unit(char *how) {
  if (helper) pthread_join(helper, NULL);
  word = handled = 0;
  pthread_create(&helper, NULL, act, how);
}

static void expiring(void) {
  struct timespec time = span(1);
  struct epoll_event event;
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR2);
  say("nanosleep", syscall(SYS_nanosleep, &time, NULL));
  say("poll", poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, unit));
  say("epoll", epoll_wait(epoll_create1(0), &event, 1, unit));
  say("sigtimedwait", sigtimedwait(&set, NULL, &time));
  say("futex", syscall(SYS_futex, &word, FUTEX_WAIT, 0, &time));
  time = after(CLOCK_MONOTONIC, 1);
  say("absolute", clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL));
  say("bad pointer", syscall(SYS_nanosleep, 8, NULL));
  say("bad time", nanosleep(&(struct timespec){1, -1}, NULL));
}

static void woken(void) {
  struct timespec time = span(3), left;
  struct timeval coarse = {time.tv_sec, time.tv_nsec / 1000};
  fd_set readers;
  FD_ZERO(&readers);
  FD_SET(ends[0], &readers);
  in_one_unit("write");
  say("select", syscall(SYS_select, ends[0] + 1, &readers, NULL, NULL, &coarse));
  left = (struct timespec){coarse.tv_sec, coarse.tv_usec * 1000};
  printf("set %d, left %ld\n", FD_ISSET(ends[0], &readers), units_in(left));
  in_one_unit("futex");
  time = after(CLOCK_REALTIME, 3);
  long result =
      syscall(SYS_futex, &word, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 0, &time, 0, ~0);
  printf("futex %s\n", !result || errno == EAGAIN ? "woken" : "not woken");
  in_one_unit("signal");
  time = span(3);
  say("interrupted", nanosleep(&time, &left));
  printf("handled %d, left %ld\n", handled, units_in(left));
}

static void masked(void) {
  struct timespec time = span(2);
  sigset_t set, none;
  sigemptyset(&none);
  sigemptyset(&set);
  sigaddset(&set, SIGUSR1);
  in_one_unit("signal");
  say("kept out", ppoll(NULL, 0, &time, &set));
  printf("handled %d\n", handled);
  sigprocmask(SIG_BLOCK, &set, NULL);
  in_one_unit("signal");
  say("let in", pselect(0, NULL, NULL, NULL, &time, &none));
  sigprocmask(SIG_UNBLOCK, &set, &set);
  printf("handled %d, blocked %d\n", handled, sigismember(&set, SIGUSR1));
}

static void *time_out(void *fd) {
  char byte;
  setsockopt(*(int *)fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 100000},
             sizeof(struct timeval));
  recv(*(int *)fd, &byte, 1, 0);
  pthread_kill(main_thread, SIGUSR1);
  return NULL;
}

/* Each of these would lose against the wait, if that alone were skipped. */
static void timers(void) {
  struct itimerspec soon = {.it_value = {0, 100000000}};
  int fd = timerfd_create(CLOCK_MONOTONIC, 0), pair[2];
  timer_t timer;
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 100000}}, NULL);
  say("setitimer", poll(NULL, 0, 5000));
  timer_create(CLOCK_MONOTONIC, NULL, &timer);
  timer_settime(timer, 0, &soon, NULL);
  say("timer", poll(NULL, 0, 5000));
  timerfd_settime(fd, 0, &soon, NULL);
  say("timerfd", poll(&(struct pollfd){fd, POLLIN, 0}, 1, 5000));
  socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
  pthread_create(&helper, NULL, time_out, pair);
  say("socket", poll(NULL, 0, 5000));
  alarm(1000);
  alarm(0);
  say("disarmed", poll(NULL, 0, unit));
}

int main(int count, char **words) {
  unit = count > 1 ? atol(words[1]) : 100;
  main_thread = pthread_self();
  signal(SIGUSR1, on_signal);
  signal(SIGALRM, on_signal);
  if (pipe(ends)) return 1;
  expiring();
  woken();
  masked();
  timers();
}
