/* Regular files: when to ask for a snapshot, when a read may refer to one, and at which offset a
 * call worked. Offsets are asked of the kernel, because descriptors are shared and appended to. */
#include "runtime.h"

#include <linux/fs.h>
#include <linux/limits.h>
#include <sys/mman.h>

/* File times move in ticks. Within one, a file can change again and look the same. */
#define TIMESTAMP_TICK (20 * MILLISECOND)

static bool examine(struct file_use *file, int fd) {
  file->fd = fd;
  file->regular = kernel(SYS_fstat, fd, &file->stat) == 0 && S_ISREG(file->stat.st_mode);
  return file->regular;
}

/* Where the call's bytes begin, given that it has moved `moved` of them so far. */
int64_t offset_of(const struct call *call, enum side side, int64_t moved) {
  int given = side == SIDE_TARGET ? find_argument(call, CAPTURE_OFFSET) : -1;
  if (given >= 0 && (int64_t)call->args[given] >= 0) return call->args[given];
  int kept = find_argument(call, side == SIDE_TARGET ? CAPTURE_POSITION : CAPTURE_SOURCE_POSITION);
  if (kept >= 0 && call->args[kept])
    return readable(call->args[kept], sizeof moved) ? *(int64_t *)call->args[kept] - moved : -1;
  int fd = call->args[find_argument(call, side == SIDE_TARGET ? CAPTURE_FD : CAPTURE_SOURCE)];
  return kernel(SYS_lseek, fd, 0, SEEK_CUR) - moved;
}

static void take_snapshot(struct thread *thread, uint64_t id, int dirfd, const char *path,
                          const struct file_use *file) {
  const struct timespec *changed = &file->stat.st_ctim;
  int64_t age = read_clock(CLOCK_REALTIME) - (changed->tv_sec * SECOND + changed->tv_nsec);
  bool settled = age > TIMESTAMP_TICK;
  set_version(&file->stat, settled);
  ask_snapshot(thread, id, dirfd, path, file, file->stat.st_size);
  if (!settled) await_looks();
}

/* Programs and libraries are stored whole, whatever their size. Returns whether this one was new.
 */
bool snapshot_program(struct thread *thread, uint64_t id, int dirfd, const char *path,
                      struct file_use *file) {
  *file = (struct file_use){.fd = path[0] ? -1 : dirfd};
  if (kernel(SYS_newfstatat, dirfd, path, &file->stat, AT_EMPTY_PATH) < 0) return false;
  file->regular = S_ISREG(file->stat.st_mode);
  if (!file->regular) return false;
  lock_file(thread, &file->stat);
  bool fresh = !has_snapshot(&file->stat);
  if (fresh) take_snapshot(thread, id, dirfd, path[0] ? path : NULL, file);
  unlock_file(thread);
  return fresh;
}

static uint64_t open_flags(const struct call *call) {
  switch (call->number) {
  case SYS_open: return call->args[1];
  case SYS_openat: return call->args[2];
  case SYS_creat: return O_CREAT | O_WRONLY | O_TRUNC;
  case SYS_openat2: return readable(call->args[2], 8) ? *(uint64_t *)call->args[2] : 0;
  default: return O_TMPFILE; /* memfd_create */
  }
}

static void before_open(struct thread *thread) {
  struct call *call = &thread->call;
  if (!(open_flags(call) & (O_CREAT | O_TRUNC))) return;
  int path = find_argument(call, CAPTURE_PATH);
  struct file_use *before = &call->files[SIDE_BEFORE];
  before->changed =
      kernel(SYS_newfstatat, dirfd_of(call, path), call->args[path], &before->stat, 0) == 0;
  look_before_change(thread);
}

/* A file that somebody else has changed must not take its old content along to a new name. */
static void before_change(struct thread *thread) {
  struct call *call = &thread->call;
  struct file_use *before = &call->files[SIDE_BEFORE];
  int path = find_argument(call, CAPTURE_PATH);
  look_before_change(thread);
  for (int round = 0; path >= 0 && round < 2; round++) { /* the second under the file's lock */
    before->changed = kernel(SYS_newfstatat, dirfd_of(call, path), call->args[path], &before->stat,
                             AT_SYMLINK_NOFOLLOW) == 0 &&
                      S_ISREG(before->stat.st_mode) && !same_content(&before->stat);
    if (!before->changed || round) break;
    lock_file(thread, &before->stat);
  }
  unlock_file(thread);
}

static void after_open(struct thread *thread) {
  struct call *call = &thread->call;
  struct file_use *file = &call->files[SIDE_TARGET];
  uint64_t flags = open_flags(call);
  bool created =
      (flags & O_TMPFILE) == O_TMPFILE || ((flags & O_CREAT) && !call->files[SIDE_BEFORE].changed);
  if (created) call->record.flags |= FLAG_CREATED;
  file->changed = true;
  if (!examine(file, call->record.result) || (flags & O_PATH) || is_stream_file(&file->stat))
    return;
  lock_file(thread, &file->stat);
  examine(file, file->fd);
  if ((created || (flags & O_TRUNC)) && file->stat.st_size == 0) {
    set_version(&file->stat, false);
  } else if (!same_version(&file->stat)) {
    call->record.flags |= FLAG_FRESH;
    int path = find_argument(call, CAPTURE_PATH);
    /* Files in /proc and /sys have no blocks, and their content is made as it is read. */
    if (file->stat.st_blocks && file->stat.st_size <= SNAPSHOT_WHOLE_BYTES && path >= 0)
      take_snapshot(thread, call->record.id, dirfd_of(call, path), (char *)call->args[path], file);
    else set_version(&file->stat, false);
  }
}

static void after_map(struct thread *thread) {
  struct call *call = &thread->call;
  struct file_use *file = &call->files[SIDE_TARGET];
  uint64_t length = call->args[1], protection = call->args[2], flags = call->args[3];
  if (!examine(file, call->args[4])) return;
  lock_file(thread, &file->stat);
  if (!has_snapshot(&file->stat)) {
    file->changed = true;
    if (file->stat.st_size <= SNAPSHOT_WHOLE_BYTES || (protection & PROT_EXEC)) {
      take_snapshot(thread, call->record.id, AT_FDCWD, NULL, file);
    } else {
      file->offset = call->args[5];
      ask_snapshot(thread, call->record.id, AT_FDCWD, NULL, file, length);
    }
  }
  if ((flags & MAP_SHARED) && (protection & PROT_WRITE)) {
    await_looks();
    set_version(&file->stat, false);
  }
}

static void before_use(struct thread *thread, enum side side, int fd, bool writes) {
  struct file_use *file = &thread->call.files[side];
  if (!examine(file, fd) || is_stream_file(&file->stat)) return;
  /* A transfer may block on its other end, so it does not lock its source. */
  if (side == SIDE_TARGET) {
    lock_file(thread, &file->stat);
    thread->call.on_file = true;
  }
  if (!same_content(&file->stat) && examine(file, fd) && !same_content(&file->stat)) {
    file->changed = true;
    set_version(&file->stat, false);
  }
  if (writes && has_snapshot(&file->stat)) await_looks();
}

static void after_read(struct call *call, enum side side) {
  struct file_use *file = &call->files[side];
  if (!file->regular) return;
  file->offset = offset_of(call, side, call->record.result);
  struct file_use now;
  if (has_snapshot(&file->stat) && examine(&now, file->fd) && has_snapshot(&now.stat))
    call->record.flags |= FLAG_REFERS;
}

static void after_write(struct call *call, int64_t moved) {
  struct file_use *file = &call->files[SIDE_TARGET], now;
  if (!file->regular || !examine(&now, file->fd)) return;
  file->offset = offset_of(call, SIDE_TARGET, moved);
  /* On a descriptor that appends, Linux ignores pwrite's offset. */
  if (find_argument(call, CAPTURE_OFFSET) >= 0 && now.stat.st_size == file->stat.st_size + moved &&
      moved > 0)
    file->offset = file->stat.st_size;
  set_version(&now.stat, false);
}

static bool is_reflink(const struct call *call) {
  return call->number == SYS_ioctl && (uint32_t)call->args[1] == FICLONE;
}

void files_before(struct thread *thread) {
  struct call *call = &thread->call;
  enum family family = is_reflink(call) ? FAMILY_RESIZE : call->row->family;
  switch (family) {
  case FAMILY_OPEN: before_open(thread); break;
  case FAMILY_CHANGE: before_change(thread); break;
  case FAMILY_TRANSFER:
    before_use(thread, SIDE_SOURCE, call->args[find_argument(call, CAPTURE_SOURCE)], false);
    __attribute__((fallthrough));
  case FAMILY_READ:
  case FAMILY_WRITE:
  case FAMILY_RESIZE:
    before_use(thread, SIDE_TARGET, call->args[find_argument(call, CAPTURE_FD)],
               family != FAMILY_READ);
    break;
  default: break;
  }
}

void files_after(struct thread *thread) {
  struct call *call = &thread->call;
  enum family family = is_reflink(call) ? FAMILY_RESIZE : call->row->family;
  if (!failed(call->record.result)) {
    if (family == FAMILY_OPEN) after_open(thread);
    if (family == FAMILY_MAP) after_map(thread);
    if (family == FAMILY_READ) after_read(call, SIDE_TARGET);
    if (family == FAMILY_TRANSFER) after_read(call, SIDE_SOURCE);
    if (family == FAMILY_WRITE || family == FAMILY_TRANSFER || family == FAMILY_RESIZE)
      after_write(call, call->record.result);
  }
  bool looked = family == FAMILY_CHANGE ||
                (family == FAMILY_OPEN && (open_flags(call) & (O_CREAT | O_TRUNC)));
  if (!looked) look_at_paths(thread);
}

/* A transfer's bytes never pass through the program, so fetch them from the source. */
static void log_transferred(struct thread *thread) {
  const struct file_use *source = &thread->call.files[SIDE_SOURCE];
  for (long done = 0, got; done < thread->call.record.result; done += got) {
    size_t wanted = MIN((size_t)(thread->call.record.result - done), SCRATCH_BYTES);
    got = kernel(SYS_pread64, source->fd, thread->scratch, wanted, source->offset + done);
    if (got <= 0) return;
    log_part(thread, PART_DATA, 0, thread->scratch, got);
  }
}

void files_log(struct thread *thread) {
  const struct call *call = &thread->call;
  enum family family = call->row->family;
  bool moved = !failed(call->record.result) &&
               (family == FAMILY_READ || family == FAMILY_WRITE || family == FAMILY_TRANSFER);
  for (int side = SIDE_TARGET; side <= SIDE_BEFORE; side++) {
    const struct file_use *file = &call->files[side];
    if (file->changed) log_part(thread, PART_STAT, side, &file->stat, sizeof file->stat);
    if (file->regular && moved)
      log_part(thread, PART_OFFSET, side, &file->offset, sizeof file->offset);
  }
  if (moved && call->files[SIDE_SOURCE].regular && !(call->record.flags & FLAG_REFERS))
    log_transferred(thread);
}
