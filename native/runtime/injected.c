/* The way in through the injector (host/injector.c), which maps this image into a process that it
 * has stopped, and runs the entry point in one thread at a time, with all signals blocked. */
#include "runtime.h"

#include <asm/hwcap2.h>
#include <dirent.h>
#include <linux/prctl.h>

#define STACK_BYTES 65536
#define MAX_DESCRIPTORS 60000
#define TEXT(number) #number
#define NUMBER(name) TEXT(name)

static struct injection request;
__attribute__((used)) static _Alignas(16) char stack[STACK_BYTES];

/* Right before the entry point is how far from it `is_active` lies. */
__asm__(".text\n.long is_active - injected_entry\n.globl injected_entry\n.hidden "
        "injected_entry\ninjected_entry:\n"
        "lea stack + " NUMBER(STACK_BYTES) "(%rip), %rsp\n cld\n call serve");

static void meet_injector(void) { kernel(SYS_getpid, &request, MEETING_SIGN); }

static _Noreturn void run_program(void) {
  static struct thread unrecorded;
  uint64_t *first = (void *)request.regs.rsp, *end = first + first[0] + 2;
  while (*end) end++;
  main_process.ticket = request.ticket;
  if (request.ticket.collector && !request.ticket.space) kernel(SYS_prctl, PR_SET_PTRACER, 0);
  struct thread *thread = start_program(end + 1, first[0] ? (char *)first[1] : NULL, false);
  if (thread) {
    thread->busy = 1;
    request.mask = signals_take_mask(thread, request.mask);
    finish_start(thread);
  } else {
    thread = &unrecorded;
  }
  memset(thread->regs, 0, sizeof thread->regs);
  thread->regs[REG_RIP] = request.regs.rip;
  thread->regs[REG_RSP] = request.regs.rsp;
  thread->regs[REG_EFL] = request.regs.eflags;
  thread->resume_mask = request.mask;
  thread->held = 1;
  leave_runtime(thread);
}

/* Calls `visit` with each open descriptor and its place among them. */
static void each_descriptor(struct thread *thread, uint64_t id, int other,
                            void (*visit)(struct thread *, uint64_t, int, int)) {
  _Alignas(8) char entries[PAGE];
  int folder = open_to_read(AT_FDCWD, "/proc/thread-self/fd"), index = 1;
  for (long size; (size = kernel(SYS_getdents64, folder, entries, sizeof entries)) > 0;)
    for (long at = 0; at < size; at += ((struct dirent64 *)(entries + at))->d_reclen) {
      const char *name = ((struct dirent64 *)(entries + at))->d_name;
      int fd = 0;
      for (const char *digit = name; *digit; digit++) fd = fd * 10 + *digit - '0';
      if (name[0] != '.' && fd != folder && fd != other && index < MAX_DESCRIPTORS)
        visit(thread, id, fd, index++);
    }
  if (folder >= 0) kernel(SYS_close, folder);
  for (int fd = 0; folder < 0 && fd < (int)MIN(request.descriptors, MAX_DESCRIPTORS);
       fd++) /* its root has no /proc */
    if (kernel(SYS_fcntl, fd, F_GETFD) >= 0) visit(thread, id, fd, index++);
}

static void meet(struct thread *thread, uint64_t id, int fd, int index) {
  (void)index;
  meet_descriptor(thread, id, fd);
}

static void tell_of(struct thread *thread, uint64_t id, int fd, int index) {
  (void)id;
  describe(thread, fd, index, false);
}

static void log_attach(struct thread *thread) {
  uint64_t id = take_id();
  struct file_use file;
  int program = kernel(SYS_openat, AT_FDCWD, "/proc/thread-self/exe", O_PATH | O_CLOEXEC);
  if (program >= 0) snapshot_program(thread, id, program, "", &file);
  each_descriptor(thread, id, program, meet);
  log_note(thread, NOTICE_ATTACH, id);
  thread->draft.args[0] = request.host_pid;
  thread->draft.args[1] = kernel(SYS_getppid);
  if (program >= 0) describe(thread, program, 0, true);
  each_descriptor(thread, id, program, tell_of);
  log_commit(thread);
  if (program >= 0) kernel(SYS_close, program);
}

/* A call that the stop interrupted goes on through the runtime at once. A signal on the way there
 * would make the kernel forget how long it still has to sleep. */
static void take_thread(struct thread *thread) {
  request.mask = signals_take_mask(thread, request.mask);
  note_alternate_stack(thread);
  if (request.in_call) {
    thread->busy = 1;
    request.regs.r11 = (uint64_t)thread;
    request.regs.rcx = request.regs.rip + SYSCALL_BYTES;
    request.regs.rip = (uint64_t)enter_patched;
  }
  arm_dispatch(thread);
}

static enum injection_result take_process(void) {
  main_process.ticket = request.ticket;
  if (request.vdso) find_vdso(request.vdso);
  if (!attach()) return INJECTION_FAILED;
  if (request.capabilities & HWCAP2_FSGSBASE) bases_start();
  struct thread *thread = first_thread(-1);
  if (!thread) return INJECTION_FAILED;
  tell_host_pid(thread);
  log_attach(thread);
  for (uint64_t i = 0; i < MIN(request.ranges, MAX_CODE_RANGES); i++)
    allow_patches(request.range[i][0], request.range[i][1]);
  if (request.loader && !has_mark(thread, MARK_FILTERED)) hook_vdso(request.loader, false);
  signals_adopt(thread);
  take_thread(thread);
  return INJECTED;
}

/* This image was here before. Unless its recording is over, it stays. */
static enum injection_result release(void) {
  struct thread *thread = current_thread();
  if (!LOAD(main_process.released) && !recording_is_over())
    return main_process.ticket.token == request.ticket.token ? INJECTION_OURS : INJECTION_TAKEN;
  if (!thread) return INJECTED;
  /* Such a thread may hold a lock, and is about to notice by itself. */
  if (is_active && is_anybody_logging(thread, false)) return INJECTION_BUSY;
  /* All threads are stopped, so there is nobody to wait for, and no signal is on its way. */
  main_process.threads = 1;
  let_go(thread, REASON_NONE);
  if (thread->sigsys_blocked) request.mask |= SIGSYS_BIT;
  thread->sigsys_blocked = false;
  return INJECTED;
}

__attribute__((used)) static _Noreturn void serve(void) {
  struct thread *thread;
  meet_injector();
  switch (request.task) {
  case INJECT_PROGRAM: run_program();
  case INJECT_PROCESS: request.result = take_process(); break;
  case INJECT_THREAD:
    if ((thread = another_thread())) take_thread(thread);
    break;
  default: request.result = release();
  }
  for (;;) meet_injector();
}
