/* Regular files as they are opened, mapped and renamed: when to ask for a snapshot. */
#include "runtime.h"

#include <linux/fs.h>
#include <sys/mman.h>

/* File times move in ticks. Within one, a file can change again and look the same. */
#define TIMESTAMP_TICK (20 * MILLISECOND)

static void take_snapshot(struct thread *thread, uint64_t id, int dirfd, const char *path,
                          const struct file_use *file) {
  bool settled = read_clock(CLOCK_REALTIME) - nanoseconds(file->stat.st_ctim) > TIMESTAMP_TICK;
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
  if (!file->regular || has_snapshot(&file->stat)) return false;
  lock_file(thread, &file->stat);
  bool fresh = !has_snapshot(&file->stat);
  /* Such as /proc/self/exe, which would lead the collector to its own. */
  bool is_own = fresh && (after_prefix(path, "/proc/") || after_prefix(path, "/dev/"));
  if (is_own) file->fd = kernel(SYS_openat, dirfd, path, O_PATH | O_CLOEXEC);
  if (fresh) take_snapshot(thread, id, dirfd, path[0] ? path : NULL, file);
  if (is_own && file->fd >= 0) kernel(SYS_close, file->fd);
  unlock_file(thread);
  return fresh;
}

/* A process has got a descriptor of this file, which was examined. Returns whether it is not as a
 * recorded process last saw or left it. The caller unlocks it. */
bool meet_file(struct thread *thread, uint64_t id, int dirfd, const char *path,
               struct file_use *file) {
  if (same_version(&file->stat) || is_stream_file(&file->stat)) return false;
  lock_file(thread, &file->stat);
  if (is_known(&file->stat)) examine(thread, file, file->fd); /* a writer may have been at it */
  if (same_version(&file->stat)) return false;
  /* Files in /proc and /sys have no blocks, and their content is made as it is read. */
  if (file->stat.st_blocks && file->stat.st_size <= SNAPSHOT_WHOLE_BYTES)
    take_snapshot(thread, id, dirfd, path, file);
  else set_version(&file->stat, false);
  return true;
}

uint64_t open_flags(const struct call *call) {
  switch (call->number) {
  case SYS_open: return call->args[1];
  case SYS_openat: return call->args[2];
  case SYS_creat: return O_CREAT | O_WRONLY | O_TRUNC;
  case SYS_openat2: return readable(call->args[2], 8) ? *(uint64_t *)call->args[2] : 0;
  default: return O_TMPFILE | O_RDWR; /* memfd_create */
  }
}

static bool look_up(const struct call *call, int argument, struct stat *stat, int flags) {
  return kernel(SYS_newfstatat, dirfd_of(call, argument), call->args[argument], stat, flags) == 0;
}

static void before_open(struct thread *thread) {
  struct call *call = &thread->call;
  if (!(open_flags(call) & (O_CREAT | O_TRUNC))) return;
  int path = find_argument(call, CAPTURE_PATH);
  struct file_use *before = &call->files[SIDE_BEFORE];
  before->changed = look_up(call, path, &before->stat, AT_SYMLINK_NOFOLLOW);
  look_before_change(thread, path, before->changed ? &before->stat : NULL);
  if (before->changed && S_ISLNK(before->stat.st_mode))
    before->changed = look_up(call, path, &before->stat, 0);
  if (!before->changed || (S_ISREG(before->stat.st_mode) && (open_flags(call) & O_TRUNC)))
    await_looks();
}

/* A file that somebody else has changed must not take its old content along to a new name. */
static void before_change(struct thread *thread) {
  struct call *call = &thread->call;
  struct file_use *before = &call->files[SIDE_BEFORE];
  int first = find_argument(call, CAPTURE_PATH);
  bool found = false;
  for (int i = 5; first >= 0 && i >= first; i--) {
    if (call->row->capture[i] != CAPTURE_PATH) continue;
    found = look_up(call, i, &before->stat, AT_SYMLINK_NOFOLLOW);
    look_before_change(thread, i, found ? &before->stat : NULL);
  }
  await_looks();
  int following = call->number == SYS_truncate ? 0 : AT_SYMLINK_NOFOLLOW;
  if (found && !following) found = look_up(call, first, &before->stat, following);
  if (!found || !S_ISREG(before->stat.st_mode) || same_content(&before->stat)) return;
  lock_file(thread, &before->stat);
  before->changed = look_up(call, first, &before->stat, following) &&
                    S_ISREG(before->stat.st_mode) && !same_content(&before->stat);
  unlock_file(thread);
}

static void after_truncate(struct thread *thread) {
  struct stat stat;
  if (look_up(&thread->call, 0, &stat, 0)) set_version(&stat, false);
}

static void note_written(struct thread *thread, const struct stat *stat, int argument) {
  const struct call *call = &thread->call;
  uint64_t hash = file_hash(stat->st_dev, stat->st_ino);
  struct written_file *entry = &ring->written[hash % RING_WRITTEN];
  const char *full = absolute(thread, dirfd_of(call, argument), (char *)call->args[argument]);
  if (strlen(full) >= sizeof entry->path) return;
  append_text(entry->path, full);
  entry->hash = hash;
}

static void after_open(struct thread *thread) {
  struct call *call = &thread->call;
  struct file_use *file = &call->files[SIDE_TARGET];
  uint64_t flags = open_flags(call);
  int path = find_argument(call, CAPTURE_PATH);
  bool created =
      (flags & O_TMPFILE) == O_TMPFILE || ((flags & O_CREAT) && !call->files[SIDE_BEFORE].changed);
  if (created) call->record.flags |= FLAG_CREATED;
  struct descriptor *known = descriptor_of(thread, call->record.result);
  if (known) known->mode = 0;
  file->changed = true;
  if (!examine(thread, file, call->record.result) || (flags & O_PATH)) return;
  if (known) {
    known->flag_changes = LOAD(ring->flag_changes) + 1;
    known->appends = flags & O_APPEND;
    if (file->stat.st_blocks || created) track_position(thread, known);
  }
  if ((flags & O_ACCMODE) != O_RDONLY && path >= 0) note_written(thread, &file->stat, path);
  if ((created || (flags & O_TRUNC)) && !file->stat.st_size) {
    lock_file(thread, &file->stat);
    if (!created || !(flags & O_EXCL)) examine(thread, file, file->fd);
    if (!file->stat.st_size) set_version(&file->stat, false);
  } else if (path >= 0 && meet_file(thread, call->record.id, dirfd_of(call, path),
                                    (char *)call->args[path], file)) {
    call->record.flags |= FLAG_FRESH;
  }
}

static void after_map(struct thread *thread) {
  struct call *call = &thread->call;
  struct file_use *file = &call->files[SIDE_TARGET];
  uint64_t length = call->args[1], protection = call->args[2], flags = call->args[3];
  if (!examine(thread, file, call->args[4])) return;
  lock_file(thread, &file->stat);
  if (!has_snapshot(&file->stat) || is_mapped(&file->stat)) {
    file->changed = true;
    if (file->stat.st_size <= SNAPSHOT_WHOLE_BYTES || (protection & PROT_EXEC)) {
      take_snapshot(thread, call->record.id, AT_FDCWD, NULL, file);
    } else {
      file->offset = call->args[5];
      ask_snapshot(thread, call->record.id, AT_FDCWD, NULL, file, length);
    }
  }
  if (flags & MAP_SHARED) mapping_made(thread, file);
}

static enum family family_of(const struct call *call) {
  bool is_reflink = call->number == SYS_ioctl && (uint32_t)call->args[1] == FICLONE;
  return is_reflink ? FAMILY_RESIZE : call->row->family;
}

void files_before(struct thread *thread) {
  switch (family_of(&thread->call)) {
  case FAMILY_OPEN: before_open(thread); break;
  case FAMILY_CHANGE: before_change(thread); break;
  case FAMILY_READ: before_read(thread, SIDE_TARGET); break;
  case FAMILY_TRANSFER: before_read(thread, SIDE_SOURCE); __attribute__((fallthrough));
  case FAMILY_WRITE:
  case FAMILY_RESIZE: before_write(thread); break;
  default: break;
  }
}

void files_after(struct thread *thread) {
  struct call *call = &thread->call;
  enum family family = family_of(call);
  if (!failed(call->record.result)) {
    if (family == FAMILY_OPEN) after_open(thread);
    if (call->number == SYS_truncate) after_truncate(thread);
    if (family == FAMILY_MAP) after_map(thread);
    if (family == FAMILY_READ) after_read(thread, SIDE_TARGET);
    if (family == FAMILY_TRANSFER) after_read(thread, SIDE_SOURCE);
    if (family == FAMILY_WRITE || family == FAMILY_TRANSFER || family == FAMILY_RESIZE)
      after_write(thread);
  }
  bool looked = family == FAMILY_CHANGE ||
                (family == FAMILY_OPEN && (open_flags(call) & (O_CREAT | O_TRUNC)));
  if (!looked && call->row->inputs) look_at_paths(thread);
}

void files_log(struct thread *thread) {
  for (int side = SIDE_TARGET; side <= SIDE_BEFORE; side++) {
    const struct file_use *file = &thread->call.files[side];
    if (file->changed) log_part(thread, PART_STAT, side, &file->stat, sizeof file->stat);
  }
}
