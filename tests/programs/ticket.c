/* Asks a loopback server for a path made from the clock, and prints the reply.
 * usage: ticket PORT PLAN
 * Each letter of PLAN is a step: '.' sleeps 10 ms, 's' stirs the clock into the path, and 'n' reads
 * the clock for nothing. 'p' puts the clock into the path as it is, and 'o' reads it elsewhere. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static __attribute__((noinline)) long nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(atoi(argv[1]))};
  inet_pton(AF_INET, "127.0.0.1", &address.sin_addr);
  int server = socket(AF_INET, SOCK_STREAM, 0);
  if (connect(server, (struct sockaddr *)&address, sizeof address) < 0) return 1;

  unsigned long long path = 0;
  for (char *plan = argv[2]; *plan; plan++) {
    switch (*plan) {
    case 's': path = (path << 17 | path >> 47) ^ nanoseconds() % 1000000000; break;
    case 'n': nanoseconds(); break;
    case 'p': path = nanoseconds(); break;
    case 'o': clock_gettime(CLOCK_REALTIME, &(struct timespec){0}); break;
    default: usleep(10000);
    }
  }
  dprintf(server, "GET /%016llx HTTP/1.0\r\n\r\n", path);

  char buffer[1024];
  int answered = 0;
  for (ssize_t size; (size = read(server, buffer, sizeof buffer)) > 0; answered = 1)
    fwrite(buffer, 1, size, stdout);
  return !answered;
}
