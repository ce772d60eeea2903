/* Goes into a seccomp sandbox with a second thread running, works there, and prints what it saw.
 *   tight    allows only the calls that it makes itself, and kills for any other
 *   broker   the same, but openat raises SIGSYS, and the handler gives the result
 *   loose    forbids only getppid with an error, and socket with death; then it starts a program
 *   strict   seccomp's strict mode */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#define WHEN(name, verdict)                                                                        \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), BPF_STMT(BPF_RET | BPF_K, verdict)
#define ALLOW(name) WHEN(name, SECCOMP_RET_ALLOW)

static int to_thread[2], from_thread[2], out;

static void on_trap(int number, siginfo_t *info, void *frame) {
  greg_t *regs = ((ucontext_t *)frame)->uc_mcontext.gregs;
  int sound = number == SIGSYS && info->si_syscall == regs[REG_RAX] &&
              (greg_t)info->si_call_addr == regs[REG_RIP];
  regs[REG_RAX] = sound && write(out, "broker\n", 7) == 7 ? 77 : -EIO;
}

static void *echo(void *unused) {
  char byte;
  while (read(to_thread[0], &byte, 1) == 1 && write(from_thread[1], &byte, 1) == 1) continue;
  return unused;
}

static int exchange(void) {
  char byte = 'x';
  int count = 0;
  while (count < 50 && write(to_thread[1], &byte, 1) == 1 && read(from_thread[0], &byte, 1) == 1)
    count++;
  return count;
}

static void say(const char *what, long number) {
  char line[64];
  if (write(1, line, snprintf(line, sizeof line, "%s %ld\n", what, number)) < 0) _exit(9);
}

int main(int argc, char **argv) {
  const char *mode = argv[argc - 1];
  struct sock_filter tight[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      ALLOW(read),
      ALLOW(write),
      ALLOW(exit_group),
      ALLOW(rt_sigreturn),
      WHEN(openat, strcmp(mode, "broker") ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_TRAP),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
  struct sock_filter loose[] = {tight[0], WHEN(getppid, SECCOMP_RET_ERRNO | EROFS),
                                WHEN(socket, SECCOMP_RET_KILL_PROCESS),
                                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  struct sock_fprog program = {sizeof tight / sizeof *tight, tight};
  if (!strcmp(mode, "loose")) program = (struct sock_fprog){sizeof loose / sizeof *loose, loose};
  out = open("out", O_WRONLY | O_CREAT | O_TRUNC, 0600);
  if (!strcmp(mode, "strict")) {
    say("entered", prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
    syscall(SYS_exit, 0);
  }
  pthread_t thread;
  sigaction(SIGSYS,
            &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | SA_NODEFER}, 0);
  if (pipe(to_thread) || pipe(from_thread) || pthread_create(&thread, NULL, echo, NULL)) return 1;
  say("before", exchange());
  say("probe", syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) ? errno : 0);
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  say("entered",
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program));
  say("inside", exchange() + write(out, "inside\n", 7));
  if (!strcmp(mode, "loose")) {
    say("forbidden", syscall(SYS_getppid) < 0 ? errno : 0);
    execl("/bin/sh", "sh", "-c", "echo started >> out", NULL);
  }
  say("open", open("out", O_RDONLY));
  _exit(0);
}
