/* A program's own seccomp filter also judges the calls that the runtime makes for itself. Before it
 * is installed, we work out what it would say to each. Unless all of them are safe, the process is
 * let go, which leaves a gap.
 *
 * With --enter-sandboxes the ticket has a pass, and the filter gets a first rule that allows any
 * call whose sixth argument is that pass. Whoever takes the program over can read it too. */
#include "runtime.h"

#include <linux/seccomp.h>

#include "filters.h"

#define SIXTH_ARGUMENT offsetof(struct seccomp_data, args[5])

static bool add_pass(struct thread *thread, struct sock_fprog *program) {
  const struct sock_filter first[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 4, 0),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SIXTH_ARGUMENT),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)seccomp_pass, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SIXTH_ARGUMENT + 4),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, seccomp_pass >> 32, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_LD | BPF_IMM, 0)};
  size_t size = program->len * sizeof *first;
  char *rules = reserve(thread, sizeof first + size);
  if (!rules || program->len + COUNT(first) > BPF_MAXINSNS) return false;
  memcpy(rules, first, sizeof first);
  memcpy(rules + sizeof first, program->filter, size);
  *program = (struct sock_fprog){program->len + COUNT(first), (void *)rules};
  return true;
}

/* `argument` is the one that points to the filter. */
long run_seccomp(struct thread *thread, unsigned mode, int argument) {
  struct call *call = &thread->call;
  struct sock_fprog program = {0};
  uint64_t marks = MARK_FILTERED;
  /* Programs ask whether seccomp is there by giving it something that it refuses. */
  if (mode == SECCOMP_MODE_STRICT &&
      (call->number == SYS_prctl || !(call->args[1] | call->args[2]))) {
    let_go(thread, REASON_STRICT_SECCOMP);
    return RESTART;
  }
  if (mode == SECCOMP_MODE_FILTER && readable(call->args[argument], sizeof program))
    program = *(struct sock_fprog *)call->args[argument];
  if (!program.len || program.len > BPF_MAXINSNS ||
      !readable((uint64_t)program.filter, program.len * sizeof *program.filter))
    return run_as_given(thread);
  if (seccomp_pass && add_pass(thread, &program)) {
    call->args[argument] = (uint64_t)&program;
  } else if (!filter_bears_runtime(&program)) {
    let_go(thread, REASON_SECCOMP);
    return RESTART;
  } else if (!filter_bears_sockets(&program)) {
    marks |= MARK_NO_SOCKETS;
  }
  long result = run_as_given(thread);
  if (!failed(result)) thread->process->ticket.marks |= marks;
  return result;
}
