/* Each thread's state, stack and channel, from clone to exit. */
#include "runtime.h"

#include <linux/prctl.h>
#include <linux/sched.h>

#define STACK_BYTES (64 * 1024)
#define MAX_TID (4 * 1024 * 1024)
#define NO_SLOT (-1)
#define CROWDED 32

_Static_assert(offsetof(struct thread, busy) == THREAD_BUSY, "layout.h");
_Static_assert(offsetof(struct thread, held) == THREAD_HELD, "layout.h");
_Static_assert(offsetof(struct thread, resume_mask) == THREAD_RESUME_MASK, "layout.h");

extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char __etext[] __attribute__((visibility("hidden")));

/* State is kept by channel and never freed: whoever gets the channel next uses it again. */
static struct thread *thread_of_slot[RING_CHANNELS];
static uint16_t *slot_of_tid; /* plus one */

static uint64_t owner_word(int pid, int tid) { return (uint64_t)pid << 32 | (uint32_t)tid; }

/* A thread that was killed, or ended by another's exit or execve, never gave its channel back. */
static bool take_from_dead(int slot, uint64_t claimant) {
  uint64_t owner = LOAD(ring->channels[slot].owner);
  return owner && kernel(SYS_tgkill, owner >> 32, (uint32_t)owner, 0) == -ESRCH &&
         REPLACE(ring->channels[slot].owner, owner, claimant);
}

static int claim_slot(uint64_t claimant) {
  for (int slot = 0; slot < RING_CHANNELS; slot++) {
    if (LOAD(ring->channels[slot].owner)) {
      /* Trying a few as we go keeps the ring's pages few and warm. */
      bool sample = slot >= CROWDED && (slot + LOAD(ring->next_id)) % CROWDED == 0;
      if (sample && take_from_dead(slot, claimant)) return slot;
    } else if (REPLACE(ring->channels[slot].owner, 0, claimant)) {
      uint32_t used;
      while ((used = LOAD(ring->channels_used)) <= (uint32_t)slot)
        REPLACE(ring->channels_used, used, slot + 1);
      return slot;
    }
  }
  for (int slot = 0; slot < RING_CHANNELS; slot++)
    if (take_from_dead(slot, claimant)) return slot;
  INCREMENT(ring->threads_lost);
  return NO_SLOT;
}

/* The stack lies just below the state, so the state's address is also the stack's top. */
static struct thread *thread_for(int slot) {
  struct thread *thread = slot == NO_SLOT ? NULL : thread_of_slot[slot];
  if (!thread) {
    char *memory = allocate(STACK_BYTES + sizeof *thread);
    if (!memory) return NULL;
    thread = (struct thread *)(memory + STACK_BYTES);
  }
  thread->slot = slot;
  if (slot != NO_SLOT) thread_of_slot[slot] = thread;
  return thread;
}

static void introduce(struct thread *thread) {
  thread->pid = kernel(SYS_getpid);
  thread->tid = kernel(SYS_gettid);
  slot_of_tid[thread->tid] = thread->slot + 1;
  if (thread->slot != NO_SLOT)
    STORE(ring->channels[thread->slot].owner, owner_word(thread->pid, thread->tid));
}

/* `slot` is the channel that this thread had before its execve, or negative. */
struct thread *first_thread(int slot) {
  slot_of_tid = allocate(MAX_TID * sizeof *slot_of_tid);
  if (!slot_of_tid) return NULL;
  if (slot < 0 || slot >= RING_CHANNELS)
    slot = claim_slot(owner_word(kernel(SYS_getpid), kernel(SYS_gettid)));
  struct thread *thread = slot == NO_SLOT ? NULL : thread_for(slot);
  if (thread) introduce(thread);
  return thread;
}

/* NULL in a thread that is not recorded. */
struct thread *current_thread(void) {
  int slot = slot_of_tid ? slot_of_tid[kernel(SYS_gettid)] : 0;
  return slot ? thread_of_slot[slot - 1] : NULL;
}

/* From here on, a syscall instruction outside the runtime's own code raises SIGSYS. */
void arm_dispatch(void) {
  if (kernel(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, __ehdr_start,
             __etext - __ehdr_start, 0) < 0)
    INCREMENT(ring->threads_lost);
}

/* Reads any of the four calls as clone3's arguments, with `stack` at the top of the stack. */
static long read_request(const struct call *call, struct clone_args *request) {
  *request = (struct clone_args){0};
  switch (call->number) {
  case SYS_fork: request->flags = SIGCHLD; return 0;
  case SYS_vfork: request->flags = CLONE_VM | CLONE_VFORK | SIGCHLD; return 0;
  case SYS_clone:
    request->flags = (uint32_t)call->args[0];
    request->stack = call->args[1];
    return 0;
  }
  if (call->args[1] > sizeof *request) return -ENOSYS; /* libc then falls back to clone */
  if (!readable(call->args[0], call->args[1])) return -EFAULT;
  memcpy(request, (void *)call->args[0], call->args[1]);
  if (!request->stack != !request->stack_size) return -EINVAL;
  request->stack += request->stack_size;
  return 0;
}

static void inherit(struct thread *child, const struct thread *parent,
                    const struct clone_args *request) {
  memcpy(child->regs, parent->regs, sizeof child->regs);
  child->regs[REG_RAX] = 0;
  if (request->stack) child->regs[REG_RSP] = request->stack;
  child->busy = child->held = 1;
  child->resume_mask = parent->resume_mask;
  child->sigsys_blocked = parent->sigsys_blocked;
  child->sigsys_pending = child->has_frame_mask = false;
  child->call = parent->call;
  child->call.mask = request->flags;
  memcpy(child->clock_shift, parent->clock_shift, sizeof child->clock_shift);
  child->handlers = parent->handlers;
  /* posix_spawn's child shares our memory and resets its handlers: it must not reset ours. */
  if ((request->flags & CLONE_VM) && !(request->flags & CLONE_SIGHAND)) {
    child->own_handlers = *parent->handlers;
    child->handlers = &child->own_handlers;
  }
}

long run_clone(struct thread *thread) {
  struct call *call = &thread->call;
  struct clone_args request;
  long result = read_request(call, &request);
  if (result < 0) return result;
  signals_hold(thread);
  int slot = claim_slot(owner_word(thread->pid, thread->tid));
  struct thread *child = thread_for(slot);
  result = -ENOMEM;
  if (child) {
    inherit(child, thread, &request);
    request.stack = (uint64_t)child - STACK_BYTES;
    request.stack_size = STACK_BYTES;
    const uint64_t *given = call->args;
    uint64_t clone3[6] = {(uint64_t)&request, given[1]};
    uint64_t clone[6] = {request.flags, (uint64_t)child, given[2], given[3], given[4]};
    result = call->number == SYS_clone3 ? clone_gate(child, SYS_clone3, clone3)
                                        : clone_gate(child, SYS_clone, clone);
  }
  if (result < 0 && slot != NO_SLOT) STORE(ring->channels[slot].owner, 0);
  return result;
}

void start_child(struct thread *child) {
  introduce(child);
  if (child->call.mask & CLONE_CLEAR_SIGHAND) signals_reset(child);
  if (child->slot != NO_SLOT) {
    arm_dispatch();
    /* Both sides log the clone, so that it precedes whatever either does next. Readers keep one. */
    child->call.record.result = child->tid;
    log_call(child);
  }
  leave_runtime(child);
}

void run_exit(struct thread *thread) {
  signals_hold(thread);
  log_call(thread);
  exit_gate(thread->call.number, thread->call.args[0], &ring->channels[thread->slot].owner);
}
