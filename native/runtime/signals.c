/* Signals, as the program would see them without us.
 *
 * Every handler is wrapped. A signal that lands while its thread is in the runtime is queued again
 * with all signals blocked, and so arrives when the runtime is left: on the program's stack, with
 * the program's registers, either after the call or just before its restart. pthread_cancel and
 * language runtimes that inspect the interrupted context depend on that.
 *
 * SIGSYS carries the interception, and blocking it would kill the process. Its handler and its bit
 * in the mask are therefore only kept here, and the kernel never gets them. */
#include "runtime.h"

#include <linux/audit.h>

#define SYS_SECCOMP_CODE 1
#define SYS_USER_DISPATCH_CODE 2
#define SA_RESTORER 0x04000000
#define FAULTS                                                                                     \
  (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) |            \
   SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(SIGTRAP))
#define FIRST_QUEUED 32
#define ALL_SIGNALS (~0ULL)

static bool has_small_stacks;

static uint64_t *mask_in(ucontext_t *context) { return (uint64_t *)&context->uc_sigmask; }

static void change_mask(int how, uint64_t mask) {
  kernel(SYS_rt_sigprocmask, how, &mask, 0, MASK_BYTES);
}

long queue_again(int number, siginfo_t *info) {
  return kernel(SYS_rt_tgsigqueueinfo, kernel(SYS_getpid), kernel(SYS_gettid), number, info);
}

static bool is_function(void *handler) { return handler != SIG_DFL && handler != SIG_IGN; }

static void set_disposition(int number, void *handler) {
  struct kernel_sigaction action = {.handler = handler};
  kernel(SYS_rt_sigaction, number, &action, 0, MASK_BYTES);
}

static void on_signal(int number, siginfo_t *info, void *frame);

static long install(int number, const struct kernel_sigaction *wanted) {
  struct kernel_sigaction real = *wanted;
  /* A program that keeps even everyday signals off its stacks may have tiny ones, as Go has. Any
   * other may have freed a signal stack that it never expects to be used. */
  bool is_news =
      (wanted->flags & SA_ONSTACK) && !(SIGNAL_BIT(number) & FAULTS) && !has_small_stacks;
  has_small_stacks |= is_news;
  if (is_news && number != SIGSYS) install(SIGSYS, wanted);
  if (number == SIGSYS) real.flags = SA_RESTART | (has_small_stacks ? SA_ONSTACK : 0);
  if (number == SIGSYS || is_function(wanted->handler)) {
    real.handler = on_signal;
    real.flags = (real.flags | SA_SIGINFO | SA_RESTORER) & ~(uint64_t)SA_RESETHAND;
    real.restorer = return_from_signal;
    real.mask = ALL_SIGNALS;
  }
  return kernel(SYS_rt_sigaction, number, &real, 0, MASK_BYTES);
}

/* The call itself runs after this handler has returned, on the thread's runtime stack. */
static void intercept(struct thread *thread, const siginfo_t *info, ucontext_t *context) {
  greg_t *regs = context->uc_mcontext.gregs;
  thread->busy = 1;
  if (info->si_arch != AUDIT_ARCH_X86_64) {
    let_go(thread, REASON_NOT_64_BIT);
    regs[REG_RIP] -= SYSCALL_BYTES;
    thread->busy = 0;
    return;
  }
  memcpy(thread->regs, regs, sizeof thread->regs);
  thread->came_by_signal = true;
  /* If we left the alternate stack, the kernel would put the next frame over the live ones. */
  char *alternate = context->uc_stack.ss_sp;
  bool stay = within(regs[REG_RSP], alternate, alternate + context->uc_stack.ss_size);
  regs[REG_RSP] = stay ? (regs[REG_RSP] - RED_ZONE) & -16 : (greg_t)thread;
  regs[REG_RDI] = (greg_t)thread;
  regs[REG_RIP] = (greg_t)enter_runtime;
}

/* The program's own seccomp filter stopped its call. Its handler expects to find it at that call.
 */
static void note_trap(struct thread *thread, siginfo_t *info, greg_t *regs) {
  if (regs[REG_RIP] != (greg_t)gate_done && regs[REG_RIP] != (greg_t)clone_done) return;
  info->si_call_addr = (void *)thread->regs[REG_RIP];
  regs[REG_RAX] = -ENOSYS;
  thread->trapped = true;
}

/* Real-time signals arrive in order, so those that are waiting go behind this one again. */
static void queue_first(struct thread *thread, int number, siginfo_t *info) {
  uint64_t set = SIGNAL_BIT(number);
  size_t count = 0;
  while (number >= FIRST_QUEUED && count < COUNT(thread->queued) &&
         kernel(SYS_rt_sigtimedwait, &set, &thread->queued[count], &(struct timespec){0},
                MASK_BYTES) > 0)
    count++;
  queue_again(number, info);
  for (size_t i = 0; i < count; i++) queue_again(number, &thread->queued[i]);
}

/* Returns false if the thread is in the program's own code, where the handler may run at once. */
static bool postpone(struct thread *thread, int number, siginfo_t *info, ucontext_t *context) {
  greg_t *regs = context->uc_mcontext.gregs;
  if (within(regs[REG_RIP], leave_runtime, leave_end)) {
    memcpy(regs, thread->regs, (REG_EFL + 1) * sizeof *regs);
    thread->busy = 0;
  } else if (thread->busy) {
    if (within(regs[REG_RIP], gate_check, gate_done)) regs[REG_RIP] = (greg_t)gate_restart;
    if (!thread->held) thread->resume_mask = *mask_in(context);
    thread->postponed = number;
    thread->held = 1;
    *mask_in(context) = ALL_SIGNALS;
  } else {
    return false;
  }
  queue_first(thread, number, info);
  return true;
}

static void run_handler(struct thread *thread, int number, siginfo_t *info, ucontext_t *context) {
  struct kernel_sigaction *kept = &(thread ? thread->process : &main_process)->handlers.of[number];
  struct kernel_sigaction action = *kept;
  uint64_t during = *mask_in(context) | action.mask;
  if (!(action.flags & SA_NODEFER)) during |= SIGNAL_BIT(number);
  if (thread) {
    if (thread->has_frame_mask) *mask_in(context) = thread->frame_mask;
    thread->has_frame_mask = false;
    if (thread->sigsys_blocked) *mask_in(context) |= SIGSYS_BIT;
    if (during & SIGSYS_BIT) thread->sigsys_blocked = true;
  }
  bool forced = number == SIGSYS && info->si_code == SYS_SECCOMP_CODE;
  if (action.handler == SIG_DFL || (forced && action.handler == SIG_IGN)) {
    set_disposition(number, SIG_DFL);
    queue_again(number, info);
  } else if (action.handler != SIG_IGN) {
    if (action.flags & SA_RESETHAND) {
      kept->handler = SIG_DFL;
      install(number, kept);
    }
    change_mask(SIG_SETMASK, during & ~SIGSYS_BIT);
    ((void (*)(int, siginfo_t *, void *))action.handler)(number, info, context);
    thread = current_thread(); /* the handler may have forked */
  }
  if (thread) set_sigsys_blocked(thread, *mask_in(context) & SIGSYS_BIT);
  *mask_in(context) &= ~SIGSYS_BIT;
}

/* Stays in place of the program's SIGSYS handler where a call may have been intercepted just before
 * the process was let go. Its seccomp filter may be in force, so this makes no call to get there.
 */
static void on_late_sigsys(int number, siginfo_t *info, void *frame) {
  void *handler = main_process.handlers.of[SIGSYS].handler;
  if (info->si_code == SYS_USER_DISPATCH_CODE) {
    ((ucontext_t *)frame)->uc_mcontext.gregs[REG_RIP] -= SYSCALL_BYTES;
  } else if (is_function(handler)) {
    ((void (*)(int, siginfo_t *, void *))handler)(number, info, frame);
  } else if (handler == SIG_DFL || info->si_code == SYS_SECCOMP_CODE) {
    set_disposition(SIGSYS, SIG_DFL);
    if (queue_again(number, info) < 0) __builtin_trap();
  }
}

static void on_signal(int number, siginfo_t *info, void *frame) {
  greg_t *regs = ((ucontext_t *)frame)->uc_mcontext.gregs;
  bool intercepted = number == SIGSYS && info->si_code == SYS_USER_DISPATCH_CODE;
  bool trapped = number == SIGSYS && info->si_code == SYS_SECCOMP_CODE;
  struct thread *thread = LOAD(main_process.released) && intercepted ? NULL : current_thread();
  if (!thread || !thread->busy) leave_stub(regs);
  if (intercepted && !thread) {
    regs[REG_RIP] -= SYSCALL_BYTES;
  } else if (intercepted) {
    intercept(thread, info, frame);
  } else if (thread && number == SIGSYS && thread->sigsys_blocked && !trapped) {
    thread->sigsys_info = *info;
    thread->sigsys_pending = true;
  } else {
    if (thread && trapped) note_trap(thread, info, regs);
    if (!thread || !postpone(thread, number, info, frame)) run_handler(thread, number, info, frame);
  }
}

/* Returns the mask that the kernel may have. */
uint64_t signals_take_mask(struct thread *thread, uint64_t mask) {
  thread->sigsys_blocked = mask & SIGSYS_BIT;
  return mask & ~SIGSYS_BIT;
}

static void take_over(struct thread *thread, int number) {
  struct kernel_sigaction *kept = &thread->process->handlers.of[number];
  kernel(SYS_rt_sigaction, number, 0, kept, MASK_BYTES);
  if (number == SIGSYS || is_function(kept->handler)) install(number, kept);
}

/* Takes over SIGSYS as execve left it. */
void signals_start(struct thread *thread) {
  uint64_t sigsys = SIGSYS_BIT, mask = 0;
  take_over(thread, SIGSYS);
  kernel(SYS_rt_sigprocmask, SIG_UNBLOCK, &sigsys, &mask, MASK_BYTES);
  signals_take_mask(thread, mask);
}

/* Takes over the handlers of a process that is running already. */
void signals_adopt(struct thread *thread) {
  for (int number = 1; number <= SIGNAL_COUNT; number++) take_over(thread, number);
}

void signals_hand_back(struct thread *thread) {
  for (int number = 1; number <= SIGNAL_COUNT; number++) {
    struct kernel_sigaction now = {0}, wanted = thread->process->handlers.of[number];
    kernel(SYS_rt_sigaction, number, 0, &now, MASK_BYTES);
    if (number == SIGSYS && LOAD(thread->process->threads) > 1) {
      wanted.handler = on_late_sigsys;
      wanted.flags |= SA_SIGINFO | SA_RESTORER;
      if (!wanted.restorer) wanted.restorer = return_from_signal;
    }
    if (now.handler == on_signal) kernel(SYS_rt_sigaction, number, &wanted, 0, MASK_BYTES);
  }
  if (thread->sigsys_blocked) {
    change_mask(SIG_BLOCK, SIGSYS_BIT);
    thread->resume_mask |= SIGSYS_BIT;
  }
}

/* Follows the kernel after CLONE_CLEAR_SIGHAND. */
void signals_reset(struct thread *thread) {
  for (int number = 1; number <= SIGNAL_COUNT; number++)
    if (is_function(thread->process->handlers.of[number].handler))
      thread->process->handlers.of[number] = (struct kernel_sigaction){0};
  install(SIGSYS, &thread->process->handlers.of[SIGSYS]);
}

/* Returns whether a signal was waiting already. */
bool signals_hold(struct thread *thread) {
  /* If a seccomp filter raises SIGSYS while that is blocked, the process dies. */
  uint64_t all = has_mark(thread, MARK_FILTERED) ? ~SIGSYS_BIT : ALL_SIGNALS, before = 0;
  kernel(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, MASK_BYTES);
  if (thread->held) return true;
  thread->resume_mask = before;
  thread->held = 1;
  return false;
}

/* Leaves the runtime where it was entered by a function call, on the program's own stack. */
void signals_release(struct thread *thread) {
  thread->busy = 0;
  if (!thread->held) return;
  thread->held = 0;
  change_mask(SIG_SETMASK, thread->resume_mask);
}

/* The next program inherits a blocked or ignored SIGSYS, so for a moment the kernel must know. */
void signals_before_exec(struct thread *thread) {
  if (thread->sigsys_blocked) change_mask(SIG_BLOCK, SIGSYS_BIT);
  if (thread->process->handlers.of[SIGSYS].handler == SIG_IGN) set_disposition(SIGSYS, SIG_IGN);
}

void signals_after_failed_exec(struct thread *thread) {
  signals_hold(thread);
  thread->resume_mask &= ~SIGSYS_BIT;
  install(SIGSYS, &thread->process->handlers.of[SIGSYS]);
}

long run_sigaction(struct thread *thread) {
  const uint64_t *args = thread->call.args;
  int number = args[0];
  struct kernel_sigaction wanted;
  if (args[3] != MASK_BYTES) return -EINVAL;
  if (args[1] && !readable(args[1], sizeof wanted)) return -EFAULT;
  if (args[1]) wanted = *(struct kernel_sigaction *)args[1];
  bool asks = args[2] || !args[1] || number < 1 || number > SIGNAL_COUNT;
  long result = asks ? kernel(SYS_rt_sigaction, number, 0, args[2], MASK_BYTES) : 0;
  if (result < 0) return result;
  struct kernel_sigaction *kept = &thread->process->handlers.of[number], *old = (void *)args[2];
  if (old && old->handler == on_signal) *old = *kept;
  if (!args[1]) return 0;
  /* Another thread's wrapper may read the entry at any time: it must hold a function by then. */
  if (is_function(wanted.handler)) *kept = wanted;
  result = install(number, &wanted);
  *kept = wanted;
  return result;
}
