/* Shared mappings of files. Stores into them are no calls, so the collector reads the file whenever
 * the program syncs or drops a mapping that it could write through. */
#include "runtime.h"

#include <sys/mman.h>

#define MAX_MAPPINGS 4096

struct mapping {
  uint64_t start, end, offset;
  struct file_identity identity;
  bool writable;
};

/* One that does not fit is never reported as ended, and so leaves a gap. */
static struct mapping mappings[MAX_MAPPINGS];
static uint32_t count, lock;

static void enter(void) {
  while (!REPLACE(lock, 0, 1)) kernel(SYS_sched_yield);
}

static struct stat stat_of(const struct mapping *mapping) {
  return (struct stat){
      .st_dev = mapping->identity.device, .st_ino = mapping->identity.inode, .st_mode = S_IFREG};
}

static void tell_collector(struct thread *thread, uint64_t id, const struct mapping *mapping,
                           enum moment moment, int fd) {
  struct stat stat = stat_of(mapping);
  begin_look(thread, id, LOOK_AT_MAPPING);
  thread->draft.args[LOOK_FD] = fd;
  thread->draft.args[LOOK_OFFSET] = mapping->offset;
  thread->draft.args[LOOK_LENGTH] = mapping->writable ? mapping->end - mapping->start : 0;
  thread->draft.args[LOOK_MOMENT] = moment;
  log_part(thread, PART_STAT, SIDE_TARGET, &stat, sizeof stat);
  finish_look(thread, "");
}

static void report(struct thread *thread, const struct mapping *mapping, enum moment moment) {
  struct stat stat = stat_of(mapping);
  if (recording_is_over()) return;
  /* The mapping may be back in a moment, so the collector is to keep the file open. */
  int fd = thread->call.number == SYS_mremap || thread->call.row->family == FAMILY_EXEC
               ? KEEP_MAPPED_FILE
               : -1;
  if (!mapping->writable) {
    if (moment != MOMENT_SYNCED) tell_collector(thread, 0, mapping, moment, fd);
    await_looks();
    return;
  }
  set_mapped(&stat);
  lock_file(thread, &stat);
  uint64_t id = take_id();
  tell_collector(thread, id, mapping, moment, fd);
  await_looks();
  unlock_file(thread);
  log_note(thread, NOTICE_STORES, id);
  thread->draft.args[0] = mapping->offset;
  thread->draft.args[1] = mapping->end - mapping->start;
  thread->draft.args[2] = moment;
  log_part(thread, PART_STAT, SIDE_TARGET, &stat, sizeof stat);
  log_commit(thread);
}

static struct mapping part_of(const struct mapping *whole, uint64_t start, uint64_t end) {
  struct mapping part = *whole;
  part.start = MAX(start, whole->start);
  part.end = MIN(end, whole->end);
  part.offset += part.start - whole->start;
  return part;
}

static void add(struct mapping mapping) {
  if (mapping.start < mapping.end && count < MAX_MAPPINGS) mappings[count++] = mapping;
}

/* The collector opens the file now, since it may have no name later. */
void mapping_made(struct thread *thread, const struct file_use *file) {
  const struct call *call = &thread->call;
  uint64_t start = call->record.result, size = (call->args[1] + PAGE - 1) & ~(PAGE - 1);
  struct mapping made = {start,
                         start + size,
                         call->args[5],
                         {file->stat.st_dev, file->stat.st_ino},
                         call->args[2] & PROT_WRITE};
  if (!made.writable && (kernel(SYS_fcntl, file->fd, F_GETFL) & O_ACCMODE) != O_RDWR) return;
  if (made.writable) set_mapped(&file->stat);
  tell_collector(thread, call->record.id, &made, MOMENT_MAPPED, file->fd);
  await_looks();
  unlock_file(thread);
  enter();
  add(made);
  STORE(lock, 0);
}

void mappings_report(struct thread *thread, uint64_t start, uint64_t end, enum moment moment) {
  if (!LOAD(count) || thread->process->borrows_memory) return;
  enter();
  for (uint32_t i = 0; i < count; i++) {
    struct mapping part = part_of(&mappings[i], start, end);
    if (part.start < part.end) report(thread, &part, moment);
  }
  STORE(lock, 0);
}

void mappings_forget(uint64_t start, uint64_t end) {
  if (!LOAD(count)) return;
  enter();
  for (uint32_t i = count; i--;) {
    struct mapping whole = mappings[i];
    if (start >= whole.end || end <= whole.start) continue;
    mappings[i] = mappings[--count];
    add(part_of(&whole, 0, start));
    add(part_of(&whole, end, UINT64_MAX));
  }
  STORE(lock, 0);
}

/* All of a mapping counts as writable from when any of it is. */
void mappings_protected(struct thread *thread, uint64_t start, uint64_t end) {
  if (!LOAD(count)) return;
  enter();
  for (struct mapping *mapping = mappings; mapping < mappings + count; mapping++) {
    if (mapping->writable || start >= mapping->end || end <= mapping->start) continue;
    mapping->writable = true;
    report(thread, mapping, MOMENT_MAPPED);
  }
  STORE(lock, 0);
}

void mappings_moved(struct thread *thread, uint64_t old, uint64_t start, uint64_t size) {
  if (!LOAD(count)) return;
  enter();
  struct mapping moved = {0};
  for (uint32_t i = 0; i < count; i++)
    if (old >= mappings[i].start && old < mappings[i].end)
      moved = part_of(&mappings[i], old, old + thread->call.args[1]);
  STORE(lock, 0);
  if (!moved.start) return;
  /* Moving is told as a new mapping after the old one's end; the collector keeps the file for it.
   */
  struct mapping made = {start, start + size, moved.offset, moved.identity, moved.writable};
  if (moved.end > moved.start) report(thread, &moved, MOMENT_UNMAPPED);
  mappings_forget(moved.start, moved.end);
  report(thread, &made, MOMENT_MAPPED);
  enter();
  add(made);
  STORE(lock, 0);
}

void mappings_after_fork(struct thread *thread) {
  lock = 0;
  for (uint32_t i = 0; i < count; i++) tell_collector(thread, 0, &mappings[i], MOMENT_MAPPED, -1);
}
