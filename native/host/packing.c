/* Stores each head as its difference from the last one of the same call, with the times apart,
 * since they are the only part that does not repeat. docs/trace-format.md has the layout. */
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "ring.h"

#include "packing.h"

#define CONTEXTS 512
#define VARINT_BYTES 10

/* Those up to FIELD_TID are expected from the head before, the others from the same call. */
enum field {
  FIELD_ID,
  FIELD_PID,
  FIELD_TID,
  FIELD_RESULT,
  FIELD_SIZE,
  FIELD_FLAGS,
  FIELD_ARGS,
  FIELD_COUNT = FIELD_ARGS + 6
};

#define MAX_FIELDS_BYTES ((FIELD_COUNT + 2) * VARINT_BYTES)
#define MAX_TIMES_BYTES (2 * VARINT_BYTES)

struct history {
  uint64_t of_call[CONTEXTS][FIELD_COUNT], *last, time;
};

struct input {
  const uint8_t *at, *end;
  bool short_of_bytes;
};

static uint64_t *expected_fields(struct history *history, uint16_t number) {
  uint64_t *fields = history->of_call[number % CONTEXTS];
  for (int i = 0; history->last && i <= FIELD_TID; i++) fields[i] = history->last[i];
  fields[FIELD_ID]++;
  return history->last = fields;
}

static uint64_t zigzag(uint64_t difference) { return difference << 1 ^ -(difference >> 63); }
static uint64_t unzigzag(uint64_t value) { return value >> 1 ^ -(value & 1); }

static uint8_t *put(uint8_t *to, uint64_t value) {
  for (; value >= 0x80; value >>= 7) *to++ = value | 0x80;
  *to++ = value;
  return to;
}

static inline uint64_t get(struct input *input) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && input->at < input->end; shift += 7) {
    uint8_t byte = *input->at++;
    value |= (uint64_t)(byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  input->short_of_bytes = true;
  return 0;
}

size_t packed_bound(size_t count) { return count * (MAX_FIELDS_BYTES + MAX_TIMES_BYTES); }

static uint8_t *pack_fields(uint8_t *to, const struct record *head, struct history *history) {
  uint64_t fields[FIELD_COUNT] = {head->id,     head->pid,  head->tid,
                                  head->result, head->size, head->flags};
  memcpy(fields + FIELD_ARGS, head->args, sizeof head->args);
  uint64_t *expected = expected_fields(history, head->number);
  unsigned differing = 0;
  for (int i = 0; i < FIELD_COUNT; i++) differing |= (unsigned)(fields[i] != expected[i]) << i;
  to = put(put(to, head->number), differing);
  for (; differing; differing &= differing - 1) {
    int i = __builtin_ctz(differing);
    to = put(to, zigzag(fields[i] - expected[i]));
    expected[i] = fields[i];
  }
  return to;
}

size_t pack_heads(const void *heads, size_t count, uint8_t *packed) {
  struct history history = {0};
  struct record head;
  uint8_t *to = packed;
  for (size_t i = 0; i < count; i++) {
    memcpy(&head, (const char *)heads + i * sizeof head, sizeof head);
    to = pack_fields(to, &head, &history);
  }
  for (size_t i = 0; i < count; i++) {
    memcpy(&head, (const char *)heads + i * sizeof head, offsetof(struct record, args));
    to = put(put(to, zigzag(head.time - history.time)), head.duration);
    history.time = head.time;
  }
  return to - packed;
}

static struct record unpack_fields(struct input *input, struct history *history) {
  uint16_t number = get(input);
  uint64_t *fields = expected_fields(history, number);
  for (unsigned differing = get(input) % (1 << FIELD_COUNT); differing; differing &= differing - 1)
    fields[__builtin_ctz(differing)] += unzigzag(get(input));
  struct record head = {.id = fields[FIELD_ID],
                        .result = fields[FIELD_RESULT],
                        .pid = fields[FIELD_PID],
                        .tid = fields[FIELD_TID],
                        .number = number,
                        .flags = fields[FIELD_FLAGS],
                        .size = fields[FIELD_SIZE]};
  memcpy(head.args, fields + FIELD_ARGS, sizeof head.args);
  return head;
}

int64_t unpack_heads(const uint8_t *packed, size_t size, size_t count, void *heads) {
  struct history history = {0};
  struct input input = {packed, packed + size, false};
  for (size_t i = 0; i < count && !input.short_of_bytes; i++) {
    struct record head = unpack_fields(&input, &history);
    memcpy((char *)heads + i * sizeof head, &head, sizeof head);
  }
  for (size_t i = 0; i < count && !input.short_of_bytes; i++) {
    history.time += unzigzag(get(&input));
    uint64_t times[2] = {history.time, get(&input)};
    memcpy((char *)heads + i * sizeof(struct record) + offsetof(struct record, time), times,
           sizeof times);
  }
  return input.short_of_bytes ? -1 : input.at - packed;
}
