/* Calls that change where a process stands: its user, its root, its namespaces, its limits, its
 * tracer. */
#include "runtime.h"

#include <linux/sched.h>
#include <sys/resource.h>

/* What the runtime maps, which must not count against a limit that the program sets itself. */
#define OWN_ADDRESS_SPACE (sizeof(struct ring) + sizeof(struct store) + (32 << 20))
#define ANY_NAMESPACE (CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID)

static void note_new_root(struct thread *thread) {
  thread->process->ticket.marks |= MARK_OWN_ROOT;
  thread->process->ticket.root = thread->call.record.id;
}

void note_namespaces(struct thread *thread, uint64_t flags) {
  if (flags & CLONE_NEWPID) thread->process->ticket.marks |= MARK_NEXT_SPACE;
  if (flags & CLONE_NEWNET) {
    begin_look(thread, 0, LOOK_OPEN_DOOR);
    finish_look(thread, "");
    await_looks();
  }
  if (flags & CLONE_NEWNS) note_new_root(thread);
}

/* Other threads may be logging, so a process that has any keeps its store until its next execve. */
static void note_user(struct thread *thread) {
  uint32_t real = 0, effective = 0, saved = 0;
  const struct process *process = thread->process;
  if (on_stage || store_number || process->threads > 1 || process->borrows_memory) return;
  kernel(SYS_getresuid, &real, &effective, &saved);
  if (real && real == effective && real == saved) change_store(thread);
}

/* After a call that has returned 0, and has been logged. */
void surroundings_after(struct thread *thread) {
  const uint64_t *args = thread->call.args;
  switch (thread->call.number) {
  case SYS_setuid:
  case SYS_setreuid:
  case SYS_setresuid: note_user(thread); break;
  case SYS_chroot:
  case SYS_pivot_root: note_new_root(thread); break;
  case SYS_unshare: note_namespaces(thread, args[0]); break;
  case SYS_setns: note_namespaces(thread, (int)args[1] ? args[1] : ANY_NAMESPACE); break;
  }
}

/* A tracer is told of each of our signals, and the thread stands still until it answers. So a
 * debugger's new child is let go. A program that asks by itself has no debugger for a parent: it
 * wants to know whether it has one already, as malware does, and gets the answer that it would. */
long run_trace_me(struct thread *thread) {
  struct process *process = thread->process;
  if (process->was_forked) {
    let_go(thread, REASON_DEBUGGED);
    return RESTART;
  }
  long result = process->believes_it_is_traced ? -EPERM : 0;
  process->believes_it_is_traced = true;
  return result;
}

static rlim_t with_our_space(rlim_t limit) {
  return limit > RLIM_INFINITY - OWN_ADDRESS_SPACE ? RLIM_INFINITY : limit + OWN_ADDRESS_SPACE;
}

/* Returns what the kernel is to get in place of a limit on the address space. */
static struct rlimit widen(const struct ticket *ticket, struct rlimit wanted) {
  struct rlimit real = {0},
                widened = {with_our_space(wanted.rlim_cur), with_our_space(wanted.rlim_max)};
  kernel(SYS_prlimit64, 0, RLIMIT_AS, 0, &real);
  rlim_t believed = ticket->marks & MARK_LIMITED ? ticket->limit[1] : real.rlim_max;
  if (wanted.rlim_cur > wanted.rlim_max) return wanted;
  if (wanted.rlim_max <= believed) widened.rlim_max = MIN(widened.rlim_max, real.rlim_max);
  widened.rlim_cur = MIN(widened.rlim_cur, widened.rlim_max);
  return widened;
}

long run_limit(struct thread *thread) {
  struct call *call = &thread->call;
  struct ticket *ticket = &thread->process->ticket;
  bool both = call->number == SYS_prlimit64;
  int pid = both ? call->args[0] : 0;
  if ((int)call->args[both] != RLIMIT_AS || (pid && pid != kernel(SYS_getpid)))
    return run_as_given(thread);
  uint64_t *given = call->number == SYS_getrlimit ? NULL : &call->args[both + 1];
  struct rlimit *old = (void *)(both ? call->args[3] : given ? 0 : call->args[1]), wanted, widened;
  bool sets = given && readable(*given, sizeof wanted);
  if (sets) {
    wanted = *(struct rlimit *)*given;
    widened = widen(ticket, wanted);
    *given = (uint64_t)&widened;
  }
  long result = run_as_given(thread);
  if (result < 0) return result;
  if (old && (ticket->marks & MARK_LIMITED)) memcpy(old, ticket->limit, sizeof *old);
  if (sets) {
    memcpy(ticket->limit, &wanted, sizeof wanted);
    ticket->marks |= MARK_LIMITED;
  }
  return result;
}
