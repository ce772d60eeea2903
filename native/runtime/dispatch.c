/* One intercepted call, from the program's registers to its record. */
#include "hooks.h"

#include <linux/prctl.h>
#include <linux/ptrace.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define ARCH_SET_FS 0x1002
/* Enough to know the bytes again in the file. Those of a stream cannot be read back. */
#define INTENT_FILE_BYTES 256

static const struct syscall_row unlisted = {.family = FAMILY_UNSUPPORTED};

static INLINED void begin_call(struct thread *thread, long number, const uint64_t args[6],
                               uint16_t flags) {
  struct call *call = &thread->call;
  call->number = number;
  call->row = (unsigned long)number < MAX_SYSCALL ? &syscall_table[number] : &unlisted;
  call->record = (struct record){.number = MIN((unsigned long)number, NOTICE_ATTACH - 1UL),
                                 .pid = thread->pid,
                                 .tid = thread->tid,
                                 .flags = flags};
  for (int i = 0; i < 6; i++) call->args[i] = call->record.args[i] = args[i];
  call->space = call->reason = call->peeked = call->on_file = call->intended = 0;
  call->lock = NULL;
  for (struct file_use *file = call->files; file <= &call->files[SIDE_BEFORE]; file++) {
    file->regular = file->changed = file->examined = file->appends = false;
    file->offset = file->stat.st_mode = file->stat.st_ino = 0;
    file->known = NULL;
  }
}

static void stamp(struct call *call) {
  call->record.id = take_id();
  call->record.time = read_clock(CLOCK_REALTIME);
}

/* Whether the call changes something outside its process, and tells of that only on its return. */
static bool has_effect(const struct call *call) {
  switch (call->row->family) {
  case FAMILY_WRITE: return !(call->record.flags & FLAG_INWARD);
  case FAMILY_SEND:
  case FAMILY_TRANSFER:
  case FAMILY_RESIZE:
  case FAMILY_CHANGE:
  case FAMILY_CONNECT:
  case FAMILY_BIND: return true;
  default: return false;
  }
}

/* Ids follow cause and effect: a call that gives takes its id before it runs, and one that gets
 * takes it afterwards. So a write precedes the read that sees it, and a close the open that reuses
 * its descriptor. */
static bool gives(const struct call *call) {
  switch (call->row->family) {
  case FAMILY_CLONE:
  case FAMILY_EXEC:
  case FAMILY_EXIT:
  case FAMILY_SIGNAL: return true;
  case FAMILY_TRANSFER: return call->files[SIDE_SOURCE].regular || call->peeked;
  default:
    return has_effect(call) || call->number == SYS_close || call->number == SYS_close_range ||
           call->number == SYS_shutdown;
  }
}

static void log_number(struct thread *thread, enum part_tag tag, uint32_t number) {
  if (number) log_part(thread, tag, 0, &number, sizeof number);
}

void log_call(struct thread *thread) {
  log_begin(thread, &thread->call.record);
  capture_inputs(thread, true);
  capture_outputs(thread);
  files_log(thread);
  moves_log(thread);
  passing_log(thread);
  log_number(thread, PART_SPACE, thread->call.space);
  stage_commit(thread, thread->call.number);
}

/* For calls that may never return. log_result completes the record. */
void log_unfinished(struct thread *thread) {
  log_begin(thread, &thread->call.record);
  thread->draft.flags |= FLAG_UNFINISHED;
  capture_inputs(thread, true);
  files_log(thread);
  log_number(thread, PART_REASON, thread->call.reason);
  log_commit(thread);
}

/* SIGKILL strikes as a call returns: after its effect, and before we can log it. */
static void note_intent(struct thread *thread) {
  struct call *call = &thread->call;
  const struct file_use *file = &call->files[SIDE_TARGET];
  log_begin(thread, &call->record);
  if (!call->record.id) {
    thread->draft.id = take_id();
    thread->draft.time = read_clock(CLOCK_REALTIME);
  }
  thread->draft.flags |= FLAG_INTENT;
  call->intended = thread->writes_intent = true;
  capture_inputs(thread, false);
  if (call->on_file) {
    struct file_identity identity = {file->stat.st_dev, file->stat.st_ino};
    if (file->changed) log_part(thread, PART_STAT, SIDE_TARGET, &file->stat, sizeof file->stat);
    log_part(thread, PART_OFFSET, SIDE_TARGET, &file->offset, sizeof file->offset);
    log_part(thread, PART_LOCAL, 0, &identity, sizeof identity);
  }
  bool is_stream = !call->on_file && !S_ISFIFO(file->stat.st_mode);
  thread->draft.result = capture_offered(thread, is_stream ? ANSWER_BYTES : INTENT_FILE_BYTES);
  log_commit(thread);
}

long call_kernel(struct thread *thread, long number, const uint64_t args[6]) {
  thread->in_kernel = true;
  long result = gate(thread, number, args);
  thread->in_kernel = false;
  return result;
}

long run_as_given(struct thread *thread) {
  return call_kernel(thread, thread->call.number, thread->call.args);
}

static long run_signal(struct thread *thread) {
  log_unfinished(thread);
  long result = gate(thread, thread->call.number, thread->call.args);
  log_result(thread, thread->call.record.id, result);
  return result;
}

static long run_clock(struct thread *thread) {
  const struct call *call = &thread->call;
  long result;
  if ((call->record.flags & FLAG_VDSO) &&
      call_vdso(call->number, call->args[0], call->args[1], &result))
    return result;
  return run_as_given(thread);
}

static long run_prctl(struct thread *thread) {
  const uint64_t *args = thread->call.args;
  if ((int)args[0] == PR_SET_SECCOMP) return run_seccomp(thread, args[1], 2);
  if ((int)args[0] != PR_SET_SYSCALL_USER_DISPATCH) return run_as_given(thread);
  let_go(thread, REASON_SWITCHED_OFF);
  return RESTART;
}

static INLINED long run_in_kernel(struct thread *thread) {
  struct call *call = &thread->call;
  long result;
  if (on_stage) stage_shift_deadline(thread);
  switch (call->number) {
  case SYS_rt_sigaction: return run_sigaction(thread);
  case SYS_rt_sigprocmask: return run_sigprocmask(thread);
  case SYS_sigaltstack: return run_sigaltstack(thread);
  case SYS_prctl: return run_prctl(thread);
  case SYS_ptrace:
    return call->args[0] == PTRACE_TRACEME ? run_trace_me(thread) : run_as_given(thread);
  case SYS_sendfile: return run_sendfile(thread);
  case SYS_mlockall: return run_lock_all(thread);
  case SYS_getrlimit:
  case SYS_setrlimit:
  case SYS_prlimit64: return run_limit(thread);
  case SYS_seccomp:
    if ((unsigned)call->args[0] > SECCOMP_SET_MODE_FILTER) break;
    return run_seccomp(thread, call->args[0] + SECCOMP_MODE_STRICT, 2);
  case SYS_arch_prctl:
    result = run_as_given(thread);
    if ((int)call->args[0] == ARCH_SET_FS && !result) {
      thread->shares_base = false;
      note_base(thread, false);
    }
    return result;
  case SYS_mmap:
  case SYS_munmap:
  case SYS_mremap:
  case SYS_mprotect:
  case SYS_pkey_mprotect:
  case SYS_msync:
  case SYS_madvise:
  case SYS_shmdt:
  case SYS_truncate:
  case SYS_ftruncate:
  case SYS_brk: return run_memory_call(thread);
  }
  switch (call->row->family) {
  case FAMILY_CLOCK: return run_clock(thread);
  case FAMILY_CLONE: return run_clone(thread);
  case FAMILY_WAIT: return run_with_mask(thread);
  case FAMILY_WITHHELD: return -ENOSYS;
  default: return on_stage ? run_in_virtual_time(thread, false) : run_as_given(thread);
  }
}

/* The sooner the collector looks at a file that a killed child was writing, the more it can tell.
 */
static void note_reaped(struct thread *thread) {
  const struct call *call = &thread->call;
  const int *status = (void *)call->args[1];
  if (call->record.result > 0 && (!status || WIFSIGNALED(*status)))
    salvage_process(thread, call->record.result);
}

static void complete(struct thread *thread, bool stamped) {
  struct call *call = &thread->call;
  struct record *record = &call->record;
  if (stamped) record->duration = read_clock(CLOCK_REALTIME) - record->time;
  if (thread->trapped) record->flags |= FLAG_TRAPPED;
  if (on_stage) stage_amend(thread);
  if (!stamped) stamp(call);
  descriptors_follow(thread, true);
  files_after(thread);
  passing_before_log(thread);
  log_call(thread);
  if (!on_stage) keys_after(thread);
  if (call->number == SYS_wait4) note_reaped(thread);
  if (!record->result) surroundings_after(thread);
}

static INLINED long run_logged(struct thread *thread) {
  struct call *call = &thread->call;
  struct record *record = &call->record;
  enum family family = call->row->family;
  if (keys_divert(thread)) return record->result;
  if (on_stage && stage_before(thread)) {
    stamp(call);
    if (family != FAMILY_CHANGE) look_at_paths(thread);
    log_call(thread);
    return record->result;
  }
  capture_room(call);
  descriptors_follow(thread, false);
  files_before(thread);
  if (family == FAMILY_TRANSFER) record->result = peek_at_source(thread);
  if (family == FAMILY_EXEC) return run_exec(thread);
  /* A signal for the whole process must not end with the thread that took it. */
  if (call->number == SYS_exit && signals_hold(thread)) return RESTART;
  if (family == FAMILY_EXIT && (call->number == SYS_exit_group || thread->process->threads == 1))
    mappings_report(thread, 0, UINT64_MAX, MOMENT_UNMAPPED);
  bool early = gives(call);
  if (early) stamp(call);
  if (family == FAMILY_EXIT) run_exit(thread);
  if (family == FAMILY_SIGNAL) return run_signal(thread);
  if (!record->result && !LOAD(thread->process->released)) {
    bool creates = family == FAMILY_OPEN && (open_flags(call) & (O_CREAT | O_TRUNC));
    if (!on_stage && (creates || has_effect(call))) note_intent(thread);
    record->result = run_in_kernel(thread);
  } else if (!record->result) {
    record->result = RESTART;
  }
  /* The thread's channel may be somebody else's by now, and its own calls forbidden. */
  if (LOAD(thread->process->released)) return record->result;
  if (record->result != RESTART) complete(thread, early);
  if (call->intended) PUBLISH(ring->channels[thread->slot].has_intent, false);
  unlock_file(thread);
  return record->result;
}

static long run_free(struct thread *thread) {
  struct call *call = &thread->call;
  capture_room(call);
  descriptors_follow(thread, false);
  call->record.result = run_in_kernel(thread);
  if (call->record.result == RESTART || LOAD(thread->process->released)) return call->record.result;
  if (after_free_call(thread)) complete(thread, false);
  else descriptors_follow(thread, true);
  return call->record.result;
}

static INLINED long run(struct thread *thread) {
  const struct call *call = &thread->call;
  if (LOAD(thread->process->released) || recording_is_over()) {
    let_go(thread, REASON_NONE);
    return RESTART;
  }
  bool quiet = call->row->family == FAMILY_QUIET ||
               (call->row->family == FAMILY_MAP && (call->args[3] & MAP_ANONYMOUS));
  if (quiet) return run_in_kernel(thread);
  return on_stage && runs_free(call) ? run_free(thread) : run_logged(thread);
}

__attribute__((hot)) void dispatch(struct thread *thread) {
  greg_t *regs = thread->regs;
  long number = (int)regs[REG_RAX];
  const uint64_t args[6] = {regs[REG_RDI], regs[REG_RSI], regs[REG_RDX],
                            regs[REG_R10], regs[REG_R8],  regs[REG_R9]};
  bool by_signal = thread->came_by_signal;
  thread->came_by_signal = thread->trapped = false;
  if (number == SYS_rt_sigreturn) {
    adopt_frame(thread, (void *)regs[REG_RSP]);
    regs[REG_RIP] = (greg_t)return_from_signal;
    leave_runtime(thread);
  }
  /* On a signal stack, the child of a vfork would run over our frames. */
  bool clones = number == SYS_vfork || number == SYS_clone || number == SYS_clone3;
  if (clones &&
      (uint64_t)__builtin_frame_address(0) - thread->alternate_start < thread->alternate_bytes) {
    signals_hold(thread);
    __asm__ volatile("mov %0, %%rsp\n jmp enter_runtime" : : "D"(thread) : "memory");
  }
  if (by_signal && !LOAD(thread->process->released))
    consider_patch(regs[REG_RIP] - SYSCALL_BYTES, number);
  begin_call(thread, number, args, 0);
  long result = run(thread);
  if (result == RESTART) regs[REG_RIP] -= SYSCALL_BYTES;
  else if (!thread->trapped) regs[REG_RAX] = result;
  leave_runtime(thread);
}

/* The way in for the vDSO hooks and the launcher. */
long call_from_function(long number, long a, long b, long c, uint16_t flags) {
  long result = RESTART;
  while (result == RESTART) {
    struct thread *thread = LOAD(main_process.released) ? NULL : current_thread();
    if (!thread || thread->busy || thread->process->released)
      return call_vdso(number, a, b, &result) ? result : kernel(number, a, b, c);
    thread->busy = 1;
    thread->trapped = false;
    begin_call(thread, number, (uint64_t[6]){a, b, c}, flags);
    result = run(thread);
    signals_release(thread);
  }
  return result;
}
