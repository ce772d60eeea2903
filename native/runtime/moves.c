/* Reads and writes of regular files: at which offset a call worked, whether somebody else has
 * changed the file, and whether a read may refer to its snapshot. Descriptors are shared and
 * appended to, so an offset is asked of the kernel unless nobody else can have moved it. */
#include "runtime.h"

#include <linux/fs.h>

#define TIMELY (20 * MILLISECOND)
#define SLOW_WRITE (500 * MILLISECOND)
#define NO_APPEND 0x20 /* RWF_NOAPPEND */

static int descriptor_for(const struct call *call, enum side side) {
  return call->args[find_argument(call, side == SIDE_TARGET ? CAPTURE_FD : CAPTURE_SOURCE)];
}

/* Whether the call names its offset, as opposed to using and moving the descriptor's position. */
static bool given_offset(const struct call *call, enum side side, int64_t moved, int64_t *offset) {
  int given = side == SIDE_TARGET ? find_argument(call, CAPTURE_OFFSET) : -1;
  if (given >= 0 && (*offset = call->args[given]) >= 0) return true;
  int kept = find_argument(call, side == SIDE_TARGET ? CAPTURE_POSITION : CAPTURE_SOURCE_POSITION);
  if (kept < 0 || !call->args[kept]) return false;
  *offset = readable(call->args[kept], sizeof moved) ? *(int64_t *)call->args[kept] - moved : -1;
  return true;
}

/* Where the call's bytes begin, given that it has moved `moved` of them so far. */
int64_t offset_of(const struct call *call, enum side side, int64_t moved) {
  int64_t offset;
  if (given_offset(call, side, moved, &offset)) return offset;
  const struct descriptor *known = call->files[side].known;
  if (knows_position(known)) return known->position;
  return kernel(SYS_lseek, descriptor_for(call, side), 0, SEEK_CUR) - moved;
}

static void advance(struct call *call, enum side side) {
  const struct file_use *file = &call->files[side];
  int64_t unused;
  if (file->known && !given_offset(call, side, 0, &unused))
    file->known->position = file->offset + call->record.result;
}

static void note_outside_change(struct thread *thread, struct file_use *file) {
  if (same_content(&file->stat)) return;
  /* Without the lock, a recorded writer may not have had its say yet. */
  if (!thread->call.on_file || file != &thread->call.files[SIDE_TARGET]) {
    if (!thread->call.lock) lock_file(thread, &file->stat);
    if (!examine(thread, file, file->fd) || same_content(&file->stat)) return;
  }
  file->changed = true;
  set_version(&file->stat, false);
}

/* A transfer may block on its other end, so it does not lock its source. */
void before_read(struct thread *thread, enum side side) {
  struct file_use *file = &thread->call.files[side];
  if (!identify(thread, file, descriptor_for(&thread->call, side))) return;
  if (side == SIDE_SOURCE || is_stream_file(&file->stat)) return;
  lock_file(thread, &file->stat);
  thread->call.on_file = true;
}

/* Times only move on, so a file that is as expected after the read was so during it. */
void after_read(struct thread *thread, enum side side) {
  struct call *call = &thread->call;
  struct file_use *file = &call->files[side];
  if (!file->regular) return;
  file->offset = offset_of(call, side, call->record.result);
  advance(call, side);
  if (is_stream_file(&file->stat) || was_just_written(&file->stat)) return;
  if (!examine(thread, file, file->fd)) return;
  if (has_snapshot(&file->stat) && !is_mapped(&file->stat)) call->record.flags |= FLAG_REFERS;
  else note_outside_change(thread, file);
}

static bool appends(const struct call *call, const struct file_use *file) {
  struct descriptor *known = file->known;
  if (call->number == SYS_pwritev2 && (call->args[5] & (RWF_APPEND | NO_APPEND)))
    return call->args[5] & RWF_APPEND;
  uint32_t changes = LOAD(ring->flag_changes) + 1;
  if (known && known->flag_changes == changes) return known->appends;
  long flags = kernel(SYS_fcntl, file->fd, F_GETFL);
  bool found = flags > 0 && (flags & O_APPEND);
  if (known) {
    known->appends = found;
    known->flag_changes = changes;
  }
  return found;
}

/* vmsplice goes whichever way its pipe is open. */
static void note_direction(struct call *call) {
  if ((kernel(SYS_fcntl, call->args[0], F_GETFL) & O_ACCMODE) == O_RDONLY)
    call->record.flags |= FLAG_INWARD;
}

void before_write(struct thread *thread) {
  struct call *call = &thread->call;
  struct file_use *file = &call->files[SIDE_TARGET];
  if (call->number == SYS_vmsplice) note_direction(call);
  if (!identify(thread, file, descriptor_for(call, SIDE_TARGET))) return;
  bool writes = call->row->family == FAMILY_WRITE || call->row->family == FAMILY_TRANSFER;

  if (is_stream_file(&file->stat)) return;
  lock_file(thread, &file->stat);
  call->on_file = true;
  file->appends = writes && appends(call, file);
  if (writes && !file->appends) file->offset = offset_of(call, SIDE_TARGET, 0);
  /* A hole may be the program's, or else somebody has made the file longer. */
  bool known = writes && file->known && file->known->timely && was_just_written(&file->stat) &&
               file->offset <= file->stat.st_size;
  bool current = file->examined && same_content(&file->stat);
  if (!known && (current || examine(thread, file, file->fd))) {
    note_outside_change(thread, file);
    if (has_snapshot(&file->stat)) await_looks();
  }
  if (file->appends) file->offset = file->stat.st_size;
}

/* The kernel chose the place. If that is not the end that we know, somebody else has been at it. */
static void check_append(struct thread *thread, struct file_use *file) {
  int64_t offset;
  if (!thread->call.record.result || given_offset(&thread->call, SIDE_TARGET, 0, &offset)) return;
  offset = kernel(SYS_lseek, file->fd, 0, SEEK_CUR) - thread->call.record.result;
  if (offset == file->offset || offset < 0 || !examine(thread, file, file->fd)) return;
  file->changed = true;
  file->offset = file->stat.st_size = offset;
}

void after_write(struct thread *thread) {
  struct call *call = &thread->call;
  struct file_use *file = &call->files[SIDE_TARGET], after;
  long moved = call->record.result;
  if (!file->regular) return;
  bool writes = call->row->family == FAMILY_WRITE || call->row->family == FAMILY_TRANSFER;
  if (!call->on_file) { /* a standard stream */
    if (file->known) file->known->alone = 0;
    if (writes) file->offset = offset_of(call, SIDE_TARGET, moved);
    return;
  }
  if (file->appends) check_append(thread, file);
  if (writes && !moved) return;
  if (writes) advance(call, SIDE_TARGET);
  int64_t size = MAX(file->stat.st_size, file->offset + moved), now = read_clock(CLOCK_REALTIME);
  if (writes && file->known && file->known->timely && now - call->record.time < SLOW_WRITE) {
    set_written(&file->stat, size, now);
  } else if (examine(thread, &after, file->fd)) {
    set_version(&after.stat, false);
    if (writes && after.known)
      after.known->timely = after.stat.st_size == size && after.stat.st_blocks &&
                            (uint64_t)(now - nanoseconds(after.stat.st_mtim)) < TIMELY;
  }
}

/* A transfer's bytes never pass through the program, so fetch them from the source. A file
 * without blocks may be made anew for each reader. */
static void log_transferred(struct thread *thread) {
  const struct file_use *source = &thread->call.files[SIDE_SOURCE];
  for (long done = 0, got; done < thread->call.record.result; done += got) {
    size_t wanted = MIN((size_t)(thread->call.record.result - done), SCRATCH_BYTES);
    got = kernel(SYS_pread64, source->fd, thread->scratch, wanted, source->offset + done);
    if (got <= 0) return;
    log_part(thread, PART_DATA, 0, thread->scratch, got);
  }
}

void moves_log(struct thread *thread) {
  const struct call *call = &thread->call;
  enum family family = call->row->family;
  if (failed(call->record.result)) return;
  if (family != FAMILY_READ && family != FAMILY_WRITE && family != FAMILY_TRANSFER) return;
  for (int side = SIDE_TARGET; side <= SIDE_SOURCE; side++)
    if (call->files[side].regular)
      log_part(thread, PART_OFFSET, side, &call->files[side].offset, sizeof(int64_t));
  if (call->peeked)
    log_part(thread, PART_DATA, 0, thread->buffer, MIN(call->peeked, (size_t)call->record.result));
  else if (call->files[SIDE_SOURCE].regular && call->files[SIDE_SOURCE].stat.st_blocks &&
           !(call->record.flags & FLAG_REFERS))
    log_transferred(thread);
}
