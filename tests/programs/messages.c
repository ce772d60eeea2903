/* Moves bytes with the calls that a recorder most easily misses. Reads "source" in its folder. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

int main(void) {
  char first[8], second[8];
  int source = open("source", O_RDONLY), copy = open("copy", O_RDWR | O_CREAT, 0600), ends[2];
  off_t from = 2, to = 10;
  int failed = copy_file_range(source, NULL, copy, NULL, 4, 0) != 4;
  failed |= copy_file_range(source, &from, copy, &to, 3, 0) != 3;
  failed |= sendfile(copy, source, NULL, 2) != 2;
  failed |= pwritev(copy, (struct iovec[]){{"X", 1}, {"YZ", 2}}, 2, 13) != 3;
  failed |= sendfile(1, copy, &(off_t){10}, 6) != 6;
  failed |= *(char *)mmap(NULL, 4, PROT_READ, MAP_PRIVATE, source, 0) != '0';

  long raw;
  __asm__ volatile("syscall"
                   : "=a"(raw)
                   : "0"(SYS_write), "D"(1), "S"(" raw"), "d"(4)
                   : "rcx", "r11", "memory");

  socketpair(AF_UNIX, SOCK_DGRAM, 0, ends);
  struct iovec out[] = {{"one", 3}, {"two", 3}}, in[] = {{first, 8}, {second, 8}};
  struct mmsghdr sent[] = {{.msg_hdr = {.msg_iov = out, .msg_iovlen = 1}},
                           {.msg_hdr = {.msg_iov = out + 1, .msg_iovlen = 1}}};
  struct mmsghdr got[] = {{.msg_hdr = {.msg_iov = in, .msg_iovlen = 1}},
                          {.msg_hdr = {.msg_iov = in + 1, .msg_iovlen = 1}}};
  failed |= sendmmsg(ends[0], sent, 2, 0) != 2;
  failed |= recv(ends[1], first, 8, MSG_PEEK) != 3;
  failed |= recvmmsg(ends[1], got, 2, 0, NULL) != 2;
  return failed;
}
