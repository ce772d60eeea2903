/* What is done to whole columns once all rows are in. */
#include "internal.h"

static inline int64_t value_at(const char *values, int width, size_t at) {
  int64_t wide;
  int32_t half;
  if (width == sizeof wide) memcpy(&wide, values + at * sizeof wide, sizeof wide);
  else memcpy(&half, values + at * sizeof half, sizeof half), wide = half;
  return wide;
}

static inline uint64_t magnitudes(const char *values, int width, size_t count) {
  uint64_t bits = 0;
  for (size_t at = 0; at < count; at++) {
    int64_t value = value_at(values, width, at);
    bits |= value < 0 ? ~value : value;
  }
  return bits;
}

static inline void squeeze(char *values, int width, size_t count, int to_width) {
  for (size_t at = 0; at < count; at++) {
    int64_t value = value_at(values, width, at);
    memcpy(values + at * to_width, &value, to_width);
  }
}

/* The constant widths let the compiler make a plain loop of each case. */
int narrow(void *values, int width, size_t count) {
  uint64_t bits = width == 8 ? magnitudes(values, 8, count) : magnitudes(values, 4, count);
  int to_width = bits <= INT8_MAX ? 1 : bits <= INT16_MAX ? 2 : bits <= INT32_MAX ? 4 : 8;
  if (to_width == width) return width;
  if (to_width == 1) squeeze(values, width, count, 1);
  if (to_width == 2) squeeze(values, width, count, 2);
  if (to_width == 4) squeeze(values, width, count, 4);
  return to_width;
}

void tally(const struct indexer *indexer, uint64_t *first, uint64_t *last, uint32_t *calls) {
  const struct columns *columns = &indexer->columns;
  for (uint32_t row = 0; row < indexer->rows; row++) {
    last[columns->actor[row]] = indexer->ids[row];
    calls[columns->call[row]]++;
  }
  for (uint32_t row = indexer->rows; row--;) first[columns->actor[row]] = indexer->ids[row];
}

void mark_uses(const struct indexer *indexer, const uint8_t *own, const uint8_t *as_source,
               uint32_t *counts, uint8_t *marks) {
  const struct columns *columns = &indexer->columns;
  for (uint32_t row = 0; row < indexer->rows; row++) {
    int32_t resource = columns->resource[row], source = columns->source[row] - 1;
    int64_t result = columns->result[row];
    bool worked = columns->form[row] & FORM_RESULT && (result >= 0 || result < -MAX_ERRNO);
    if (resource >= 0) {
      counts[resource]++;
      if (worked) marks[resource] |= own[columns->call[row]];
    }
    if (source >= 0) {
      counts[source] += source != resource;
      if (worked) marks[source] |= as_source[columns->call[row]];
    }
  }
}

void clamp_ids(uint64_t *ids, size_t count) {
  while (count && ids[count - 1] > INT64_MAX) ids[--count] = INT64_MAX;
}
