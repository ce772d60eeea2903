/* Copies what a call's arguments point to into its record, as the table directs. */
#include "runtime.h"

#include <linux/limits.h>
#include <sys/socket.h>
#include <sys/uio.h>

#define MAX_ARGUMENT_BYTES (32 * PAGE) /* the kernel's limit for one string of an execve */
#define MAX_INPUT_BYTES (2 * PAGE)

/* The kernel reports an address's full length even where it stored less, so note the room first. */
void capture_room(struct call *call) {
  call->room = UINT32_MAX;
  FOR_EACH_BIT(i, call->row->outputs & 0x1f) {
    enum capture capture = call->row->capture[i];
    uint64_t length = 0;
    if (capture == CAPTURE_ADDRESS_OUT || capture == CAPTURE_SIZED_OUT) length = call->args[i + 1];
    if (capture == CAPTURE_MSG_OUT || capture == CAPTURE_MMSG_OUT)
      length = call->args[i] + offsetof(struct msghdr, msg_namelen);
    if (length && readable(length, sizeof call->room)) call->room = *(uint32_t *)length;
  }
}

static void capture_bytes(struct thread *thread, int tag, int index, uint64_t from, size_t size) {
  if (from && size <= MAX_INPUT_BYTES && readable(from, size))
    log_part(thread, tag, index, (void *)from, size);
}

static void capture_strings(struct thread *thread, int tag, uint64_t list) {
  for (; list && readable(list, sizeof list) && *(uint64_t *)list; list += sizeof list) {
    long length = readable_length(*(uint64_t *)list, MAX_ARGUMENT_BYTES);
    if (length < 0) return;
    log_part(thread, tag, 0, *(void **)list, length + 1);
  }
}

void capture_inputs(struct thread *thread, bool with_strings) {
  const struct call *call = &thread->call;
  const uint64_t *args = call->record.args;
  FOR_EACH_BIT(i, call->row->inputs) {
    uint32_t next = i < 5 ? args[i + 1] : 0;
    long length;
    switch (call->row->capture[i]) {
    case CAPTURE_PATH:
    case CAPTURE_TEXT:
      length = readable_length(args[i], PATH_MAX);
      if (length >= 0) log_part(thread, i, 0, (void *)args[i], length);
      break;
    case CAPTURE_STRINGS:
      if (with_strings) capture_strings(thread, i, args[i]);
      break;
    case CAPTURE_IN: capture_bytes(thread, i, 0, args[i], call->row->size[i]); break;
    case CAPTURE_IN_NEXT: capture_bytes(thread, i, 0, args[i], next); break;
    case CAPTURE_ADDRESS_IN: capture_bytes(thread, PART_ADDRESS, 0, args[i], next); break;
    case CAPTURE_MSG_IN:
    case CAPTURE_MMSG_IN:
      if (readable(args[i], sizeof(struct msghdr))) {
        const struct msghdr *first = (void *)args[i];
        capture_bytes(thread, PART_ADDRESS, 0, (uint64_t)first->msg_name, first->msg_namelen);
      }
      break;
    }
  }
}

/* /dev/null and MSG_TRUNC succeed without touching the buffer. */
static bool was_touched(const struct call *call) {
  enum family family = call->row->family;
  if (family == FAMILY_RECEIVE)
    return !(call->args[call->number == SYS_recvmsg ? 2 : 3] & MSG_TRUNC);
  const struct file_use *file = &call->files[SIDE_TARGET];
  return family != FAMILY_WRITE || S_ISSOCK(file->stat.st_mode) || S_ISFIFO(file->stat.st_mode) ||
         (file->regular && file->stat.st_blocks);
}

static void capture_vector(struct thread *thread, int index, const struct iovec *vector,
                           size_t count, size_t size) {
  if (!size) log_part(thread, PART_DATA, index, NULL, 0); /* an empty datagram is still a message */
  for (size_t i = 0; i < count && size; i++) {
    size_t piece = MIN(size, vector[i].iov_len);
    if (!readable((uint64_t)vector[i].iov_base, was_touched(&thread->call) ? 0 : piece)) return;
    log_part(thread, PART_DATA, index, vector[i].iov_base, piece);
    size -= piece;
  }
}

static void capture_message(struct thread *thread, int index, const struct msghdr *message,
                            size_t size, bool received) {
  capture_vector(thread, index, message->msg_iov, message->msg_iovlen, size);
  if (received || index > 0)
    capture_bytes(thread, PART_ADDRESS, index, (uint64_t)message->msg_name,
                  MIN(message->msg_namelen, thread->call.room));
  if (message->msg_controllen)
    capture_bytes(thread, PART_CONTROL, index, (uint64_t)message->msg_control,
                  message->msg_controllen);
}

static void capture_data(struct thread *thread, enum capture capture, uint64_t from,
                         uint64_t next) {
  size_t result = thread->call.record.result;
  const struct mmsghdr *messages = (void *)from;
  switch (capture) {
  case CAPTURE_DATA_IN:
  case CAPTURE_DATA_OUT:
    capture_vector(thread, 0, &(struct iovec){(void *)from, next}, 1, result);
    break;
  case CAPTURE_IOV_IN:
  case CAPTURE_IOV_OUT: capture_vector(thread, 0, (void *)from, next, result); break;
  case CAPTURE_MSG_IN:
  case CAPTURE_MSG_OUT:
    capture_message(thread, 0, (void *)from, result, capture == CAPTURE_MSG_OUT);
    break;
  case CAPTURE_MMSG_IN:
  case CAPTURE_MMSG_OUT:
    for (size_t i = 0; i < result; i++)
      capture_message(thread, i, &messages[i].msg_hdr, messages[i].msg_len,
                      capture == CAPTURE_MMSG_OUT);
    break;
  default: break;
  }
}

static void capture_name(struct thread *thread, int tag, long number, int fd) {
  struct sockaddr_storage address;
  socklen_t length = sizeof address;
  if (kernel(number, fd, &address, &length) == 0)
    log_part(thread, tag, 0, &address, MIN(length, sizeof address));
}

/* The addresses that the kernel chose, whether or not the program asked for them. */
static void capture_socket_names(struct thread *thread) {
  const struct call *call = &thread->call;
  long result = call->record.result;
  enum family family = call->row->family;
  bool addressed = family == FAMILY_SEND && (call->number != SYS_sendto || call->args[4]);
  if (family == FAMILY_ACCEPT && result >= 0) {
    capture_name(thread, PART_LOCAL, SYS_getsockname, result);
    if (!call->args[1]) capture_name(thread, PART_ADDRESS, SYS_getpeername, result);
  } else if (family == FAMILY_CONNECT || family == FAMILY_BIND || addressed) {
    capture_name(thread, PART_LOCAL, SYS_getsockname, call->args[0]);
  }
}

/* Given a size of 0, getgroups and getxattr say how much there is and store nothing. */
static bool only_asks_size(const struct call *call) {
  int room = find_argument(call, CAPTURE_ROOM);
  return room >= 0 && call->args[room] == 0;
}

void capture_outputs(struct thread *thread) {
  const struct call *call = &thread->call;
  const uint64_t *args = call->record.args;
  long result = call->record.result;
  capture_socket_names(thread);
  if (failed(result)) return;
  FOR_EACH_BIT(i, call->row->outputs) {
    enum capture capture = call->row->capture[i];
    uint64_t next = i < 5 ? args[i + 1] : 0;
    switch (capture) {
    case CAPTURE_OUT:
      /* wait4 leaves the status alone when no child has changed. */
      if (args[i] && (call->number != SYS_wait4 || result))
        log_part(thread, i, 0, (void *)args[i], call->row->size[i]);
      break;
    case CAPTURE_OUT_RESULT:
      if (args[i] && !only_asks_size(call))
        log_part(thread, i, 0, (void *)args[i], result * call->row->size[i]);
      break;
    case CAPTURE_ADDRESS_OUT:
    case CAPTURE_SIZED_OUT:
      if (args[i] && next)
        capture_bytes(thread, capture == CAPTURE_SIZED_OUT ? i : PART_ADDRESS, 0, args[i],
                      MIN(*(uint32_t *)next, call->room));
      break;
    default:
      if (!(call->record.flags & FLAG_REFERS)) capture_data(thread, capture, args[i], next);
    }
  }
}

/* Logs the first bytes that a call is about to write or send, and returns how many it was given. */
size_t capture_offered(struct thread *thread, size_t limit) {
  const struct call *call = &thread->call;
  struct iovec plain = {(void *)call->args[1], call->args[2]};
  const struct iovec *vector = &plain;
  size_t count = 1, offered = 0;
  switch (call->row->capture[1]) {
  case CAPTURE_DATA_IN: break;
  case CAPTURE_IOV_IN:
    vector = plain.iov_base;
    count = plain.iov_len;
    break;
  case CAPTURE_MSG_IN:
  case CAPTURE_MMSG_IN:
    if (!readable(call->args[1], sizeof(struct msghdr))) return 0;
    vector = ((const struct msghdr *)plain.iov_base)->msg_iov;
    count = ((const struct msghdr *)plain.iov_base)->msg_iovlen;
    break;
  default:
    return call->row->family == FAMILY_TRANSFER ? call->args[transfer_size_argument(call)] : 0;
  }
  if (vector != &plain && (count > UIO_MAXIOV || !readable((uint64_t)vector, count * sizeof plain)))
    return 0;
  for (size_t i = 0; i < count; offered += vector[i++].iov_len) {
    size_t piece = offered < limit ? MIN(limit - offered, vector[i].iov_len) : 0;
    if (!readable((uint64_t)vector[i].iov_base, piece)) limit = 0;
    else if (piece) log_part(thread, PART_DATA, 0, vector[i].iov_base, piece);
  }
  return offered;
}
