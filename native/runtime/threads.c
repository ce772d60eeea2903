/* Each thread's state, stack and channel, from clone to exit. */
#include "runtime.h"

#include <linux/prctl.h>
#include <linux/sched.h>

#define STACK_BYTES (256 * 1024) /* once a process is let go, its handlers may run on it */
#define MAX_TID (1 << PID_BITS)
#define MAX_SPACES 511
#define NO_SLOT (-1)
#define CROWDED 32

_Static_assert(offsetof(struct thread, busy) == THREAD_BUSY, "layout.h");
_Static_assert(offsetof(struct thread, held) == THREAD_HELD, "layout.h");
_Static_assert(offsetof(struct thread, resume_mask) == THREAD_RESUME_MASK, "layout.h");
_Static_assert(offsetof(struct thread, base) == THREAD_BASE, "layout.h");
_Static_assert(offsetof(struct thread, alternate_start) == THREAD_ALTERNATE_START, "layout.h");
_Static_assert(offsetof(struct thread, alternate_bytes) == THREAD_ALTERNATE_BYTES, "layout.h");

extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char __etext[] __attribute__((visibility("hidden")));

struct process main_process;

/* State is kept by channel and never freed: whoever gets the channel next uses it again. */
static struct thread *thread_of_slot[RING_CHANNELS];
static uint32_t slots_used;

static uint64_t owner_word(const struct thread *thread) {
  return (uint64_t)thread->pid << 32 | (uint32_t)thread->tid;
}

static int in_space(const struct process *process, int id) {
  return id + (process->ticket.space << PID_BITS);
}

static void salvage(struct thread *thread, int slot) {
  if (!LOAD(ring->channels[slot].has_intent)) return;
  begin_look(thread, 0, LOOK_AT_INTENT);
  thread->draft.args[LOOK_FD] = slot;
  finish_look(thread, "");
  await_looks();
}

/* A thread that was killed, or ended by another's exit or execve, never gave its channel back. Its
 * ids only mean something in its own pid namespace. */
static bool take_from_dead(int slot, uint64_t claimant, struct thread *thread) {
  struct channel *channel = &ring->channels[slot];
  uint64_t owner = LOAD(channel->owner);
  uint32_t pid = owner >> 32, tid = owner;
  if (!owner || pid >> PID_BITS != claimant >> 32 >> PID_BITS) return false;
  if (!thread && LOAD(channel->has_intent)) return false;
  if (kernel(SYS_tgkill, pid % MAX_TID, tid % MAX_TID, 0) != -ESRCH) return false;
  if (!REPLACE(channel->owner, owner, claimant)) return false;
  if (thread) salvage(thread, slot);
  return true;
}

/* `pid` has just been reaped. */
void salvage_process(struct thread *thread, int pid) {
  uint32_t used = MIN(LOAD(ring->channels_used), RING_CHANNELS);
  for (uint32_t slot = 0; slot < used; slot++)
    if (LOAD(ring->channels[slot].owner) >> 32 == (uint32_t)in_space(thread->process, pid) &&
        take_from_dead(slot, owner_word(thread), thread))
      STORE(ring->channels[slot].owner, 0);
}

/* `thread` is the claimant, if that has a channel already. */
static int claim_slot(uint64_t claimant, struct thread *thread) {
  for (int slot = 0; slot < RING_CHANNELS; slot++) {
    if (LOAD(ring->channels[slot].owner)) {
      /* Trying a few as we go keeps the ring's pages few and warm. */
      bool sample = slot >= CROWDED && (slot + LOAD(ring->next_id)) % CROWDED == 0;
      if (sample && take_from_dead(slot, claimant, thread)) return slot;
    } else if (REPLACE(ring->channels[slot].owner, 0, claimant)) {
      uint32_t used;
      while ((used = LOAD(ring->channels_used)) <= (uint32_t)slot)
        REPLACE(ring->channels_used, used, slot + 1);
      return slot;
    }
  }
  for (int slot = 0; slot < RING_CHANNELS; slot++)
    if (take_from_dead(slot, claimant, thread)) return slot;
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
  forget_base(thread);
  thread->slot = slot;
  if (slot != NO_SLOT) thread_of_slot[slot] = thread;
  for (uint32_t used; (int)(used = LOAD(slots_used)) <= slot;) REPLACE(slots_used, used, slot + 1);
  return thread;
}

/* What the channel holds in another store must be gone before the collector looks for it in ours.
 */
void take_channel(struct thread *thread) {
  struct channel *channel = &ring->channels[thread->slot];
  STORE(channel->deadline, 0);
  STORE(channel->owner, owner_word(thread));
  if (channel->store == store_number) return;
  await_drained(channel, channel->head, 0);
  STORE(channel->store, store_number);
}

static struct thread *thread_with(int tid) {
  for (uint32_t slot = 0; slot < LOAD(slots_used); slot++)
    if (thread_of_slot[slot] && thread_of_slot[slot]->own_tid == tid) return thread_of_slot[slot];
  return NULL;
}

static void introduce(struct thread *thread) {
  int tid = kernel(SYS_gettid);
  struct thread *earlier = thread_with(tid);
  if (earlier) REPLACE(earlier->own_tid, tid, 0);
  thread->pid = in_space(thread->process, kernel(SYS_getpid));
  thread->tid = in_space(thread->process, tid);
  thread->own_tid = tid;
  if (thread->slot != NO_SLOT) take_channel(thread);
}

static struct thread *adopt(int slot) {
  if (slot < 0 || slot >= RING_CHANNELS) {
    uint64_t pid = in_space(&main_process, kernel(SYS_getpid));
    slot = claim_slot(pid << 32 | in_space(&main_process, kernel(SYS_gettid)), NULL);
  }
  struct thread *thread = slot == NO_SLOT ? NULL : thread_for(slot);
  if (!thread) return NULL;
  thread->process = &main_process;
  main_process.threads++;
  introduce(thread);
  note_base(thread, false);
  return thread;
}

/* `slot` is the channel that this thread had before its execve, or negative. */
struct thread *first_thread(int slot) {
  main_process.selector = SYSCALL_DISPATCH_FILTER_BLOCK;
  main_process.remembers_descriptors = !on_stage;
  return adopt(slot);
}

/* Of a process that was running already. */
struct thread *another_thread(void) {
  struct thread *thread = adopt(NO_SLOT);
  if (!thread) main_process.remembers_descriptors = false;
  return thread;
}

/* NULL in a thread that is not recorded. */
struct thread *current_thread(void) {
  struct thread *thread = thread_by_base();
  long tid = thread ? 0 : kernel(SYS_gettid);
  return tid > 0 ? thread_with(tid) : thread;
}

/* The living thread of this process that has the channel, if any. */
struct thread *thread_in(int slot, const struct thread *sibling) {
  struct thread *thread = thread_of_slot[slot];
  bool ours = thread && thread->process == sibling->process && thread->pid == sibling->pid;
  return ours && LOAD(ring->channels[slot].owner) == owner_word(thread) ? thread : NULL;
}

/* From here on, a syscall instruction outside the runtime's own code raises SIGSYS. */
void arm_dispatch(struct thread *thread) {
  if (kernel(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, __ehdr_start,
             __etext - __ehdr_start, &thread->process->selector) == 0)
    return;
  INCREMENT(ring->threads_lost);
  thread->process->remembers_descriptors = false;
}

/* Reads any of the four calls as clone3's arguments, with `stack` at the top of the stack. If the
 * kernel is going to refuse them, it does not matter what is read. */
static struct clone_args read_request(const struct call *call) {
  struct clone_args request = {0};
  size_t size = MIN(call->args[1], sizeof request);
  if (call->number == SYS_vfork) {
    request.flags = CLONE_VM | CLONE_VFORK;
  } else if (call->number == SYS_clone) {
    request.flags = (uint32_t)call->args[0] & ~CSIGNAL;
    request.stack = call->args[1];
  } else if (call->number == SYS_clone3 && readable(call->args[0], size)) {
    memcpy(&request, (void *)call->args[0], size);
    request.stack += request.stack_size;
  }
  return request;
}

static void inherit(struct thread *child, struct thread *parent, const struct clone_args *request) {
  uint64_t flags = request->flags;
  memcpy(child->regs, parent->regs, sizeof child->regs);
  child->regs[REG_RAX] = 0;
  if (request->stack) child->regs[REG_RSP] = request->stack;
  child->busy = child->held = 1;
  child->resume_mask = parent->resume_mask;
  child->sigsys_blocked = parent->sigsys_blocked;
  child->sigsys_pending = child->has_frame_mask = child->in_kernel = child->trapped = false;
  child->shares_base = parent->shares_base && (flags & CLONE_VM) && !(flags & CLONE_SETTLS);
  bool keeps_stack = !(flags & CLONE_VM) || (flags & CLONE_VFORK);
  child->alternate_wanted = parent->alternate_wanted;
  child->alternate_start = parent->alternate_start;
  child->alternate_bytes = keeps_stack ? parent->alternate_bytes : 0;
  child->folder.stamp = 0;
  child->call = parent->call;
  child->call.mask = flags;
  memcpy(child->clock_shift, parent->clock_shift, sizeof child->clock_shift);
  child->process = parent->process;
  /* posix_spawn's child shares our memory and resets its handlers: it must not reset ours. */
  if ((flags & CLONE_VM) && !(flags & CLONE_THREAD)) {
    child->own_process = *parent->process;
    child->process = &child->own_process;
    child->process->borrows_memory = true;
    child->process->remembers_descriptors = false;
    child->process->threads = 1;
  }
}

long run_clone(struct thread *thread) {
  struct call *call = &thread->call;
  struct process *process = thread->process;
  struct clone_args request = read_request(call);
  bool is_thread = request.flags & CLONE_THREAD;
  signals_hold(thread);
  descriptors_shared();
  if ((request.flags & (CLONE_FILES | CLONE_FS)) != (is_thread ? CLONE_FILES | CLONE_FS : 0))
    process->remembers_descriptors = false;
  if (!is_thread && ((request.flags & CLONE_NEWPID) || has_mark(thread, MARK_NEXT_SPACE)))
    call->space = INCREMENT(ring->spaces) % MAX_SPACES + 1;
  int slot = claim_slot(owner_word(thread), thread);
  struct thread *child = thread_for(slot);
  long result = -ENOMEM;
  if (slot == NO_SLOT && is_thread) process->remembers_descriptors = false;
  if (is_thread) INCREMENT(process->threads);
  if ((request.flags & (CLONE_VM | CLONE_THREAD | CLONE_VFORK)) == CLONE_VM)
    process->lends_memory = true;
  if (child) {
    inherit(child, thread, &request);
    result = clone_gate(child, call->number, call->args);
  }
  if (request.flags & CLONE_VFORK) note_base(thread, true);
  if (result < 0 && is_thread) __atomic_sub_fetch(&process->threads, 1, __ATOMIC_SEQ_CST);
  if (result < 0 && slot != NO_SLOT) STORE(ring->channels[slot].owner, 0);
  return result;
}

/* The child of a fork is alone in its copy of the memory. */
static void after_fork(struct thread *child) {
  if (child->process != &main_process) main_process = *child->process;
  child->process = &main_process;
  main_process.threads = 1;
  main_process.borrows_memory = false;
  bases_after_fork();
  patches_after_fork();
  forget_readable();
}

void start_child(struct thread *child) {
  struct call *call = &child->call;
  uint64_t flags = call->mask;
  if (!(flags & CLONE_VM)) after_fork(child);
  if (!(flags & CLONE_THREAD)) child->process->was_forked = true;
  if (call->space) {
    child->process->ticket.space = call->space;
    child->process->ticket.marks &= ~MARK_NEXT_SPACE;
  }
  introduce(child);
  note_base(child, flags & CLONE_VFORK);
  if (flags & CLONE_CLEAR_SIGHAND) signals_reset(child);
  if (child->slot != NO_SLOT && !LOAD(child->process->released)) {
    arm_dispatch(child);
    /* Both sides log the clone, so that it precedes whatever either does next. Readers keep one. In
     * another pid namespace, the child does not know what its parent was told. */
    call->record.result = child->tid % MAX_TID;
    if (!call->space) log_call(child);
    note_namespaces(child, flags & ~CLONE_NEWPID);
    if (!(flags & CLONE_THREAD)) tell_host_pid(child);
    if (!(flags & CLONE_VM)) mappings_after_fork(child);
  }
  leave_runtime(child);
}

void run_exit(struct thread *thread) {
  signals_hold(thread);
  log_call(thread);
  forget_base(thread);
  if (thread->call.number == SYS_exit)
    __atomic_sub_fetch(&thread->process->threads, 1, __ATOMIC_SEQ_CST);
  exit_gate(thread->call.number, thread->call.args[0], &ring->channels[thread->slot].owner);
}
