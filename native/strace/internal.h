#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "strace.h"

struct span {
  const uint8_t *at, *end;
};

struct __attribute__((packed)) head {
  uint64_t id;
  int64_t time, duration;
  uint64_t args[MAX_ARGUMENTS];
  int64_t result;
  uint32_t pid, tid;
  uint16_t number, flags;
  uint32_t size;
};

enum outcome { DONE, FOR_PYTHON, ASKING };

static inline size_t length(struct span text) { return (size_t)(text.end - text.at); }

static inline bool is_digit(uint8_t byte) { return byte >= '0' && byte <= '9'; }

static inline bool take(struct span *text, const char *word) {
  size_t size = strlen(word);
  if (length(*text) < size || memcmp(text->at, word, size)) return false;
  text->at += size;
  return true;
}

/* From one to `most` of them. */
static inline bool take_digits(struct span *text, size_t most, uint64_t *value) {
  const uint8_t *start = text->at;
  for (*value = 0; text->at < text->end && is_digit(*text->at); text->at++)
    *value = *value * 10 + (*text->at - '0');
  return text->at > start && (size_t)(text->at - start) <= most;
}

/* NULL if it has yet to be taught, and then the question is set. */
const struct taught *recall(struct reader *reader, uint16_t topic, struct span text);

/* Fills in the head from `args` on, except the ids, and puts the payload after those that the
 * reader has. */
enum outcome convert(struct reader *reader, struct span body, struct head *head,
                     const struct plan **plan);
