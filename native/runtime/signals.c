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

#define SYS_USER_DISPATCH_CODE 2
#define SA_RESTORER 0x04000000
#define RED_ZONE 128
#define ALL_SIGNALS (~0ULL)
#define SIGSYS_BIT SIGNAL_BIT(SIGSYS)

static struct handlers process_handlers;

static uint64_t *mask_in(ucontext_t *context) { return (uint64_t *)&context->uc_sigmask; }

static void change_mask(int how, uint64_t mask) {
  kernel(SYS_rt_sigprocmask, how, &mask, 0, MASK_BYTES);
}

static void queue_again(int number, siginfo_t *info) {
  kernel(SYS_rt_tgsigqueueinfo, kernel(SYS_getpid), kernel(SYS_gettid), number, info);
}

static bool is_function(void *handler) { return handler != SIG_DFL && handler != SIG_IGN; }

static bool within(greg_t address, const void *start, const void *end) {
  return address >= (greg_t)start && address < (greg_t)end;
}

static void set_disposition(int number, void *handler) {
  struct kernel_sigaction action = {.handler = handler};
  kernel(SYS_rt_sigaction, number, &action, 0, MASK_BYTES);
}

static void on_signal(int number, siginfo_t *info, void *frame);

static long install(int number, const struct kernel_sigaction *wanted) {
  struct kernel_sigaction real = *wanted;
  if (number == SIGSYS) real.flags = SA_ONSTACK | SA_RESTART;
  if (number == SIGSYS || is_function(wanted->handler)) {
    real.handler = on_signal;
    real.flags = (real.flags | SA_SIGINFO | SA_RESTORER) & ~(uint64_t)SA_RESETHAND;
    real.restorer = return_from_signal;
    real.mask = ALL_SIGNALS;
  }
  return kernel(SYS_rt_sigaction, number, &real, 0, MASK_BYTES);
}

/* The call itself runs after this handler has returned, on the thread's runtime stack. */
static void intercept(struct thread *thread, ucontext_t *context) {
  greg_t *regs = context->uc_mcontext.gregs;
  if (regs[REG_RAX] == SYS_rt_sigreturn) {
    regs[REG_RIP] = (greg_t)return_from_signal;
    return;
  }
  memcpy(thread->regs, regs, sizeof thread->regs);
  thread->busy = 1;
  /* If we left the alternate stack, the kernel would put the next frame over the live ones. */
  char *alternate = context->uc_stack.ss_sp;
  bool stay = within(regs[REG_RSP], alternate, alternate + context->uc_stack.ss_size);
  regs[REG_RSP] = stay ? (regs[REG_RSP] - RED_ZONE) & -16 : (greg_t)thread;
  regs[REG_RDI] = (greg_t)thread;
  regs[REG_RIP] = (greg_t)enter_runtime;
}

/* Returns false if the thread is in the program's own code, where the handler may run at once. */
static bool postpone(struct thread *thread, int number, siginfo_t *info, ucontext_t *context) {
  greg_t *regs = context->uc_mcontext.gregs;
  if (within(regs[REG_RIP], leave_runtime, leave_end)) {
    memcpy(regs, thread->regs, (REG_EFL + 1) * sizeof *regs);
    thread->busy = 0;
  } else if (thread->busy) {
    if (within(regs[REG_RIP], gate_check, gate_done)) regs[REG_RIP] = (greg_t)gate_restart;
    thread->resume_mask = *mask_in(context);
    thread->held = 1;
    *mask_in(context) = ALL_SIGNALS;
  } else {
    return false;
  }
  queue_again(number, info);
  return true;
}

static void set_sigsys_blocked(struct thread *thread, bool blocked) {
  thread->sigsys_blocked = blocked;
  if (!blocked && thread->sigsys_pending) {
    thread->sigsys_pending = false;
    queue_again(SIGSYS, &thread->sigsys_info);
  }
}

static void run_handler(struct thread *thread, int number, siginfo_t *info, ucontext_t *context) {
  struct kernel_sigaction *kept = &(thread ? thread->handlers : &process_handlers)->of[number];
  struct kernel_sigaction action = *kept;
  uint64_t during = *mask_in(context) | action.mask;
  if (!(action.flags & SA_NODEFER)) during |= SIGNAL_BIT(number);
  if (thread) {
    if (thread->has_frame_mask) *mask_in(context) = thread->frame_mask;
    thread->has_frame_mask = false;
    if (thread->sigsys_blocked) *mask_in(context) |= SIGSYS_BIT;
    if (during & SIGSYS_BIT) thread->sigsys_blocked = true;
  }
  if (action.handler == SIG_DFL) {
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

static void on_signal(int number, siginfo_t *info, void *frame) {
  struct thread *thread = current_thread();
  if (thread && number == SIGSYS && info->si_code == SYS_USER_DISPATCH_CODE) {
    intercept(thread, frame);
  } else if (thread && number == SIGSYS && thread->sigsys_blocked) {
    thread->sigsys_info = *info;
    thread->sigsys_pending = true;
  } else if (!thread || !postpone(thread, number, info, frame)) {
    run_handler(thread, number, info, frame);
  }
}

/* Takes over SIGSYS as execve left it. */
void signals_start(struct thread *thread) {
  uint64_t sigsys = SIGSYS_BIT, mask = 0;
  thread->handlers = &process_handlers;
  kernel(SYS_rt_sigaction, SIGSYS, 0, &process_handlers.of[SIGSYS], MASK_BYTES);
  install(SIGSYS, &process_handlers.of[SIGSYS]);
  kernel(SYS_rt_sigprocmask, SIG_BLOCK, 0, &mask, MASK_BYTES);
  thread->sigsys_blocked = mask & sigsys;
  change_mask(SIG_UNBLOCK, sigsys);
}

/* Follows the kernel after CLONE_CLEAR_SIGHAND. */
void signals_reset(struct thread *thread) {
  for (int number = 1; number <= SIGNAL_COUNT; number++)
    if (is_function(thread->handlers->of[number].handler))
      thread->handlers->of[number] = (struct kernel_sigaction){0};
  install(SIGSYS, &thread->handlers->of[SIGSYS]);
}

void signals_hold(struct thread *thread) {
  uint64_t all = ALL_SIGNALS, before = 0;
  kernel(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, MASK_BYTES);
  if (!thread->held) thread->resume_mask = before;
  thread->held = 1;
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
  if (thread->handlers->of[SIGSYS].handler == SIG_IGN) set_disposition(SIGSYS, SIG_IGN);
}

void signals_after_failed_exec(struct thread *thread) {
  signals_hold(thread);
  thread->resume_mask &= ~SIGSYS_BIT;
  install(SIGSYS, &thread->handlers->of[SIGSYS]);
}

long run_sigaction(struct thread *thread) {
  const uint64_t *args = thread->call.args;
  int number = args[0];
  struct kernel_sigaction wanted, before;
  if (args[3] != MASK_BYTES) return -EINVAL;
  if (args[1] && !readable(args[1], sizeof wanted)) return -EFAULT;
  if (args[1]) wanted = *(struct kernel_sigaction *)args[1];
  long result =
      kernel(SYS_rt_sigaction, number, 0, args[2] ? (void *)args[2] : &before, MASK_BYTES);
  if (result < 0) return result;
  struct kernel_sigaction *kept = &thread->handlers->of[number], *old = (void *)args[2];
  if (old && old->handler == on_signal) *old = *kept;
  if (!args[1]) return 0;
  /* Another thread's wrapper may read the entry at any time: it must hold a function by then. */
  if (is_function(wanted.handler)) *kept = wanted;
  result = install(number, &wanted);
  *kept = wanted;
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
  long result = gate(thread, call->number, call->args);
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
  long result = gate(thread, call->number, call->args);
  /* Only the temporary mask lets the postponed signal in; its handler then restores the old one. */
  if (masked && result == -EINTR && thread->held) {
    thread->frame_mask = thread->resume_mask;
    thread->has_frame_mask = true;
    thread->resume_mask = call->mask;
  }
  return result;
}
