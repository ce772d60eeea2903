/* Fetches a page from a port on loopback into a file, by way of functions that a backtrace shows.
 * With a second argument, that happens on a thread of its own. It loses a block on purpose. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FRAME __attribute__((noinline))

static char page[4096];
int parcels = 41;

static FRAME size_t ask_for_parcel(int port) {
  static const char request[] =
      "GET /parcel HTTP/1.1\r\nHost: depot.test\r\nConnection: close\r\n\r\n";
  struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
  int fd = socket(AF_INET, SOCK_STREAM, 0);
  if (connect(fd, (void *)&address, sizeof address) || write(fd, request, sizeof request - 1) < 0)
    exit(1);
  size_t size = 0;
  for (ssize_t got; (got = read(fd, page + size, sizeof page - 1 - size)) > 0;) size += got;
  return size;
}

static FRAME void drop_parcel(const char *body) {
  if (write(open("parcel", O_WRONLY | O_CREAT, 0644), body, strlen(body)) < 0) exit(1);
  parcels++;
}

static FRAME void *deliver(void *port) {
  if (ask_for_parcel(atoi(port))) drop_parcel(strstr(page, "\r\n\r\n") + 4);
  return strdup("lost");
}

int main(int argc, char **argv) {
  pthread_t thread;
  if (argc < 3) deliver(argv[1]);
  else if (pthread_create(&thread, NULL, deliver, argv[1]) == 0) pthread_join(thread, NULL);
  return 0;
}
