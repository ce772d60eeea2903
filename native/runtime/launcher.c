/* A static program that prepares a process and then makes the first recorded call: the command's
 * execve. It needs no file, so it also runs on a stage.
 *
 * usage: c2sr-launcher FD, where FD holds the plan: NUL-ended words, numbers in hex. Each step is
 * a letter and its words; app/c2sr/record/plan.py writes them. */
#include "runtime.h"

#include <asm/ioctls.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "confine.h"

#define GLIBC_SIGNALS 32

enum { STATUS_FAILED = 125, STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127 };

static const char *plan;

static _Noreturn void quit(int status) {
  for (;;) kernel(SYS_exit_group, status);
}

static long must(long result) {
  if (failed(result)) quit(STATUS_FAILED);
  return result;
}

static const char *word(void) {
  const char *start = plan;
  plan += strlen(plan) + 1;
  return start;
}

static uint64_t number(void) {
  const char *text = word();
  return parse_hex(&text);
}

static const char **words(void) {
  size_t count = number();
  const char **list = allocate((count + 1) * sizeof *list);
  if (!list) quit(STATUS_FAILED);
  for (size_t i = 0; i < count; i++) list[i] = word();
  return list;
}

static void open_file(void) {
  int fd = number(), flags = number();
  int64_t offset = number();
  int opened = must(kernel(SYS_open, word(), flags));
  kernel(SYS_lseek, opened, offset, SEEK_SET);
  if (opened == fd) return;
  must(kernel(SYS_dup2, opened, fd));
  kernel(SYS_close, opened);
}

static void duplicate(void) {
  int from = number();
  must(kernel(SYS_dup2, from, number()));
}

static void lower_limit(void) {
  int resource = number();
  struct rlimit limit = {0};
  must(kernel(SYS_getrlimit, resource, &limit));
  rlim_t wanted = number();
  limit.rlim_cur = limit.rlim_max = MIN(wanted, limit.rlim_max);
  must(kernel(SYS_setrlimit, resource, &limit));
}

static _Noreturn void execute(void) {
  main_process.ticket = parse_ticket(word());
  struct thread *thread = attach() ? first_thread(-1) : NULL;
  if (!thread) quit(STATUS_FAILED);
  /* glibc's posix_spawn leaves its own two signals ignored, and the command would inherit that. */
  for (int number = GLIBC_SIGNALS; number < GLIBC_SIGNALS + 2; number++)
    kernel(SYS_rt_sigaction, number, &(struct kernel_sigaction){0}, 0, MASK_BYTES);
  signals_start(thread);
  const char *path = word(), **argv = words(), **env = words();
  long result = call_from_function(SYS_execve, (long)path, (long)argv, (long)env, 0);
  quit(result == -ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

/* For the analyst's tools, which are not recorded. */
static _Noreturn void execute_plainly(void) {
  const char *path = word(), **argv = words(), **env = words();
  quit(kernel(SYS_execve, path, argv, env) == -ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

static void take_terminal(void) {
  kernel(SYS_setsid); /* which fails if it leads a session already */
  must(kernel(SYS_ioctl, number(), TIOCSCTTY, 0));
}

__attribute__((used)) static _Noreturn void launch(const char **stack) {
  if ((long)stack[0] != 2) quit(STATUS_FAILED);
  int fd = parse_hex(&stack[2]);
  long size = must(kernel(SYS_lseek, fd, 0, SEEK_END));
  plan = (const char *)must(kernel6(SYS_mmap, 0, size, PROT_READ, MAP_PRIVATE, fd, 0));
  kernel(SYS_close, fd);
  for (;;) {
    switch (word()[0]) {
    case 'c': kernel(SYS_close, number()); break;
    case 'd': duplicate(); break;
    case 'e': execute_plainly();
    case 'f': must(kernel(SYS_chdir, word())); break;
    case 'i':
      kernel(SYS_rt_sigaction, number(), &(struct kernel_sigaction){.handler = SIG_IGN}, 0,
             MASK_BYTES);
      break;
    case 'l': lower_limit(); break;
    case 'o': open_file(); break;
    case 's': must(confine()); break;
    case 't': take_terminal(); break;
    case 'u': kernel(SYS_umask, number()); break;
    case 'x': execute();
    default: quit(STATUS_FAILED);
    }
  }
}

__asm__(".globl _start\n_start: mov %rsp, %rdi\n call launch");
