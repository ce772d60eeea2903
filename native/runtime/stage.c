/* On a stage, a thread stops at watched calls and does what the supervisor answers. */
#include "runtime.h"

#include <linux/futex.h>
#include <sys/time.h>

#define RANDOM_DEVICE 0x108
#define URANDOM_DEVICE 0x109
#define TIMER_ABSOLUTE 1
#define YEAR_2001 1000000000L

static bool is_watched(long number, enum watch watch) {
  return on_stage && (unsigned long)number < RING_WATCHED && (ring->watched[number] & watch);
}

static const struct answer *commit_and_wait(struct thread *thread) {
  struct channel *channel = &ring->channels[thread->slot];
  uint32_t answered = LOAD(channel->answered);
  thread->draft.flags |= FLAG_WAITS;
  log_commit(thread);
  if (!await_change(&channel->answered, answered)) kernel(SYS_exit_group, 1);
  return &store->desks[thread->slot].answer;
}

/* Publishes a finished call. The thread waits here if the call might be the scene's last, or if a
 * peer has to move next. */
void stage_commit(struct thread *thread, long number) {
  if (!on_stage) {
    log_commit(thread);
    unlock_file(thread);
    return;
  }
  if (thread->draft.flags & FLAG_REFUSED)
    log_part(thread, PART_OFFSET, SIDE_SOURCE, thread->call.range, sizeof thread->call.range);
  const struct call *call = &thread->call;
  bool writes = call->row && call->row->family == FAMILY_WRITE;
  bool on_stream = writes ? S_ISSOCK(call->files[SIDE_TARGET].stat.st_mode) : !call->on_file;
  bool waits =
      is_watched(number, WATCH_AFTER) || (is_watched(number, WATCH_AFTER_STREAM) && on_stream);
  if (waits) commit_and_wait(thread);
  else log_commit(thread);
  unlock_file(thread);
}

static void begin_question(struct thread *thread, enum record_flag kind) {
  log_begin(thread, &thread->call.record);
  thread->draft.id = LOAD(ring->next_id) - 1;
  thread->draft.time = read_clock(CLOCK_REALTIME);
  thread->draft.flags |= kind;
  capture_inputs(thread, false);
}

/* Returns whether the supervisor gave a result. */
static bool ask(struct thread *thread) {
  struct call *call = &thread->call;
  bool fault = false;
  for (;;) {
    const struct answer *answer = commit_and_wait(thread);
    if (answer->action == ANSWER_PROCEED) return false;
    uint64_t to = call->args[answer->argument % 6] + answer->offset;
    if (readable(to, answer->size)) memcpy((void *)to, answer->data, answer->size);
    else fault = true;
    if (answer->action != ANSWER_PIECE) {
      call->record.result = fault ? -EFAULT : answer->result;
      call->record.flags |= answer->action == ANSWER_REFUSE ? FLAG_REFUSED : FLAG_ANSWERED;
      return true;
    }
    log_note(thread, NOTE_NEXT, 0);
  }
}

static bool is_guarded(const struct stat *stat) {
  if (S_ISCHR(stat->st_mode))
    return stat->st_rdev == RANDOM_DEVICE || stat->st_rdev == URANDOM_DEVICE;
  if (S_ISREG(stat->st_mode) && stat->st_dev == ring->proc_device) return true;
  size_t low = 0, high = S_ISREG(stat->st_mode) ? MIN(ring->guarded_count, RING_GUARDED) : 0;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (ring->guarded[middle] == stat->st_ino) return true;
    if (ring->guarded[middle] < stat->st_ino) low = middle + 1;
    else high = middle;
  }
  return false;
}

/* Whether the call takes bytes from a random device, /proc, or a file with unknown ranges. */
bool reads_guarded(const struct call *call) {
  enum family family = call->row->family;
  if (family != FAMILY_READ && family != FAMILY_MAP && family != FAMILY_TRANSFER) return false;
  int fd = call->args[find_argument(call, family == FAMILY_TRANSFER ? CAPTURE_SOURCE : CAPTURE_FD)];
  struct stat stat;
  return kernel(SYS_fstat, fd, &stat) == 0 && is_guarded(&stat);
}

/* Adds the range that a read would cover: its offset and its length. */
static void describe_range(struct thread *thread) {
  struct call *call = &thread->call;
  int64_t *range = call->range;
  if (call->row->family == FAMILY_MAP) {
    range[0] = call->args[5];
    range[1] = call->args[1];
  } else if (call->row->family == FAMILY_TRANSFER) {
    range[0] = offset_of(call, SIDE_SOURCE, 0);
    range[1] = call->args[transfer_size_argument(call)];
  } else {
    range[0] = offset_of(call, SIDE_TARGET, 0);
    range[1] = call->args[2];
    const uint64_t (*vector)[2] = (void *)call->args[1];
    if (call->row->capture[1] == CAPTURE_IOV_OUT) {
      size_t count = readable(call->args[1], call->args[2] * sizeof *vector) ? call->args[2] : 0;
      for (range[1] = 0; count--;) range[1] += vector[count][1];
    }
  }
  log_part(thread, PART_OFFSET, SIDE_SOURCE, range, sizeof call->range);
}

/* The program will compute deadlines from the time it was just told. */
static void note_clock_shift(struct thread *thread) {
  const struct call *call = &thread->call;
  clockid_t clock = call->number == SYS_clock_gettime ? (clockid_t)call->args[0] : CLOCK_REALTIME;
  if (clock == CLOCK_REALTIME_COARSE) clock = CLOCK_REALTIME;
  if (clock == CLOCK_MONOTONIC_COARSE) clock = CLOCK_MONOTONIC;
  if (failed(call->record.result) || (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC)) return;
  int64_t told = call->record.result * SECOND;
  if (call->number == SYS_clock_gettime) {
    const struct timespec *time = (void *)call->args[1];
    told = time->tv_sec * SECOND + time->tv_nsec;
  } else if (call->number == SYS_gettimeofday) {
    const struct timeval *time = (void *)call->args[0];
    if (!time) return;
    told = time->tv_sec * SECOND + time->tv_usec * 1000;
  }
  thread->clock_shift[clock] = told - read_clock(clock) - time_ahead();
}

/* The supervisor may fill in the port that the kernel chose in the recording. */
static void own_address(struct call *call) {
  uint32_t size = call->args[2];
  if (size > sizeof call->address || !readable(call->args[1], size)) return;
  call->args[1] = (uint64_t)memcpy(call->address, (void *)call->args[1], size);
}

/* Returns whether the supervisor answered in the kernel's place. */
bool stage_before(struct thread *thread) {
  struct call *call = &thread->call;
  bool guarded = reads_guarded(call);
  if (!guarded && !is_watched(call->number, WATCH_BEFORE)) return false;
  begin_question(thread, FLAG_BEFORE);
  if (call->number == SYS_bind) own_address(call);
  if (guarded) describe_range(thread);
  if (!ask(thread)) return false;
  if (call->row->family == FAMILY_CLOCK) note_clock_shift(thread);
  if (call->number == SYS_read && call->record.result > 0)
    kernel(SYS_lseek, call->args[0], call->record.result, SEEK_CUR);
  return true;
}

void stage_amend(struct thread *thread) {
  if (!is_watched(thread->call.number, WATCH_AMEND) || failed(thread->call.record.result)) return;
  begin_question(thread, FLAG_AMEND);
  capture_outputs(thread);
  ask(thread);
}

/* Moves an absolute deadline from the program's clock to the kernel's. It is the last of `count`
 * timespecs that the argument points to. */
static void shift(struct thread *thread, int argument, size_t count) {
  struct call *call = &thread->call;
  size_t size = count * sizeof(struct timespec);
  if (!call->args[argument] || !readable(call->args[argument], size)) return;
  memcpy(call->deadline, (void *)call->args[argument], size);
  struct timespec *deadline = (struct timespec *)call->deadline + count - 1;
  bool disarms = !deadline->tv_sec && !deadline->tv_nsec;
  if (disarms || (uint64_t)deadline->tv_nsec >= SECOND || (uint64_t)deadline->tv_sec > UINT32_MAX)
    return;
  /* A timer's clock is not among the arguments, but no machine has been up since 1970. */
  clockid_t clock = deadline->tv_sec > YEAR_2001 ? CLOCK_REALTIME : CLOCK_MONOTONIC;
  int64_t time = deadline->tv_sec * SECOND + deadline->tv_nsec - thread->clock_shift[clock];
  time -= time_ahead() + (clock == CLOCK_REALTIME ? ring->realtime_shift : 0);
  if (time < 1) time = 1;
  *deadline = (struct timespec){time / SECOND, time % SECOND};
  call->args[argument] = (uint64_t)call->deadline;
}

void stage_shift_deadline(struct thread *thread) {
  const uint64_t *args = thread->call.args;
  switch (thread->call.number) {
  case SYS_futex:
    if ((args[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET) shift(thread, 3, 1);
    break;
  case SYS_clock_nanosleep:
    if (args[1] & TIMER_ABSOLUTE) shift(thread, 2, 1);
    break;
  case SYS_timer_settime:
  case SYS_timerfd_settime:
    if (args[1] & TIMER_ABSOLUTE) shift(thread, 2, 2);
    break;
  }
}
