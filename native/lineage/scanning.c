#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "matching.h"

/* Lists the run that has `at`, if it is long enough, and returns its end. */
static int64_t take_run(const uint8_t *bytes, int64_t at, int64_t low, int64_t high,
                        const uint8_t *kinds, int64_t shortest, struct matches *found) {
  int64_t before = found->count, digits = 0;
  while (at > low && kinds[bytes[at - 1]]) at--;
  while (at < high && kinds[bytes[at]]) {
    int64_t start = at;
    while (at < high && kinds[bytes[at]] == KIND_DIGIT) at++;
    if (at > start)
      append_match(
          found,
          (struct match){.input = start, .size = at - start, .firmness = digits ? 0 : FIRM_START});
    digits += at - start;
    while (at < high && kinds[bytes[at]] == KIND_BREAK) at++;
  }
  if (digits < shortest) found->count = before;
  return at;
}

void find_runs(const uint8_t *bytes, const int64_t *walls, int64_t wall_count, const uint8_t *kinds,
               int64_t shortest, struct matches *found) {
  for (int64_t i = 1; i < wall_count && !found->is_cut; i++) {
    /* No run starts before `low`. Looking from the far end of the shortest one skips most bytes. */
    for (int64_t low = walls[i - 1], at; (at = low + shortest) <= walls[i];) {
      while (at > low && kinds[bytes[at - 1]]) at--;
      low = at > low ? at : take_run(bytes, low, low, walls[i], kinds, shortest, found);
    }
  }
}

void widen(const uint8_t *bytes, const uint8_t *kinds, struct stretch *places, int64_t count) {
  for (int64_t i = 0, covered = 0; i < count; i++) {
    struct stretch *place = &places[i];
    place->end = place->start;
    if (place->start < covered) continue;
    while (place->start > place->low_wall && kinds[bytes[place->start - 1]]) place->start--;
    while (place->end < place->high_wall && kinds[bytes[place->end]]) place->end++;
    covered = place->end;
  }
}

void copy_pieces(const uint8_t *source, const int64_t *starts, const int64_t *sizes,
                 uint8_t *target, const int64_t *places, int64_t count) {
  for (int64_t i = 0; i < count; i++) memcpy(target + places[i], source + starts[i], sizes[i]);
}
