/* What Python has said of a piece of text. When the table is full, all is forgotten. */
#include "internal.h"

static struct taught *slot_of(struct reader *reader, uint16_t topic, struct span text) {
  enum { MAX_PROBES = 32 };
  uint64_t hash = topic;
  for (const uint8_t *at = text.at; at < text.end; at++) hash = (hash + *at) * 0x9e3779b97f4a7c15u;
  for (size_t probe = 0; probe < MAX_PROBES; probe++) {
    struct taught *slot = &reader->slots[((hash >> 40) + probe) % TAUGHT_SLOTS];
    if (!slot->at) return slot;
    if (slot->topic == topic && slot->text_size == length(text) &&
        !memcmp(reader->arena + slot->at, text.at, length(text)))
      return slot;
  }
  return NULL;
}

const struct taught *recall(struct reader *reader, uint16_t topic, struct span text) {
  static const struct taught crowded = {.is_plain = false};
  const struct taught *slot = slot_of(reader, topic, text);
  if (!slot || slot->at) return slot ? slot : &crowded;
  reader->topic = topic;
  reader->question_size = length(text);
  memcpy(reader->question, text.at, length(text));
  return NULL;
}

void teach(struct reader *reader, bool is_plain, uint64_t value, const uint8_t *parts,
           size_t size) {
  if (size > MAX_TAUGHT) is_plain = false, size = 0;
  if (reader->taught >= TAUGHT_SLOTS / 2 ||
      reader->arena_size + MAX_BODY + MAX_TAUGHT >= TAUGHT_BYTES) {
    memset(reader->slots, 0, sizeof reader->slots);
    reader->taught = reader->arena_size = 0;
  }
  size_t asked = reader->question_size, at = reader->arena_size + 1;
  struct taught *slot =
      slot_of(reader, reader->topic, (struct span){reader->question, reader->question + asked});
  if (!slot) return;
  memcpy(reader->arena + at, reader->question, asked);
  memcpy(reader->arena + at + asked, parts, size);
  *slot = (struct taught){at, reader->topic, asked, size, is_plain, value};
  reader->arena_size += asked + size;
  reader->taught++;
}
