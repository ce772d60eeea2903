/* The input is what a program does to the ring, and when the collector drains it. Whatever that is,
 * the drain stays in bounds. And until the program misbehaves, its records come out as they went
 * in. */
#include "../../native/host/collector.c"

#include <assert.h>
#include <sanitizer/asan_interface.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define STORES 2
#define MAX_STEPS 200

enum step { STEP_LOG, STEP_DRAIN, STEP_INTENT, STEP_SCRIBBLE, STEP_CHANNEL, STEP_RING, STEP_COUNT };

static const unsigned slots[] = {0, 2, CHANNELS_KEPT + 1, RING_CHANNELS - 1};
static struct reader *reader;
static const uint8_t *input, *input_end;
static uint8_t filler[RECORD_MAX_PAYLOAD + 256];
static uint64_t sum_logged, sum_drained;
static bool honest;

static uint64_t take(size_t bytes) {
  uint64_t value = 0;
  bytes = least(bytes, input_end - input);
  memcpy(&value, input, bytes);
  input += bytes;
  return value;
}

/* Mostly near a limit. */
static uint64_t take_number(void) {
  static const uint64_t limits[] = {
      0,         sizeof(struct record), ANSWER_BYTES, RECORD_MAX_PAYLOAD, CHANNEL_BYTES, 1ULL << 32,
      1ULL << 63};
  size_t choice = take(1) % (COUNT(limits) + 1);
  return choice < COUNT(limits) ? limits[choice] + (int8_t)take(1) : take(8);
}

static int memory(size_t size) {
  int fd = memfd_create("ring", 0);
  assert(fd >= 0 && ftruncate(fd, size) == 0);
  return fd;
}

/* ASan sees no bounds within a mapping, so the channel after each that is used is out of bounds. */
static void set_up(void) {
  reader = ring_open(memory(ring_bytes()), "", 0);
  for (int store = 0; store < STORES; store++) {
    assert(ring_add_store(reader, memory(store_bytes())) == store);
    for (size_t i = 0; i + 1 < COUNT(slots); i++) {
      ASAN_POISON_MEMORY_REGION(reader->stores[store]->data[slots[i] + 1], CHANNEL_BYTES);
      ASAN_POISON_MEMORY_REGION(&reader->stores[store]->desks[slots[i] + 1], INTENT_BYTES);
    }
  }
  for (size_t i = 0; i < sizeof filler; i++) filler[i] = hash_mix(1, i);
}

static void copy_in(unsigned slot, uint64_t position, const void *from, size_t size) {
  uint8_t *data = store_of(reader, slot)->data[slot];
  size_t at = position % CHANNEL_BYTES, first = least(size, CHANNEL_BYTES - at);
  memcpy(data + at, from, first);
  memcpy(data, (const uint8_t *)from + first, size - first);
}

static struct record take_head(void) {
  static const uint16_t numbers[] = {0, NOTICE_ATTACH, NOTE_PARTS, NOTE_LOOK, NOTE_NEXT};
  struct record record = {.id = take(1)};
  record.number = numbers[take(1) % COUNT(numbers)];
  record.flags = 1 << take(1) % 16;
  record.size = take_number();
  return record;
}

/* A record's id says where in the filler its payload is from. */
static uint64_t check(const struct record *record, const uint8_t *payload) {
  assert(record->size <= RECORD_MAX_PAYLOAD);
  assert(!honest || memcmp(payload, filler + record->id, record->size) == 0);
  return hash_mix(record->id + 1, record->size);
}

static void log_record(unsigned slot) {
  struct channel *channel = &reader->ring->channels[slot];
  struct record record = take_head();
  size_t size = least(record.size, RECORD_MAX_PAYLOAD);
  honest &= size == record.size;
  honest &= channel->head + sizeof record + size - reader->tails[slot] <= CHANNEL_BYTES;
  copy_in(slot, channel->head, &record, sizeof record);
  copy_in(slot, channel->head + sizeof record, filler + record.id, size);
  channel->head += sizeof record + size;
  if (honest && is_stored(&record)) sum_logged += check(&record, filler + record.id);
}

static void check_batch(const struct batch *batch) {
  struct record record;
  size_t at = 0;
  for (size_t head = 0; head < batch->heads_bytes; head += sizeof record, at += record.size) {
    memcpy(&record, batch->heads + head, sizeof record);
    assert(is_stored(&record));
    sum_drained += check(&record, batch->payloads + at);
  }
  assert(at == batch->payloads_bytes);
  for (at = 0; at < batch->notices_bytes; at += record.size) {
    uint32_t slot;
    memcpy(&slot, batch->notices + at, sizeof slot);
    memcpy(&record, batch->notices + at + sizeof slot, sizeof record);
    at += sizeof slot + sizeof record;
    assert(slot < RING_CHANNELS);
    check(&record, batch->notices + at);
  }
  assert(at == batch->notices_bytes && !(honest && batch->corrupt));
}

/* With little room, though always enough for one record. Returns whether there is more. */
static bool drain(void) {
  size_t room = sizeof(uint32_t) + sizeof(struct record) + RECORD_MAX_PAYLOAD;
  struct batch batch = {.heads_room = sizeof(struct record) + 4 * take(1),
                        .payloads_room = RECORD_MAX_PAYLOAD + take(1),
                        .notices_room = room + take(1)};
  batch.heads = malloc(batch.heads_room);
  batch.payloads = malloc(batch.payloads_room);
  batch.notices = malloc(batch.notices_room);
  uint64_t before = 0, after = 0;
  for (size_t i = 0; i < COUNT(slots); i++) before = hash_mix(before, reader->tails[slots[i]]);
  ring_drain(reader, &batch);
  for (size_t i = 0; i < COUNT(slots); i++) after = hash_mix(after, reader->tails[slots[i]]);
  assert(!batch.more || before != after); /* or the collector would spin */
  check_batch(&batch);
  ring_serve(reader, batch.looks_asked);
  free(batch.heads);
  free(batch.payloads);
  free(batch.notices);
  return batch.more;
}

static void use_desk(unsigned slot) {
  uint8_t *into = malloc(INTENT_BYTES);
  struct record record = store_of(reader, slot)->desks[slot].intent.record = take_head();
  reader->ring->channels[slot].has_intent = take(1);
  size_t size = ring_take_intent(reader, slot + RING_CHANNELS * take(1), into);
  if (size) memcpy(&record, into, sizeof record);
  assert(!size || (size == sizeof record + record.size && size <= INTENT_BYTES));
  ring_answer(reader, slot, ANSWER_RESULT, 0, 0, 0, filler, take_number() % sizeof filler);
  free(into);

  char *path = malloc(256);
  uint64_t inode = take_number(), hash = file_hash(1, inode);
  struct written_file *entry = &reader->ring->written[hash % RING_WRITTEN];
  memset(entry, take(1), sizeof *entry);
  entry->hash = hash;
  assert(ring_written_path(reader, 1, inode, path) <= sizeof entry->path);
  ring_distrust(reader, 1, inode);
  free(path);
}

static void misbehave(enum step step, unsigned slot) {
  struct ring *ring = reader->ring;
  struct channel *channel = &ring->channels[slot];
  uint64_t value = take_number(), where = take(1);
  uint32_t *words[] = {&ring->channels_used, &ring->looks_asked, &channel->store, &channel->waits};
  honest = false;
  if (step == STEP_SCRIBBLE) copy_in(slot, reader->tails[slot] + where, &value, sizeof value);
  if (step == STEP_CHANNEL) *(where & 1 ? &channel->head : &channel->tail) += value;
  if (step == STEP_RING) *words[where % COUNT(words)] = value;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (!reader) set_up();
  input = data, input_end = data + size;
  honest = true, sum_logged = sum_drained = reader->first = 0;
  /* To go through all the channels is slow, so the last is seldom used. */
  size_t used = COUNT(slots) - (take(1) != UINT8_MAX);
  reader->ring->channels_used = slots[used - 1] + 1;
  for (size_t i = 0; i < COUNT(slots); i++) {
    uint64_t start = reader->tails[slots[i]] = take_number();
    reader->ring->channels[slots[i]] = (struct channel){.head = start, .tail = start, .store = i};
  }
  for (int steps = 0; steps < MAX_STEPS && input < input_end; steps++) {
    enum step step = take(1) % STEP_COUNT;
    unsigned slot = slots[take(1) % used];
    if (step == STEP_LOG) {
      log_record(slot);
    } else if (step == STEP_DRAIN) {
      drain();
    } else if (step == STEP_INTENT) {
      use_desk(slot);
    } else {
      misbehave(step, slot);
    }
  }
  while (honest && drain()) continue;
  assert(!honest || sum_logged == sum_drained);
  return 0;
}
