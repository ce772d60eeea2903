/* Any bytes unpack within their bounds, and any heads come back as they were packed. */
#include <assert.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "../../native/host/packing.c"

/* Every buffer has its exact size, so that ASan sees one byte too many. */
static void round_trip(const void *heads, size_t count) {
  uint8_t *packed = malloc(packed_bound(count));
  struct record *again = malloc(count * sizeof *again);
  size_t size = pack_heads(heads, count, packed);
  assert(size <= packed_bound(count));
  assert(unpack_heads(packed, size, count, again) == (int64_t)size);
  assert(memcmp(heads, again, count * sizeof *again) == 0);
  assert(unpack_heads(packed, size - 1, count, again) == -1);
  free(again);
  free(packed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size >= sizeof(struct record)) round_trip(data, size / sizeof(struct record));
  if (size == 0 || data[0] == 0) return 0;
  struct record *heads = malloc(data[0] * sizeof *heads);
  int64_t used = unpack_heads(data + 1, size - 1, data[0], heads);
  assert(used >= -1 && used < (int64_t)size);
  if (used >= 0) round_trip(heads, data[0]);
  free(heads);
  return 0;
}
