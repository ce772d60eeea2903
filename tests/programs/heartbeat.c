/* Answers "N:TEXT" with N bytes of a buffer that it never clears. It serves as many clients as its
 * argument says, on a port of loopback that it prints. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SLOTS = 8, SLOT = 128 };
static char buffer[SLOTS * SLOT];

int main(int count, char **words) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t size = sizeof address;
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  if (count < 2 || bind(listener, (void *)&address, size) || listen(listener, SLOTS) ||
      getsockname(listener, (void *)&address, &size))
    return 1;
  dprintf(1, "%d\n", ntohs(address.sin_port));
  for (int number = 0; number < atoi(words[1]); number++) {
    int client = accept(listener, NULL, NULL);
    char *slot = buffer + number % SLOTS * SLOT;
    if (read(client, slot, SLOT - 1) <= 0 || write(client, slot, atoi(slot)) < 0) return 1;
    close(client);
  }
}
