/* Puts finished rows in the order of their times, and groups them by resource or process. */
#include "internal.h"

static inline int64_t key_at(const struct keys *keys, uint32_t row) {
  int64_t value;
  switch (keys->width) {
  case 1: value = ((const int8_t *)keys->values)[row]; break;
  case 2: value = ((const int16_t *)keys->values)[row]; break;
  default: value = ((const int32_t *)keys->values)[row];
  }
  if (keys->table) return value >= 0 && value < keys->table_size ? keys->table[value] : -1;
  return value - keys->first;
}

void rank_by_time(const int64_t *times, uint32_t count, uint64_t *sorted, uint32_t *rows,
                  uint64_t *spare_times, uint32_t *spare_rows) {
  for (uint32_t row = 0; row < count; row++) {
    sorted[row] = times[row] < 0 ? 0 : times[row];
    rows[row] = row;
  }
  sort_records(sorted, rows, count, spare_times, spare_rows);
}

/* Counts each row under its keys, or with `ranks` also stores it. */
static inline void spread(const struct keys *keys, const struct keys *others, const uint32_t *rows,
                          uint32_t count, uint32_t key_count, uint32_t *ends, uint32_t *ranks) {
  for (uint32_t rank = 0; rank < count; rank++) {
    uint32_t row = ranks ? rows[rank] : rank;
    int64_t both[] = {key_at(keys, row), others ? key_at(others, row) : -1};
    for (int side = 0; side < 1 + (both[0] != both[1]); side++) {
      if (both[side] < 0 || both[side] >= key_count) continue;
      uint32_t at = ends[both[side]]++;
      if (ranks) ranks[at] = rank;
    }
  }
}

void group_ranks(const struct keys *keys, const struct keys *others, const uint32_t *rows,
                 uint32_t count, uint32_t key_count, uint32_t *ends, uint32_t *ranks) {
  spread(keys, others, rows, count, key_count, ends, NULL);
  for (uint32_t key = 0, start = 0; key < key_count; key++) {
    uint32_t own = ends[key];
    ends[key] = start;
    start += own;
  }
  spread(keys, others, rows, count, key_count, ends, ranks);
}
