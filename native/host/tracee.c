#define _GNU_SOURCE
#include "tracee.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SYSCALL_BYTES 2
#define AT_CALL (SIGTRAP | 0x80)

/* The kernel's own results for a call that it is going to run again. */
enum { RESTART = 512, RESTART_ALWAYS, RESTART_UNHANDLED, RESTART_BLOCK = 516 };

bool tracee_seize(pid_t tid) {
  return ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC) == 0;
}

/* Gives up on any signal of ours, such as the alarm. */
static int next_stop(pid_t tid) {
  int status;
  return waitpid(tid, &status, __WALL) == tid && WIFSTOPPED(status) ? status : -1;
}

static bool is_for_signal(int status) { return status >> 16 == 0 && WSTOPSIG(status) != AT_CALL; }

int tracee_await(pid_t tid) {
  int status;
  while ((status = next_stop(tid)) >= 0 && is_for_signal(status)) {
    ptrace(PTRACE_INTERRUPT, tid, 0, 0);
    ptrace(PTRACE_CONT, tid, 0, WSTOPSIG(status));
  }
  return status;
}

/* Some calls, such as epoll_wait, report a stop as EINTR, which the program must not see. */
static void arrange_repeat(struct tracee *tracee) {
  struct user_regs_struct *regs = &tracee->regs;
  long error = (long)regs->orig_rax < 0 ? 0 : -regs->rax;
  tracee->in_call = (error == EINTR && regs->orig_rax != SYS_close) || error == RESTART_BLOCK ||
                    (error >= RESTART && error <= RESTART_UNHANDLED);
  if (tracee->in_call) {
    regs->rax = error == RESTART_BLOCK ? SYS_restart_syscall : regs->orig_rax;
    regs->rip -= SYSCALL_BYTES;
  }
  regs->orig_rax = -1;
}

bool tracee_hold(struct tracee *tracee) {
  uint64_t all = ~0ULL;
  if (ptrace(PTRACE_GETREGS, tracee->tid, 0, &tracee->regs) < 0 ||
      ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof all, &tracee->mask) < 0)
    return false;
  arrange_repeat(tracee);
  return ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof all, &all) == 0;
}

/* Runs it to where it next enters or leaves a call. Only SIGSTOP and faults get past its mask. */
static bool step(struct tracee *tracee, struct __ptrace_syscall_info *call) {
  for (;;) {
    int status = ptrace(PTRACE_SYSCALL, tracee->tid, 0, 0) < 0 ? -1 : next_stop(tracee->tid);
    if (status < 0) return false;
    if (WSTOPSIG(status) == AT_CALL)
      return ptrace(PTRACE_GET_SYSCALL_INFO, tracee->tid, sizeof *call, call) > 0;
    if (is_for_signal(status) && WSTOPSIG(status) != SIGSTOP) return false;
    tracee->was_told_to_stop |= is_for_signal(status);
  }
}

long tracee_call(struct tracee *tracee, uint64_t site, long number, const uint64_t args[6]) {
  struct user_regs_struct regs = tracee->regs;
  struct __ptrace_syscall_info call;
  regs.rip = site;
  regs.rax = number;
  regs.rdi = args[0];
  regs.rsi = args[1];
  regs.rdx = args[2];
  regs.r10 = args[3];
  regs.r8 = args[4];
  regs.r9 = args[5];
  bool made = ptrace(PTRACE_SETREGS, tracee->tid, 0, &regs) == 0 && step(tracee, &call) &&
              step(tracee, &call) && call.op == PTRACE_SYSCALL_INFO_EXIT;
  return made ? call.exit.rval : -ESRCH;
}

/* Returns the address of the runtime's struct injection, or 0. */
static uint64_t meet(struct tracee *tracee) {
  struct __ptrace_syscall_info call;
  while (step(tracee, &call))
    if (call.op == PTRACE_SYSCALL_INFO_ENTRY && call.entry.nr == SYS_getpid &&
        call.entry.args[1] == MEETING_SIGN) {
      uint64_t address = call.entry.args[0];
      return step(tracee, &call) ? address : 0;
    }
  return 0;
}

bool tracee_inject(struct tracee *tracee, int memory, uint64_t entry, struct injection *request) {
  struct user_regs_struct regs = request->regs = tracee->regs;
  request->mask = tracee->mask;
  request->in_call = tracee->in_call;
  regs.rip = entry;
  uint64_t address = ptrace(PTRACE_SETREGS, tracee->tid, 0, &regs) == 0 ? meet(tracee) : 0;
  if (!address || pwrite(memory, request, sizeof *request, address) != sizeof *request)
    return false;
  if (request->task == INJECT_PROGRAM) {
    tracee->mask = ~0ULL;
    return ptrace(PTRACE_GETREGS, tracee->tid, 0, &tracee->regs) == 0;
  }
  struct injection reply;
  if (!meet(tracee) || pread(memory, &reply, sizeof reply, address) != sizeof reply) return false;
  tracee->regs = reply.regs;
  tracee->mask = reply.mask;
  request->result = reply.result;
  return true;
}

void tracee_release(struct tracee *tracee) {
  ptrace(PTRACE_SETREGS, tracee->tid, 0, &tracee->regs);
  ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof tracee->mask, &tracee->mask);
  ptrace(PTRACE_DETACH, tracee->tid, 0, 0);
  if (tracee->was_told_to_stop) kill(tracee->tid, SIGSTOP);
}
