/* Remembers what descriptors lead to, so that most calls need no second one to find out.
 *
 * A file's position is remembered too, for as long as only this thread can move it: `alone` then
 * equals `sharings`, which counts the times that descriptors may have gone to somebody else. */
#include "runtime.h"

#include <linux/close_range.h>
#include <sched.h>

#define REMEMBERED 16384

static struct descriptor table[REMEMBERED];
static uint32_t stamps, sharings = 1, working_folder, highest;

/* NULL where nothing can be remembered. */
struct descriptor *descriptor_of(struct thread *thread, int fd) {
  return (unsigned)fd < REMEMBERED && thread->process->remembers_descriptors ? &table[fd] : NULL;
}

/* Asks the kernel. Both of these return whether it is a regular file. */
bool examine(struct thread *thread, struct file_use *file, int fd) {
  struct descriptor *known = file->known = descriptor_of(thread, fd);
  file->fd = fd;
  file->examined = kernel(SYS_fstat, fd, &file->stat) == 0;
  if (!file->examined) file->stat.st_mode = file->stat.st_ino = 0;
  if (known && !known->mode) {
    *known = (struct descriptor){.mode = file->stat.st_mode,
                                 .stamp = INCREMENT(stamps),
                                 .has_blocks = file->stat.st_blocks,
                                 .identity = {file->stat.st_dev, file->stat.st_ino}};
    for (uint32_t seen; (seen = LOAD(highest)) < (uint32_t)fd;) REPLACE(highest, seen, fd);
  }
  return file->regular = S_ISREG(file->stat.st_mode);
}

bool identify(struct thread *thread, struct file_use *file, int fd) {
  struct descriptor *known = descriptor_of(thread, fd);
  if (!known || !known->mode) return examine(thread, file, fd);
  file->fd = fd;
  file->known = known;
  file->examined = false;
  file->stat.st_mode = known->mode;
  file->stat.st_dev = known->identity.device;
  file->stat.st_ino = known->identity.inode;
  file->stat.st_blocks = known->has_blocks || known->timely;
  return file->regular = S_ISREG(known->mode);
}

bool knows_position(const struct descriptor *known) { return known && known->alone == sharings; }

/* Of a file that has just been opened. */
void track_position(struct thread *thread, struct descriptor *known) {
  if (known && thread->process->threads == 1) known->alone = sharings;
}

void descriptors_shared(void) { INCREMENT(sharings); }

/* Stands for a folder for as long as it is the same one. 0 where that cannot be known. */
uint32_t folder_stamp(struct thread *thread, int dirfd) {
  struct file_use folder;
  if (!thread->process->remembers_descriptors) return 0;
  if (dirfd == AT_FDCWD)
    return working_folder ? working_folder : (working_folder = INCREMENT(stamps));
  identify(thread, &folder, dirfd);
  return folder.known && folder.known->mode ? folder.known->stamp : 0;
}

static void forget(struct thread *thread, uint32_t first, uint32_t last) {
  if (!thread->process->remembers_descriptors) return;
  for (uint32_t fd = first; fd <= MIN(last, LOAD(highest)); fd++)
    table[fd].mode = table[fd].alone = 0;
}

/* Runs before a call and again when it is `done`, since another thread can reuse a number at once.
 */
void descriptors_follow(struct thread *thread, bool done) {
  const struct call *call = &thread->call;
  const uint64_t *args = call->args;
  struct descriptor *known = descriptor_of(thread, args[0]);
  switch (call->number) {
  case SYS_close: forget(thread, args[0], args[0]); break;
  case SYS_close_range:
    forget(thread, args[0], args[1]);
    if ((args[2] & CLOSE_RANGE_UNSHARE) && thread->process->threads > 1)
      thread->process->remembers_descriptors = false;
    break;
  case SYS_dup2:
  case SYS_dup3: forget(thread, args[1], args[1]); __attribute__((fallthrough));
  case SYS_dup:
    if (known) known->alone = 0;
    break;
  case SYS_fcntl:
    if (known && ((int)args[1] == F_DUPFD || (int)args[1] == F_DUPFD_CLOEXEC)) known->alone = 0;
    if ((int)args[1] == F_SETFL && done && identify(thread, &(struct file_use){0}, args[0]))
      INCREMENT(ring->flag_changes);
    break;
  case SYS_lseek:
    if (known && done && !failed(call->record.result)) known->position = call->record.result;
    break;
  case SYS_chdir:
  case SYS_fchdir:
  case SYS_chroot:
  case SYS_pivot_root:
  case SYS_setns: working_folder = 0; break;
  case SYS_unshare:
    if ((args[0] & (CLONE_FILES | CLONE_FS | CLONE_NEWNS)) && thread->process->threads > 1)
      thread->process->remembers_descriptors = false;
    break;
  case SYS_rename:
  case SYS_renameat:
  case SYS_renameat2:
    if (done) INCREMENT(ring->renames);
    break;
  }
}
