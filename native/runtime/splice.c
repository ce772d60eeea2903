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

static bool may_block(const struct call *call, int source) {
  bool asks_not_to = call->number != SYS_sendfile &&
                     call->args[transfer_size_argument(call) + 1] & SPLICE_F_NONBLOCK;
  return !(asks_not_to && S_ISFIFO(call->files[SIDE_SOURCE].stat.st_mode)) &&
         !(kernel(SYS_fcntl, source, F_GETFL) & O_NONBLOCK);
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
  if (!into) return 0;
  if (!is_pipe) {
    uint64_t peek[6] = {source->fd, (uint64_t)into, wanted, MSG_PEEK, 0, seccomp_pass};
    got = call_kernel(thread, SYS_recvfrom, peek);
    if (got < 0 && got != -ENOSYS && got != -EPERM) return got; /* an error is reported only once */
  }
  while (is_pipe && (got = peek_at_pipe(source->fd, into, wanted)) == -EAGAIN) {
    if (!may_block(call, source->fd)) return -EAGAIN;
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
