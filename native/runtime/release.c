/* Lets a process go: its calls, handlers and code are its own again, and the ring is out of its
 * reach. Only the runtime's image stays mapped, since threads may still be on their way out of it.
 */
#include "runtime.h"

#include <linux/prctl.h>

#define PATIENCE_ROUNDS 200

static bool is_logging(const struct thread *thread) { return thread->busy && !thread->in_kernel; }

bool is_anybody_logging(const struct thread *thread, bool but_itself) {
  for (int slot = 0; slot < RING_CHANNELS; slot++) {
    const struct thread *other = thread_in(slot, thread);
    if (other && (other != thread || !but_itself) && is_logging(other)) return true;
  }
  return false;
}

/* The others must not be in the middle of our own calls when a seccomp filter comes into force.
 * Returns whether none is. */
static bool await_others(const struct thread *thread) {
  for (int round = 0; round < PATIENCE_ROUNDS; round++) {
    kernel(SYS_nanosleep, &(struct timespec){.tv_nsec = MILLISECOND}, 0);
    if (!is_anybody_logging(thread, true)) return true;
  }
  return false;
}

static void give_channels_back(const struct thread *thread) {
  for (int slot = 0; slot < RING_CHANNELS; slot++) {
    struct thread *other = thread_in(slot, thread);
    if (!other) continue;
    forget_base(other);
    if (other != thread && is_logging(other)) continue;
    unlock_file(other);
    STORE(ring->channels[slot].has_intent, false);
    STORE(ring->channels[slot].owner, 0);
  }
}

/* With a reason, the trace gets a gap. Without one, the recording is over. */
void let_go(struct thread *thread, enum reason reason) {
  struct process *process = thread->process;
  if (reason) {
    log_note(thread, NOTICE_DETACH, take_id());
    thread->draft.args[0] = reason;
    log_commit(thread);
  }
  process->selector = SYSCALL_DISPATCH_FILTER_ALLOW;
  forget_base(thread);
  if (!REPLACE(process->released, 0, 1)) return;
  bool is_quiet = LOAD(process->threads) <= 1 || await_others(thread);
  signals_hand_back(thread);
  give_channels_back(thread);
  if (process->borrows_memory) return;
  forbid_patches(0, UINT64_MAX);
  unhook_vdso();
  forget_ring(is_quiet && !process->lends_memory);
  is_active = false;
}
