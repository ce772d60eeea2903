/* What is done to whole columns once all rows are in. */
#include "internal.h"

static inline int64_t value_at(const void *values, int width, size_t at) {
  return width == sizeof(int64_t) ? ((const int64_t *)values)[at] : ((const int32_t *)values)[at];
}

int narrowest(const void *values, int width, size_t count) {
  uint64_t bits = 0;
  for (size_t at = 0; at < count; at++) {
    int64_t value = value_at(values, width, at);
    bits |= value < 0 ? ~value : value;
  }
  return bits <= INT8_MAX ? 1 : bits <= INT16_MAX ? 2 : bits <= INT32_MAX ? 4 : 8;
}

void narrow(const void *values, int width, size_t count, void *to, int to_width) {
  for (size_t at = 0; at < count; at++) {
    int64_t value = value_at(values, width, at);
    if (to_width == sizeof(int8_t)) ((int8_t *)to)[at] = value;
    else if (to_width == sizeof(int16_t)) ((int16_t *)to)[at] = value;
    else ((int32_t *)to)[at] = value;
  }
}

void tally(const struct indexer *indexer, uint64_t *first, uint64_t *last, uint32_t *calls) {
  const struct columns *columns = &indexer->columns;
  for (uint32_t row = 0; row < indexer->rows; row++) {
    last[columns->actor[row]] = indexer->ids[row];
    calls[columns->call[row]]++;
  }
  for (uint32_t row = indexer->rows; row--;) first[columns->actor[row]] = indexer->ids[row];
}

void clamp_ids(uint64_t *ids, size_t count) {
  while (count && ids[count - 1] > INT64_MAX) ids[--count] = INT64_MAX;
}
