/* A free-running stage, for programs with too many threads to be followed call by call. Clocks and
 * randomness come from the kernel, and what the target's processes say to each other is not logged.
 * The supervisor's table says which calls those are. */
#include "runtime.h"

#include <sys/time.h>

static uint64_t *place_of(uint64_t hash) { return &ring->inner[hash % RING_INNER]; }

/* Whether the target made it for itself, with no name: a pipe, a memfd, an eventfd and the like.
 * Where two share a place in the table, the calls on the older one are logged. */
static bool is_inner(int fd) {
  struct stat stat;
  if (kernel(SYS_fstat, fd, &stat) < 0) return false;
  uint64_t hash = file_hash(stat.st_dev, stat.st_ino);
  return !(stat.st_mode & S_IFMT) || LOAD(*place_of(hash)) == hash;
}

static void note_inner(int fd) {
  struct stat stat;
  if (kernel(SYS_fstat, fd, &stat) < 0) return;
  uint64_t hash = file_hash(stat.st_dev, stat.st_ino);
  STORE(*place_of(hash), hash);
}

bool runs_free(const struct call *call) {
  uint8_t watch = (unsigned long)call->number < RING_WATCHED ? ring->watched[call->number] : 0;
  if (watch & WATCH_NEVER) return !reads_guarded(call);
  int position = watch & WATCH_OUTER_ONLY ? find_argument(call, CAPTURE_FD) : -1;
  return position >= 0 && is_inner(call->args[position]);
}

static void move(time_t *seconds, long *fraction, long unit) {
  int64_t time = *seconds * SECOND + *fraction * unit + ring->realtime_shift;
  *seconds = time / SECOND;
  *fraction = time % SECOND / unit;
}

/* The kernel has accepted the pointers. */
static void shift_realtime(struct call *call) {
  const uint64_t *args = call->args;
  if (call->number == SYS_time) {
    call->record.result = (read_clock(CLOCK_REALTIME) + ring->realtime_shift) / SECOND;
    if (args[0]) *(time_t *)args[0] = call->record.result;
  } else if (call->number == SYS_gettimeofday) {
    struct timeval *time = (void *)args[0];
    if (time) move(&time->tv_sec, &time->tv_usec, 1000);
  } else if ((int)args[0] == CLOCK_REALTIME || (int)args[0] == CLOCK_REALTIME_COARSE) {
    struct timespec *time = (void *)args[1];
    move(&time->tv_sec, &time->tv_nsec, 1);
  }
}

/* Returns whether the call has to be logged after all, since it brought a file or a connection. */
bool after_free_call(struct thread *thread) {
  struct call *call = &thread->call;
  if (failed(call->record.result)) return false;
  if (call->row->family == FAMILY_CLOCK) shift_realtime(call);
  if (call->number == SYS_memfd_create) note_inner(call->record.result);
  if (call->number == SYS_pipe || call->number == SYS_pipe2 || call->number == SYS_socketpair) {
    const int *ends = (void *)call->args[call->number == SYS_socketpair ? 3 : 0];
    note_inner(ends[0]);
    note_inner(ends[1]);
  }
  int *fds, count = passed(thread, &fds);
  if (count) descriptors_shared();
  for (int i = 0; i < count && call->row->family == FAMILY_RECEIVE; i++)
    if (!is_inner(fds[i])) return true;
  return false;
}
