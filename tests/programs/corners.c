/* Corners in which a recorder easily changes what a program sees. Each prints what it saw. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_BYTES 65536

static void say(const char *what, long result) {
  printf("%s: %ld %s\n", what, result, result < 0 ? strerror(errno) : "");
}

static void on_queued(int number, siginfo_t *info, void *frame) {
  say("queued", number && frame ? info->si_value.sival_int : 0);
}

static void queued_signals_keep_their_order(void) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGRTMIN);
  sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = on_queued, .sa_flags = SA_SIGINFO}, NULL);
  sigprocmask(SIG_BLOCK, &set, NULL);
  for (int i = 1; i <= 3; i++) pthread_sigqueue(pthread_self(), SIGRTMIN, (union sigval){i});
  sigprocmask(SIG_UNBLOCK, &set, NULL);
}

static void a_signal_stack_that_is_gone(void) {
  void *stack = mmap(NULL, STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  say("stack", sigaltstack(&(stack_t){stack, 0, STACK_BYTES}, NULL));
  say("parent", getppid() > 0);
}

static void spawn(int number) {
  pid_t child = vfork();
  if (child == 0) _exit(execl("/bin/echo", "echo", "child", NULL));
  say("waited", number && waitpid(child, NULL, 0) == child);
}

static void vfork_on_a_signal_stack(void) {
  sigaltstack(&(stack_t){malloc(STACK_BYTES), 0, STACK_BYTES}, NULL);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = spawn, .sa_flags = SA_ONSTACK}, NULL);
  raise(SIGUSR1);
}

static void splices_that_do_not_wait(void) {
  int empty[2], impatient[2], plain[2], sockets[2];
  if (pipe(empty) || pipe2(impatient, O_NONBLOCK) || pipe(plain)) exit(1);
  socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
  signal(SIGPIPE, SIG_IGN);
  say("into an impatient pipe", splice(empty[0], NULL, impatient[1], NULL, 9, 0));
  say("from a socket", splice(sockets[0], NULL, plain[1], NULL, 9, SPLICE_F_NONBLOCK));
  close(plain[0]);
  say("into a broken pipe", splice(sockets[0], NULL, plain[1], NULL, 9, 0));
}

static void mappings_that_have_ended(void) {
  int file = open("mapped", O_RDWR | O_CREAT | O_TRUNC, 0600), ends[2];
  if (ftruncate(file, 4096) || pipe(ends)) exit(1);
  munmap(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), 4096);
  say("lease", fcntl(file, F_SETLEASE, F_WRLCK));
  fcntl(file, F_SETLEASE, F_UNLCK);
  char *bytes = mmap(NULL, 4096, PROT_READ, MAP_SHARED, file, 0);
  say("from a mapping", write(ends[1], bytes, 9));
  say("truncated", ftruncate(file, 0));
  say("from past its end", write(ends[1], bytes, 9));
}

int main(void) {
  setbuf(stdout, NULL);
  alarm(20);
  a_signal_stack_that_is_gone();
  queued_signals_keep_their_order();
  vfork_on_a_signal_stack();
  splices_that_do_not_wait();
  mappings_that_have_ended();
  return 0;
}
