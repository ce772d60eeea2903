/* Describes descriptors that a process gets without opening them, such as over a socket. */
#include "runtime.h"

#include <asm/ioctls.h>
#include <sys/socket.h>

#define WINDOW_SIZE_BYTES 8
#define MAX_PASSED 1024

static uint32_t option(int fd, int name) {
  uint32_t value = 0, size = sizeof value;
  kernel(SYS_getsockopt, fd, SOL_SOCKET, name, &value, &size);
  return value;
}

static uint16_t address(long number, int fd, uint8_t *into, uint32_t room) {
  uint32_t size = room;
  return kernel(number, fd, into, &size) == 0 ? MIN(size, room) : 0;
}

/* Files that were met as new since the last record, by descriptor. */
static bool was_fresh(struct thread *thread, int fd) {
  return (unsigned)fd < MAX_FRESH && (thread->fresh[fd / 64] >> fd % 64 & 1);
}

/* This asks for snapshots, so it comes before the record that `describe` adds to. */
void meet_descriptor(struct thread *thread, uint64_t id, int fd) {
  struct file_use file = {0};
  struct descriptor *known = descriptor_of(thread, fd);
  if (known) known->mode = known->alone = 0;
  bool fresh = examine(thread, &file, fd) && meet_file(thread, id, AT_FDCWD, NULL, &file);
  unlock_file(thread);
  if ((unsigned)fd < MAX_FRESH)
    thread->fresh[fd / 64] = (thread->fresh[fd / 64] & ~(1ULL << fd % 64)) | (uint64_t)fresh
                                                                                 << fd % 64;
}

void describe(struct thread *thread, int fd, int index, bool is_program) {
  struct stat stat;
  if (kernel(SYS_fstat, fd, &stat) < 0) return;
  struct open_file file = {.fd = is_program ? -1 : fd,
                           .flags = kernel(SYS_fcntl, fd, F_GETFL),
                           .close_on_exec = kernel(SYS_fcntl, fd, F_GETFD) & FD_CLOEXEC,
                           .fresh = fd >= MAX_FRESH || was_fresh(thread, fd)};
  memcpy(file.stat, &stat, sizeof stat);
  if (S_ISREG(stat.st_mode)) file.offset = kernel(SYS_lseek, fd, 0, SEEK_CUR);
  if (S_ISCHR(stat.st_mode) && fd <= 2 && kernel(SYS_ioctl, fd, TIOCGWINSZ, file.local) == 0)
    file.local_size = WINDOW_SIZE_BYTES;
  if (S_ISSOCK(stat.st_mode)) {
    file.domain = option(fd, SO_DOMAIN);
    file.type = option(fd, SO_TYPE);
    file.listening = option(fd, SO_ACCEPTCONN);
    file.local_size = address(SYS_getsockname, fd, file.local, sizeof file.local);
    file.peer_size = address(SYS_getpeername, fd, file.peer, sizeof file.peer);
  }
  long length = link_of(fd, thread->scratch);
  log_part(thread, PART_OPEN_FILE, index, &file, sizeof file);
  if (length > 0) log_part(thread, PART_OPEN_FILE, index, thread->scratch, length);
}

static int passed_in(const struct msghdr *message, int *fds, int count) {
  const char *at = message->msg_control, *end = at + message->msg_controllen;
  while (at && at + sizeof(struct cmsghdr) <= end) {
    const struct cmsghdr *header = (const void *)at;
    if (header->cmsg_len < sizeof *header || header->cmsg_len > (size_t)(end - at)) break;
    const int *fd = (const int *)CMSG_DATA(header);
    if (header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
      for (; (const char *)(fd + 1) <= at + header->cmsg_len && count < MAX_PASSED; fd++)
        fds[count++] = *fd;
    at += CMSG_ALIGN(header->cmsg_len);
  }
  return count;
}

/* The descriptors that a finished call has sent or got. They go after the paths in `scratch`. */
int passed(struct thread *thread, int **fds) {
  const struct call *call = &thread->call;
  const struct mmsghdr *messages = (void *)call->args[1];
  long result = call->record.result;
  int count = 0;
  *fds = (int *)(thread->scratch + SCRATCH_BYTES) - MAX_PASSED;
  if (failed(result) || (call->record.flags & FLAG_ANSWERED)) return 0;
  switch (call->number) {
  case SYS_sendmsg:
  case SYS_recvmsg: return passed_in(&messages->msg_hdr, *fds, 0);
  case SYS_sendmmsg:
  case SYS_recvmmsg:
    for (long i = 0; i < result; i++) count = passed_in(&messages[i].msg_hdr, *fds, count);
    return count;
  case SYS_pidfd_getfd:
  case SYS_open_by_handle_at: **fds = result; return 1;
  default: return 0;
  }
}

void passing_before_log(struct thread *thread) {
  int *fds, count = passed(thread, &fds);
  if (count) descriptors_shared();
  for (int i = 0; i < count && thread->call.row->family != FAMILY_SEND; i++)
    meet_descriptor(thread, thread->call.record.id, fds[i]);
}

void passing_log(struct thread *thread) {
  int *fds, count = passed(thread, &fds);
  for (int i = 0; i < count; i++) describe(thread, fds[i], i, false);
}
