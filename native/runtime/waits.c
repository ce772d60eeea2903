/* Waits on a stage, in virtual time.
 *
 * The supervisor moves that time on when every thread waits, and holds it while it is slow itself.
 * A thread's part is to say in its channel until when it waits, and to wait in slices, so that it
 * notices. The program sees one call, with the result that the kernel would have given. */
#include "runtime.h"

#include <linux/futex.h>
#include <sys/socket.h>
#include <sys/time.h>

#define SHORTEST_SLICE (2 * MILLISECOND)
#define LONGEST_SLICE (50 * MILLISECOND)
#define MICROSECOND 1000L
#define SELECT_SETS 3
#define MAX_SELECTED (1 << 20)

enum form { UNTIMED, UNKNOWN, MILLISECONDS, TIMESPEC, TIMEVAL };

/* Where a call has its timeout, and what it does with it. */
struct timeout {
  enum form form;
  int argument;
  long expiry; /* the result that says that the time is over */
  bool absolute;
  clockid_t clock;    /* of an absolute one */
  uint64_t remainder; /* where the call stores the time that is left */
};

static int64_t virtual_now(void) {
  int64_t lease = LOAD(ring->lease); /* first, since the supervisor sets it last */
  int64_t now = read_clock(CLOCK_REALTIME) + LOAD(ring->ahead);
  return MIN(now, lease);
}

int64_t time_ahead(void) {
  return LOAD(ring->lease) ? virtual_now() - read_clock(CLOCK_REALTIME) : 0;
}

static struct timeout of_sleep(const uint64_t *args) {
  clockid_t clock = args[0];
  bool absolute = args[1] & TIMER_ABSTIME;
  bool known = clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC ||
               (!absolute && (clock == CLOCK_BOOTTIME || clock == CLOCK_TAI));
  return (struct timeout){known ? TIMESPEC : UNKNOWN, 2, 0, absolute, clock,
                          absolute ? 0 : args[3]};
}

static struct timeout of_futex(const uint64_t *args) {
  int command = args[1] & FUTEX_CMD_MASK;
  bool known = command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET;
  clockid_t clock = args[1] & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC;
  return (struct timeout){known ? TIMESPEC : UNKNOWN,   3,     -ETIMEDOUT,
                          command == FUTEX_WAIT_BITSET, clock, 0};
}

static struct timeout of_socket(int fd, int option) {
  struct timeval limit = {0};
  kernel(SYS_getsockopt, fd, SOL_SOCKET, option, &limit, &(socklen_t){sizeof limit});
  return (struct timeout){.form = limit.tv_sec || limit.tv_usec ? UNKNOWN : UNTIMED};
}

static struct timeout timeout_of(const struct call *call) {
  const uint64_t *args = call->args;
  switch (call->number) {
  case SYS_nanosleep: return (struct timeout){TIMESPEC, 0, .remainder = args[1]};
  case SYS_clock_nanosleep: return of_sleep(args);
  case SYS_futex: return of_futex(args);
  case SYS_poll: return (struct timeout){MILLISECONDS, .argument = 2};
  case SYS_ppoll: return (struct timeout){TIMESPEC, 2, .remainder = args[2]};
  case SYS_select: return (struct timeout){TIMEVAL, 4, .remainder = args[4]};
  case SYS_pselect6: return (struct timeout){TIMESPEC, 4, .remainder = args[4]};
  case SYS_epoll_wait:
  case SYS_epoll_pwait: return (struct timeout){MILLISECONDS, .argument = 3};
  case SYS_epoll_pwait2: return (struct timeout){TIMESPEC, .argument = 3};
  case SYS_rt_sigtimedwait: return (struct timeout){TIMESPEC, 2, .expiry = -EAGAIN};
  case SYS_recvmmsg:
    return args[4] ? (struct timeout){.form = UNKNOWN} : of_socket(args[0], SO_RCVTIMEO);
  case SYS_flock:
  case SYS_fcntl:
  case SYS_semop: return (struct timeout){.form = UNTIMED};
  }
  switch (call->row->family) {
  case FAMILY_WAIT:
  case FAMILY_OPEN: return (struct timeout){.form = UNTIMED};
  case FAMILY_READ:
  case FAMILY_RECEIVE:
  case FAMILY_ACCEPT: return of_socket(args[0], SO_RCVTIMEO);
  case FAMILY_WRITE:
  case FAMILY_SEND: return of_socket(args[0], SO_SNDTIMEO);
  default: return (struct timeout){.form = UNKNOWN};
  }
}

/* In nanoseconds. It is 0 for what the kernel should judge, such as a bad pointer. */
static int64_t length_of(const struct call *call, const struct timeout *timeout) {
  uint64_t given = call->args[timeout->argument];
  if (timeout->form == UNKNOWN) return 0;
  if (timeout->form == MILLISECONDS) return (int)given < 0 ? FOR_EVER : (int)given * MILLISECOND;
  if (timeout->form == UNTIMED || !given) return FOR_EVER;
  if (!readable(given, sizeof(struct timespec))) return 0;
  struct timespec time = *(struct timespec *)given;
  long unit = timeout->form == TIMEVAL ? MICROSECOND : 1;
  if (time.tv_sec < 0 || time.tv_nsec < 0 || time.tv_nsec >= SECOND / unit) return 0;
  if (time.tv_sec > UINT32_MAX) return FOR_EVER;
  int64_t length = time.tv_sec * SECOND + time.tv_nsec * unit;
  if (timeout->absolute) length -= read_clock(timeout->clock);
  return MAX(length, 0);
}

/* A timeval has the same layout. */
static struct timespec in_form(enum form form, int64_t time) {
  return (struct timespec){time / SECOND, time % SECOND / (form == TIMEVAL ? MICROSECOND : 1)};
}

static long run_slice(struct thread *thread, const struct timeout *timeout, int64_t length) {
  uint64_t args[6];
  memcpy(args, thread->call.args, sizeof args);
  struct timespec time =
      in_form(timeout->form, length + (timeout->absolute ? read_clock(timeout->clock) : 0));
  args[timeout->argument] =
      timeout->form == MILLISECONDS ? (length + MILLISECOND - 1) / MILLISECOND : (long)&time;
  return call_kernel(thread, thread->call.number, args);
}

/* select empties its sets when a slice is over, so they are kept in the thread's buffer. */
static bool copy_sets(struct thread *thread, bool back) {
  const struct call *call = &thread->call;
  uint32_t count = call->args[0];
  if ((call->number != SYS_select && call->number != SYS_pselect6) || !count) return true;
  size_t size = (count + 63UL) / 64 * sizeof(uint64_t);
  char *kept = count <= MAX_SELECTED ? reserve(thread, SELECT_SETS * size) : NULL;
  for (int i = 0; kept && i < SELECT_SETS; i++) {
    char *set = (char *)call->args[1 + i];
    if (set && !readable((uint64_t)set, size)) return false;
    if (set) memcpy(back ? set : kept + i * size, back ? kept + i * size : set, size);
  }
  return kept;
}

static long run_slices(struct thread *thread, const struct timeout *timeout, int64_t deadline) {
  int64_t began = read_clock(CLOCK_MONOTONIC);
  for (bool first = true;; first = false) {
    /* The last look is taken after the deadline, so nothing that came in time is missed. */
    int64_t left = deadline - virtual_now(), waited = read_clock(CLOCK_MONOTONIC) - began;
    int64_t slice = MIN(MAX(waited / 8, SHORTEST_SLICE), LONGEST_SLICE);
    if (left < slice) slice = left <= 0 ? 0 : first ? left : MAX(left, MILLISECOND / 4);
    long result = run_slice(thread, timeout, slice);
    /* A signal came between two slices. The kernel restarts none of these calls after a handler. */
    if (result == RESTART && !first) return -EINTR;
    if (result != timeout->expiry || left <= 0) return result;
    copy_sets(thread, true);
  }
}

/* What the call's own mask keeps out must not get in between two slices. */
static long run_slices_masked(struct thread *thread, const struct timeout *timeout,
                              int64_t deadline) {
  if (signals_hold(thread)) return RESTART;
  uint64_t own = thread->resume_mask, both = own | thread->call.mask;
  thread->held = 0;
  kernel(SYS_rt_sigprocmask, SIG_SETMASK, &both, 0, MASK_BYTES);
  long result = run_slices(thread, timeout, deadline);
  bool signalled = signals_hold(thread);
  thread->resume_mask = own;
  if (signalled) return result;
  thread->held = 0;
  kernel(SYS_rt_sigprocmask, SIG_SETMASK, &own, 0, MASK_BYTES);
  return result;
}

static void store_remainder(const struct call *call, const struct timeout *timeout, long result,
                            int64_t left) {
  bool sleeps = call->number == SYS_nanosleep || call->number == SYS_clock_nanosleep;
  if (!timeout->remainder || result == RESTART || (sleeps && result != -EINTR)) return;
  /* The kernel writes there first, to tell whether that can be done. */
  if (kernel(SYS_clock_gettime, CLOCK_MONOTONIC, timeout->remainder) == 0)
    *(struct timespec *)timeout->remainder = in_form(timeout->form, MAX(left, 0));
}

/* `masked` says that the call waits under the signal mask in its `mask`. */
long run_in_virtual_time(struct thread *thread, bool masked) {
  struct call *call = &thread->call;
  if (!LOAD(ring->lease)) return call_kernel(thread, call->number, call->args);
  struct channel *channel = &ring->channels[thread->slot];
  struct timeout timeout = timeout_of(call);
  int64_t length = length_of(call, &timeout);
  bool sliced = length && length != FOR_EVER && copy_sets(thread, false);
  int64_t deadline = sliced ? virtual_now() + length : length == FOR_EVER ? FOR_EVER : 0;
  INCREMENT(channel->calls);
  STORE(channel->deadline, deadline);
  long result = !sliced  ? call_kernel(thread, call->number, call->args)
                : masked ? run_slices_masked(thread, &timeout, deadline)
                         : run_slices(thread, &timeout, deadline);
  if (!LOAD(thread->process->released)) STORE(channel->deadline, 0);
  if (sliced) store_remainder(call, &timeout, result, deadline - virtual_now());
  return result;
}
