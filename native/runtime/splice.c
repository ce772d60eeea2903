/* What splice, tee and sendfile take out of a pipe or a socket never passes through the program and
 * cannot be read afterwards. So it is peeked at first, and the call is limited to what was seen. */
#include "runtime.h"

#include <poll.h>
#include <sys/socket.h>

#define PEEK_BYTES (1 << 20)
#define PIPE_BYTES (16 * PAGE)

static long peek_at_pipe(int source, char *into, size_t size) {
  int ends[2];
  if (kernel(SYS_pipe2, ends, O_CLOEXEC) < 0) return -ENOSYS;
  if (size > PIPE_BYTES && kernel(SYS_fcntl, source, F_GETPIPE_SZ) > (long)PIPE_BYTES)
    kernel(SYS_fcntl, ends[1], F_SETPIPE_SZ, PEEK_BYTES);
  long got = kernel(SYS_tee, source, ends[1], size, SPLICE_F_NONBLOCK);
  if (got > 0) got = kernel(SYS_read, ends[0], into, got);
  kernel(SYS_close, ends[0]);
  kernel(SYS_close, ends[1]);
  return got;
}

static bool never_blocks(int fd) { return kernel(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK; }

/* Whether the call is not to wait for its pipes. */
static bool is_impatient(const struct call *call) {
  const struct file_use *target = &call->files[SIDE_TARGET];
  if (call->number != SYS_sendfile &&
      call->args[transfer_size_argument(call) + 1] & SPLICE_F_NONBLOCK)
    return true;
  return S_ISFIFO(target->stat.st_mode) && never_blocks(target->fd);
}

/* The kernel looks at a pipe that it is to fill before it waits for anything to fill it with. */
static bool fails_at_once(const struct call *call) {
  const struct file_use *target = &call->files[SIDE_TARGET];
  struct pollfd asked = {target->fd, POLLOUT, 0};
  if (!S_ISFIFO(target->stat.st_mode) || S_ISFIFO(call->files[SIDE_SOURCE].stat.st_mode))
    return false;
  kernel(SYS_ppoll, &asked, 1, &(struct timespec){0}, 0);
  return (asked.revents & POLLERR) || (!asked.revents && is_impatient(call));
}

static bool is_local(int socket) {
  int domain = 0, size = sizeof domain;
  kernel(SYS_getsockopt, socket, SOL_SOCKET, SO_DOMAIN, &domain, &size);
  return domain == AF_UNIX;
}

/* Unlike splice, ppoll is never restarted after a handler. */
static long await_pipe(struct thread *thread, int source) {
  struct pollfd waiting = {source, POLLIN, 0};
  long result =
      call_kernel(thread, SYS_ppoll, (uint64_t[6]){(uint64_t)&waiting, 1, [5] = seccomp_pass});
  bool restarts = thread->process->handlers.of[thread->postponed].flags & SA_RESTART;
  return result == -EINTR && restarts ? RESTART : result;
}

/* Returns 0 if the call is to run, and otherwise the error that it would have given. */
long peek_at_source(struct thread *thread) {
  struct call *call = &thread->call;
  const struct file_use *source = &call->files[SIDE_SOURCE];
  uint64_t *size = &call->args[transfer_size_argument(call)];
  bool is_pipe = S_ISFIFO(source->stat.st_mode), splices = call->number == SYS_splice;
  bool has_pipe = is_pipe || S_ISFIFO(call->files[SIDE_TARGET].stat.st_mode);
  int offset = find_argument(call, CAPTURE_SOURCE_POSITION);
  /* Where the kernel is going to refuse the call, it must not be kept waiting for bytes. */
  bool valid = is_pipe ? splices || call->number == SYS_tee
                       : S_ISSOCK(source->stat.st_mode) && has_pipe &&
                             (splices || call->number == SYS_sendfile);
  if (!valid || !*size || !call->files[SIDE_TARGET].stat.st_mode ||
      (offset >= 0 && call->args[offset]))
    return 0;
  size_t wanted = MIN(*size, PEEK_BYTES);
  char *into = reserve(thread, PEEK_BYTES);
  long got = -EAGAIN;
  if (!into || fails_at_once(call)) return 0;
  if (!is_pipe) {
    int flags = MSG_PEEK | (is_impatient(call) && is_local(source->fd) ? MSG_DONTWAIT : 0);
    uint64_t peek[6] = {source->fd, (uint64_t)into, wanted, flags, 0, seccomp_pass};
    got = call_kernel(thread, SYS_recvfrom, peek);
    if (got < 0 && got != -ENOSYS && got != -EPERM) return got; /* an error is reported only once */
  }
  while (is_pipe && (got = peek_at_pipe(source->fd, into, wanted)) == -EAGAIN) {
    if (is_impatient(call) || never_blocks(source->fd)) return -EAGAIN;
    unlock_file(thread);
    long waited = await_pipe(thread, source->fd);
    if (waited == RESTART || waited == -EINTR) return waited;
    if (waited < 0) return 0;
    /* The target may have changed meanwhile, so the call starts over. */
    if (call->on_file) return RESTART;
  }
  if (got > 0) *size = call->peeked = got;
  return 0;
}

/* A file in /proc or /sys is different each time that it is read, so we do the one reading. */
long run_sendfile(struct thread *thread) {
  struct call *call = &thread->call;
  const struct file_use *source = &call->files[SIDE_SOURCE], *target = &call->files[SIDE_TARGET];
  bool is_made_up =
      source->regular && !source->stat.st_blocks && target->stat.st_mode && !call->args[2];
  char *bytes = is_made_up && !(kernel(SYS_fcntl, target->fd, F_GETFL) & O_APPEND)
                    ? reserve(thread, PEEK_BYTES)
                    : NULL;
  long got = bytes ? kernel(SYS_read, source->fd, bytes, MIN(call->args[3], PEEK_BYTES)) : -1;
  if (got <= 0) return got ? run_as_given(thread) : 0;
  long sent = call_kernel(thread, SYS_write,
                          (uint64_t[6]){target->fd, (uint64_t)bytes, got, [5] = seccomp_pass});
  call->peeked = MAX(sent, 0);
  if (sent < got) kernel(SYS_lseek, source->fd, (long)call->peeked - got, SEEK_CUR);
  return sent;
}
