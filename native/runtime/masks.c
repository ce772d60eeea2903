/* The calls that set a thread's signal mask and signal stack. SIGSYS must never be blocked in the
 * kernel, so its bit is kept here. */
#include "runtime.h"

/* A call from a handler puts a second frame on its stack, for which a small one has no room. */
#define SMALL_STACK_BYTES (24 * 1024)
#define SPARE_STACK_BYTES (128 * 1024)

void set_sigsys_blocked(struct thread *thread, bool blocked) {
  thread->sigsys_blocked = blocked;
  if (!blocked && thread->sigsys_pending) {
    thread->sigsys_pending = false;
    queue_again(SIGSYS, &thread->sigsys_info);
  }
}

/* Takes note of the stack that the kernel has, and puts ours in the place of a small one. */
void note_alternate_stack(struct thread *thread) {
  stack_t stack = {0};
  kernel(SYS_sigaltstack, 0, &stack);
  thread->alternate_wanted = stack;
  if (stack.ss_size && stack.ss_size < SMALL_STACK_BYTES) {
    if (!thread->alternate_spare) thread->alternate_spare = allocate(SPARE_STACK_BYTES);
    stack_t spare = {thread->alternate_spare, stack.ss_flags, SPARE_STACK_BYTES};
    if (spare.ss_sp && kernel(SYS_sigaltstack, &spare, 0) == 0) stack = spare;
  }
  thread->alternate_start = (uint64_t)stack.ss_sp;
  thread->alternate_bytes = stack.ss_size;
}

/* Of a handler that was running before we came. Returning from it restores a mask and a stack. */
void adopt_frame(struct thread *thread, ucontext_t *frame) {
  uint64_t *mask = (uint64_t *)&frame->uc_sigmask;
  if (!readable((uint64_t)frame, (char *)(mask + 1) - (char *)frame)) return;
  *mask = signals_take_mask(thread, *mask);
  if (!frame->uc_stack.ss_size || frame->uc_stack.ss_sp != thread->alternate_wanted.ss_sp) return;
  frame->uc_stack.ss_sp = (void *)thread->alternate_start;
  frame->uc_stack.ss_size = thread->alternate_bytes;
}

long run_sigaltstack(struct thread *thread) {
  stack_t *old = (void *)thread->call.args[1];
  long result = run_as_given(thread);
  if (result < 0) return result;
  if (old && old->ss_size && (uint64_t)old->ss_sp == thread->alternate_start) {
    old->ss_sp = thread->alternate_wanted.ss_sp;
    old->ss_size = thread->alternate_wanted.ss_size;
  }
  if (thread->call.args[0]) note_alternate_stack(thread);
  return result;
}

long run_sigprocmask(struct thread *thread) {
  struct call *call = &thread->call;
  int how = call->args[0];
  bool was_blocked = thread->sigsys_blocked, blocked = was_blocked;
  if (call->args[1] && readable(call->args[1], MASK_BYTES)) {
    uint64_t set = *(uint64_t *)call->args[1];
    if (how == SIG_SETMASK) blocked = set & SIGSYS_BIT;
    else if (set & SIGSYS_BIT) blocked = how == SIG_BLOCK;
    call->mask = set & ~SIGSYS_BIT;
    call->args[1] = (uint64_t)&call->mask;
  }
  long result = run_as_given(thread);
  if (result < 0) return result;
  if (call->args[2] && was_blocked) *(uint64_t *)call->args[2] |= SIGSYS_BIT;
  set_sigsys_blocked(thread, blocked);
  return result;
}

/* Where a waiting call keeps the pointer to the mask that it waits under, or NULL. */
static uint64_t *temporary_mask(struct call *call) {
  switch (call->number) {
  case SYS_rt_sigsuspend: return &call->args[0];
  case SYS_ppoll: return &call->args[3];
  case SYS_epoll_pwait:
  case SYS_epoll_pwait2: return &call->args[4];
  case SYS_pselect6:
    if (!call->args[5] || !readable(call->args[5], sizeof call->mask_argument)) return NULL;
    memcpy(call->mask_argument, (void *)call->args[5], sizeof call->mask_argument);
    call->args[5] = (uint64_t)call->mask_argument;
    return &call->mask_argument[0];
  default: return NULL;
  }
}

long run_with_mask(struct thread *thread) {
  struct call *call = &thread->call;
  uint64_t *pointer = temporary_mask(call);
  bool masked = pointer && *pointer && readable(*pointer, MASK_BYTES);
  if (masked) {
    call->mask = *(uint64_t *)*pointer & ~SIGSYS_BIT;
    *pointer = (uint64_t)&call->mask;
  }
  long result = on_stage ? run_in_virtual_time(thread, masked) : run_as_given(thread);
  /* Only the temporary mask lets the postponed signal in; its handler then restores the old one. */
  if (masked && result == -EINTR && thread->held) {
    thread->frame_mask = thread->resume_mask;
    thread->has_frame_mask = true;
    thread->resume_mask = call->mask;
  }
  return result;
}
