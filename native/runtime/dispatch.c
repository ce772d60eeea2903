/* One intercepted call, from the program's registers to its record. */
#include "runtime.h"

#include <sys/mman.h>

#define SYSCALL_INSTRUCTION_BYTES 2

static const struct syscall_row unlisted = {.family = FAMILY_UNSUPPORTED};

static void begin_call(struct thread *thread, long number, const uint64_t args[6], uint16_t flags) {
  struct call *call = &thread->call;
  *call = (struct call){.number = number};
  call->row = (unsigned long)number < MAX_SYSCALL ? &syscall_table[number] : &unlisted;
  call->record.number = MIN((unsigned long)number, NOTE_PARTS - 1UL);
  call->record.pid = thread->pid;
  call->record.tid = thread->tid;
  call->record.flags = flags;
  memcpy(call->args, args, sizeof call->args);
  memcpy(call->record.args, args, sizeof call->args);
}

static void stamp(struct call *call) {
  call->record.id = take_id();
  call->record.time = read_clock(CLOCK_REALTIME);
}

/* Ids follow cause and effect: a call that gives takes its id before it runs, and one that gets
 * takes it afterwards. So a write precedes the read that sees it, and a close the open that reuses
 * its descriptor. */
static bool gives(const struct call *call) {
  switch (call->row->family) {
  case FAMILY_WRITE:
  case FAMILY_SEND:
  case FAMILY_RESIZE:
  case FAMILY_CHANGE:
  case FAMILY_CONNECT:
  case FAMILY_BIND:
  case FAMILY_CLONE:
  case FAMILY_EXEC:
  case FAMILY_EXIT:
  case FAMILY_SIGNAL: return true;
  case FAMILY_TRANSFER: return call->files[SIDE_SOURCE].regular;
  default:
    return call->number == SYS_close || call->number == SYS_close_range ||
           call->number == SYS_shutdown;
  }
}

void log_call(struct thread *thread) {
  log_begin(thread, &thread->call.record);
  capture_inputs(thread, true);
  capture_outputs(thread);
  files_log(thread);
  stage_commit(thread, thread->call.number);
}

/* For calls that may never return. log_result completes the record. */
void log_intent(struct thread *thread) {
  log_begin(thread, &thread->call.record);
  thread->draft.flags |= FLAG_UNFINISHED;
  capture_inputs(thread, true);
  files_log(thread);
  log_commit(thread);
}

static long run_signal(struct thread *thread) {
  log_intent(thread);
  long result = gate(thread, thread->call.number, thread->call.args);
  log_result(thread, thread->call.record.id, result);
  return result;
}

static long run_in_kernel(struct thread *thread) {
  struct call *call = &thread->call;
  if (on_stage) stage_shift_deadline(thread);
  switch (call->number) {
  case SYS_rt_sigaction: return run_sigaction(thread);
  case SYS_rt_sigprocmask: return run_sigprocmask(thread);
  case SYS_clock_gettime:
    if (!(call->record.flags & FLAG_VDSO) || !vdso_clock_gettime) break;
    return vdso_clock_gettime(call->args[0], (struct timespec *)call->args[1]);
  }
  switch (call->row->family) {
  case FAMILY_CLONE: return run_clone(thread);
  case FAMILY_WAIT: return run_with_mask(thread);
  case FAMILY_WITHHELD: return -ENOSYS;
  default: return gate(thread, call->number, call->args);
  }
}

static long run_logged(struct thread *thread) {
  struct call *call = &thread->call;
  struct record *record = &call->record;
  if (on_stage && stage_before(thread)) {
    stamp(call);
    if (call->row->family != FAMILY_CHANGE) look_at_paths(thread);
    log_call(thread);
    return record->result;
  }
  capture_room(call);
  files_before(thread);
  bool early = gives(call);
  if (early) stamp(call);
  switch (call->row->family) {
  case FAMILY_EXEC: return run_exec(thread);
  case FAMILY_EXIT: run_exit(thread);
  case FAMILY_SIGNAL: return run_signal(thread);
  }
  record->result = run_in_kernel(thread);
  if (record->result == RESTART) {
    unlock_file(thread);
    return RESTART;
  }
  if (early) record->duration = read_clock(CLOCK_REALTIME) - record->time;
  if (on_stage) stage_amend(thread);
  if (!early) stamp(call);
  files_after(thread);
  log_call(thread);
  return record->result;
}

static long run(struct thread *thread) {
  const struct call *call = &thread->call;
  bool quiet = call->row->family == FAMILY_QUIET ||
               (call->row->family == FAMILY_MAP && (call->args[3] & MAP_ANONYMOUS));
  return quiet ? run_in_kernel(thread) : run_logged(thread);
}

void dispatch(struct thread *thread) {
  greg_t *regs = thread->regs;
  const uint64_t args[6] = {regs[REG_RDI], regs[REG_RSI], regs[REG_RDX],
                            regs[REG_R10], regs[REG_R8],  regs[REG_R9]};
  begin_call(thread, (int)regs[REG_RAX], args, 0);
  long result = run(thread);
  if (result == RESTART) regs[REG_RIP] -= SYSCALL_INSTRUCTION_BYTES;
  else regs[REG_RAX] = result;
  leave_runtime(thread);
}

/* The way in for the vDSO hooks and the launcher. */
long call_from_function(long number, long a, long b, long c, uint16_t flags) {
  struct thread *thread = current_thread();
  if (!thread || thread->busy) return kernel(number, a, b, c);
  long result;
  do {
    thread->busy = 1;
    begin_call(thread, number, (uint64_t[6]){a, b, c}, flags);
    result = run(thread);
    signals_release(thread);
  } while (result == RESTART);
  return result;
}
