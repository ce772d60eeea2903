/* Fetches the ring from the collector: through /proc, which is quickest, or else over a socket. An
 * abstract one is still in reach after a program has changed its user or its root, and one with a
 * path after it has changed its network. */
#include "runtime.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

struct ring *ring;
struct store *store;
uint32_t store_number;
bool on_stage;
__attribute__((used)) bool is_active;
uint64_t seccomp_pass;

struct memories {
  int ring, store;
  uint8_t number; /* of the store */
};

char *append_ticket(char *to, const struct ticket *next) {
  union ticket_words written = {*next};
  for (size_t i = 0; i < COUNT(written.words); i++)
    to = append_text(append_number(to, written.words[i], 16), ":");
  return to;
}

static bool connect_to(int socket, const char *prefix, bool abstract, uint64_t name) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  char *end = append_number(append_text(address.sun_path + abstract, prefix), name, 16);
  long result;
  do result = kernel(SYS_connect, socket, &address, end - (char *)&address);
  while (result == -EINTR);
  return result == 0;
}

/* Returns a connected socket, or -1. */
int call_collector(const struct ticket *ticket, enum errand errand) {
  if (ticket->marks & MARK_NO_SOCKETS) return -1;
  int socket = kernel(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (socket < 0) return -1;
  uint64_t pid =
      errand == ERRAND_INTRODUCTION ? kernel(SYS_getpid) + (ticket->space << PID_BITS) : 0;
  uint64_t greeting[] = {ticket->token, errand | pid << 32};
  if ((connect_to(socket, "c2sr-", true, ticket->socket) ||
       connect_to(socket, "/tmp/.c2sr-", false, ticket->socket)) &&
      kernel(SYS_sendto, socket, greeting, sizeof greeting, MSG_NOSIGNAL) > 0)
    return socket;
  kernel(SYS_close, socket);
  return -1;
}

static bool fetch_by_socket(const struct ticket *ticket, struct memories *found) {
  int socket = call_collector(ticket, ERRAND_RING), fds[2] = {-1, -1};
  if (socket < 0) return false;
  struct iovec vector = {&found->number, 1};
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fds)] = {0};
  struct msghdr message = {.msg_iov = &vector,
                           .msg_iovlen = 1,
                           .msg_control = control,
                           .msg_controllen = sizeof control};
  long got;
  do got = kernel(SYS_recvmsg, socket, &message, MSG_CMSG_CLOEXEC);
  while (got == -EINTR);
  kernel(SYS_close, socket);
  const struct cmsghdr *rights = (void *)control;
  if (got == 1 && rights->cmsg_len > CMSG_LEN(0))
    memcpy(fds, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
  if (fds[0] >= 0 && fds[1] < 0) kernel(SYS_close, fds[0]);
  found->ring = fds[0];
  found->store = fds[1];
  return fds[1] >= 0;
}

/* In another pid namespace the number may be anybody's, so nothing is opened unseen. */
static bool fetch_through_proc(const struct ticket *ticket, struct memories *found) {
  char path[64];
  struct stat stat = {0};
  char *end =
      append_text(append_number(append_text(path, "/proc/"), ticket->collector, 10), "/fd/");
  append_number(end, ticket->ring_fd, 10);
  if (!ticket->collector || kernel(SYS_newfstatat, AT_FDCWD, path, &stat, 0) < 0 ||
      stat.st_ino != ticket->ring_inode || stat.st_size != sizeof *ring)
    return false;
  found->ring = kernel(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
  append_number(end, ticket->store_fd, 10);
  found->store = found->ring < 0 ? -1 : kernel(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
  found->number = 0;
  if (found->ring >= 0 && found->store < 0) kernel(SYS_close, found->ring);
  return found->store >= 0;
}

/* Closes the descriptor. */
static void *map(int fd, size_t size, void *over) {
  int flags = MAP_SHARED | (over ? MAP_FIXED : 0);
  long address = kernel6(SYS_mmap, (long)over, size, PROT_READ | PROT_WRITE, flags, fd, 0);
  kernel(SYS_close, fd);
  if (failed(address)) return NULL;
  /* A core dump must not hold what other processes logged. */
  kernel(SYS_madvise, address, size, MADV_DONTDUMP);
  return (void *)address;
}

/* In a nested pid namespace, only the kernel can tell the collector who a process is. */
void tell_host_pid(const struct thread *thread) {
  const struct ticket *ticket = &thread->process->ticket;
  int socket = ticket->space ? call_collector(ticket, ERRAND_INTRODUCTION) : -1;
  char end;
  if (socket < 0) return;
  while (kernel(SYS_read, socket, &end, 1) == -EINTR) continue;
  kernel(SYS_close, socket);
}

/* With the ticket of `main_process`. */
bool attach(void) {
  struct memories found;
  seccomp_pass = main_process.ticket.pass;
  if (!fetch_through_proc(&main_process.ticket, &found) &&
      !fetch_by_socket(&main_process.ticket, &found))
    return false;
  ring = map(found.ring, sizeof *ring, NULL);
  store = map(found.store, sizeof *store, NULL);
  store_number = found.number;
  if (ring && store) {
    on_stage = ring->on_stage;
    is_active = true;
    return true;
  }
  if (ring) kernel(SYS_munmap, ring, sizeof *ring);
  if (store) kernel(SYS_munmap, store, sizeof *store);
  return false;
}

/* A process with one thread has become another user, who must not read what the others log. */
void change_store(struct thread *thread) {
  struct memories found;
  if (!fetch_by_socket(&thread->process->ticket, &found)) return;
  kernel(SYS_close, found.ring);
  if (found.number == store_number) {
    kernel(SYS_close, found.store);
  } else if (map(found.store, sizeof *store, store)) {
    store_number = found.number;
    take_channel(thread);
  }
}

/* Puts empty memory in its place, which a thread that is still in the runtime can go on using. If
 * that were private, it would count against the program's RLIMIT_DATA. */
void forget_ring(bool is_unused) {
  int flags = MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
  if (failed(kernel(SYS_mmap, ring, sizeof *ring, PROT_READ | PROT_WRITE, flags, -1))) return;
  STORE(ring->collector, COLLECTOR_GONE);
  if (is_unused) kernel(SYS_munmap, store, sizeof *store);
  else kernel(SYS_mmap, store, sizeof *store, PROT_READ | PROT_WRITE, flags, -1);
}
