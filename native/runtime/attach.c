/* Fetches the ring from the collector. An abstract socket is still in reach after a program has
 * closed its descriptors, changed its user or its root. */
#include "runtime.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

struct ring *ring;
struct ticket ticket;
bool on_stage;

char *append_ticket(char *to, const struct ticket *next) {
  const uint64_t fields[] = {next->socket, next->token,   next->slot,
                             next->pid,    next->exec_id, next->path_hash};
  for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
    to = append_text(append_number(to, fields[i], 16), ":");
  return to;
}

static void parse_ticket(const char *text) {
  uint64_t *fields[] = {&ticket.socket, &ticket.token,   &ticket.slot,
                        &ticket.pid,    &ticket.exec_id, &ticket.path_hash};
  for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) *fields[i] = parse_hex(&text);
}

static int receive_descriptor(int socket) {
  char byte;
  struct iovec vector = {&byte, 1};
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
  struct msghdr message = {.msg_iov = &vector,
                           .msg_iovlen = 1,
                           .msg_control = control,
                           .msg_controllen = sizeof control};
  long got;
  do got = kernel(SYS_recvmsg, socket, &message, MSG_CMSG_CLOEXEC);
  while (got == -EINTR);
  int fd = -1;
  if (got == 1 && message.msg_controllen >= CMSG_LEN(sizeof fd))
    memcpy(&fd, CMSG_DATA((struct cmsghdr *)control), sizeof fd);
  return fd;
}

static int fetch_ring(void) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  char *end = append_number(append_text(address.sun_path + 1, "c2sr-"), ticket.socket, 16);
  int socket = kernel(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), fd = -1;
  if (socket < 0) return -1;
  if (kernel(SYS_connect, socket, &address, end - (char *)&address) == 0 &&
      kernel(SYS_sendto, socket, &ticket.token, sizeof ticket.token, MSG_NOSIGNAL) > 0)
    fd = receive_descriptor(socket);
  kernel(SYS_close, socket);
  return fd;
}

bool attach(const char *variable) {
  parse_ticket(variable);
  int fd = fetch_ring();
  if (fd < 0) return false;
  long address = kernel(SYS_mmap, 0, sizeof *ring, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  kernel(SYS_close, fd);
  if (failed(address)) return false;
  ring = (struct ring *)address;
  on_stage = ring->on_stage;
  /* A core dump must not hold what other processes logged. */
  kernel(SYS_madvise, address, sizeof *ring, MADV_DONTDUMP);
  return true;
}
