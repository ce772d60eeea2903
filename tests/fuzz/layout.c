/* Prints where things are in the ring, so that collector.py can write to it as a program would. */
#include <stddef.h>
#include <stdio.h>

#include "ring.h"

int main(void) {
  printf("%zu %zu %zu %zu %zu %zu %d %d\n", offsetof(struct ring, next_id),
         offsetof(struct ring, channels_used), offsetof(struct ring, channels[0].head),
         offsetof(struct ring, channels[0].has_intent), offsetof(struct store, desks),
         offsetof(struct store, data), CHANNEL_BYTES, RECORD_MAX_PAYLOAD);
  return 0;
}
