/* Empties the ring into the collector's own memory. Nothing read from the ring is believed: sizes
 * are checked on a private copy, and the read positions are kept outside it. */
#define _GNU_SOURCE
#include <limits.h>
#include <linux/futex.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "ring.h"

#include "collector.h"

#define CHANNELS_KEPT 32 /* the pages of any others do not stay mapped here */

struct reader {
  struct ring *ring;
  struct store *stores[RING_STORES];
  uint32_t store_count, bell, served;
  unsigned first; /* the channel to start with, so that a busy one cannot starve the rest */
  uint64_t tails[RING_CHANNELS];
  struct robust_list_head guarded;
  struct robust_list guard;
};

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

static void wake(uint32_t *word) { syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0); }

size_t ring_bytes(void) { return sizeof(struct ring); }

size_t store_bytes(void) { return sizeof(struct store); }

static void *map(int fd, size_t size) {
  void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  return memory == MAP_FAILED ? NULL : memory;
}

struct reader *ring_open(int fd, const char *runtime_path, int64_t runtime_bytes) {
  if (strlen(runtime_path) >= RING_PATH_BYTES) return NULL;
  struct reader *reader = calloc(1, sizeof *reader);
  if (!reader || !(reader->ring = map(fd, sizeof(struct ring)))) {
    free(reader);
    return NULL;
  }
  reader->ring->next_id = 1;
  reader->ring->runtime_bytes = runtime_bytes;
  strcpy(reader->ring->runtime_path, runtime_path);
  return reader;
}

int ring_add_store(struct reader *reader, int fd) {
  uint32_t number = reader->store_count;
  if (number == RING_STORES || !(reader->stores[number] = map(fd, sizeof(struct store)))) return -1;
  STORE(reader->store_count, number + 1);
  return number;
}

void ring_free(struct reader *reader) {
  for (uint32_t i = 0; i < reader->store_count; i++)
    munmap(reader->stores[i], sizeof(struct store));
  munmap(reader->ring, sizeof(struct ring));
  free(reader);
}

static struct store *store_of(struct reader *reader, unsigned slot) {
  return reader->stores[LOAD(reader->ring->channels[slot].store) % LOAD(reader->store_count)];
}

/* The kernel follows this list when the thread dies. None of it is in the ring but the word. */
void ring_guard(struct reader *reader) {
  reader->guard.next = &reader->guarded.list;
  reader->guarded.list.next = &reader->guard;
  reader->guarded.futex_offset = (uintptr_t)&reader->ring->collector - (uintptr_t)&reader->guard;
  REPLACE(reader->ring->collector, 0, syscall(SYS_gettid));
  syscall(SYS_set_robust_list, &reader->guarded, sizeof reader->guarded);
}

void ring_unguard(void) { syscall(SYS_set_robust_list, NULL, sizeof(struct robust_list_head)); }

bool ring_has_rung(const struct reader *reader) { return LOAD(reader->ring->bell) != reader->bell; }

bool ring_is_awaited(const struct reader *reader) {
  return (int32_t)(LOAD(reader->ring->looks_awaited) - reader->served) > 0;
}

void ring_set_stream(struct reader *reader, unsigned index, uint64_t device, uint64_t inode) {
  reader->ring->streams[index % RING_STREAMS] = (struct file_identity){device, inode};
}

void ring_want_keys(struct reader *reader) { reader->ring->wants_keys = true; }

void ring_set_stage(struct reader *reader, const uint8_t *watched, size_t calls,
                    const uint64_t *guarded, size_t count, uint64_t proc_device) {
  struct ring *ring = reader->ring;
  ring->on_stage = true;
  ring->proc_device = proc_device;
  ring->guarded_count = least(count, RING_GUARDED);
  memcpy(ring->watched, watched, least(calls, RING_WATCHED));
  if (count) memcpy(ring->guarded, guarded, least(count, RING_GUARDED) * sizeof *guarded);
}

/* Sleeps until a thread has rung since the last drain began. */
void ring_wait(struct reader *reader, int64_t nanoseconds) {
  struct ring *ring = reader->ring;
  struct timespec limit = {nanoseconds / 1000000000, nanoseconds % 1000000000};
  STORE(ring->collector_sleeps, 1);
  syscall(SYS_futex, &ring->bell, FUTEX_WAIT, reader->bell, &limit, NULL, 0);
  STORE(ring->collector_sleeps, 0);
}

static void copy_out(void *to, const uint8_t *data, uint64_t position, size_t size) {
  size_t at = position % CHANNEL_BYTES, first = least(size, CHANNEL_BYTES - at);
  memcpy(to, data + at, first);
  memcpy((uint8_t *)to + first, data, size - first);
}

static bool is_stored(const struct record *record) {
  return record->number != NOTE_LOOK && record->number != NOTE_NEXT &&
         !(record->flags & (FLAG_BEFORE | FLAG_AMEND));
}

static bool has_room(const struct batch *batch, const struct record *record) {
  return sizeof *record <= batch->heads_room - batch->heads_bytes &&
         record->size <= batch->payloads_room - batch->payloads_bytes &&
         sizeof(uint32_t) + sizeof *record + record->size <=
             batch->notices_room - batch->notices_bytes;
}

/* The payload is read from the ring once, so that the trace and the collector get the same. */
static void take_record(struct batch *batch, uint32_t slot, const struct record *record,
                        const uint8_t *data, uint64_t position) {
  uint8_t *payload = batch->payloads + batch->payloads_bytes;
  copy_out(payload, data, position, record->size);
  if (record->number == NOTE_LOOK || (record->flags & FLAG_WAITS)) {
    uint8_t *notice = batch->notices + batch->notices_bytes;
    notice = mempcpy(mempcpy(notice, &slot, sizeof slot), record, sizeof *record);
    batch->notices_bytes = (uint8_t *)mempcpy(notice, payload, record->size) - batch->notices;
  }
  if (!is_stored(record)) return;
  memcpy(batch->heads + batch->heads_bytes, record, sizeof *record);
  batch->heads_bytes += sizeof *record;
  batch->payloads_bytes += record->size;
}

/* Returns the new tail. */
static uint64_t drain_channel(struct reader *reader, unsigned slot, struct batch *batch) {
  uint64_t tail = reader->tails[slot], head = LOAD(reader->ring->channels[slot].head);
  uint8_t *data = store_of(reader, slot)->data[slot];
  if (tail == head) return tail;
  while (tail != head) {
    struct record record;
    copy_out(&record, data, tail, sizeof record);
    if (head - tail > CHANNEL_BYTES || record.size > RECORD_MAX_PAYLOAD ||
        sizeof record + record.size > head - tail) {
      batch->corrupt++;
      tail = head;
    } else if (has_room(batch, &record)) {
      take_record(batch, slot, &record, data, tail + sizeof record);
      tail += sizeof record + record.size;
    } else {
      batch->more = true;
      break;
    }
  }
  if (slot >= CHANNELS_KEPT) madvise(data, CHANNEL_BYTES, MADV_DONTNEED);
  return tail;
}

void ring_drain(struct reader *reader, struct batch *batch) {
  struct ring *ring = reader->ring;
  reader->bell = LOAD(ring->bell);
  batch->heads_bytes = batch->payloads_bytes = batch->notices_bytes = batch->corrupt = 0;
  batch->more = false;
  batch->next_id = LOAD(ring->next_id);
  batch->looks_asked = LOAD(ring->looks_asked);
  batch->threads_lost = LOAD(ring->threads_lost);
  unsigned used = least(LOAD(ring->channels_used), RING_CHANNELS), first = reader->first;
  for (unsigned step = 0; step < used && !batch->more; step++) {
    unsigned slot = (first + step) % used;
    struct channel *channel = &ring->channels[slot];
    uint64_t tail = drain_channel(reader, slot, batch);
    if (batch->more) reader->first = slot;
    if (tail == reader->tails[slot]) continue;
    STORE(channel->tail, tail);
    INCREMENT(channel->drained);
    if (LOAD(channel->waits)) wake(&channel->drained);
    reader->tails[slot] = tail;
  }
}

int ring_next_intent(const struct reader *reader, unsigned channel, uint64_t *owner) {
  for (; channel < least(LOAD(reader->ring->channels_used), RING_CHANNELS); channel++) {
    *owner = LOAD(reader->ring->channels[channel].owner);
    if (LOAD(reader->ring->channels[channel].has_intent)) return channel;
  }
  return -1;
}

size_t ring_take_intent(struct reader *reader, unsigned channel, uint8_t *into) {
  channel %= RING_CHANNELS;
  if (!LOAD(reader->ring->channels[channel].has_intent)) return 0;
  const struct intent *intent = &store_of(reader, channel)->desks[channel].intent;
  struct record record;
  memcpy(&record, &intent->record, sizeof record);
  record.size = least(record.size, sizeof intent->payload);
  record.flags = FLAG_INTENT;
  memcpy(mempcpy(into, &record, sizeof record), intent->payload, record.size);
  STORE(reader->ring->channels[channel].has_intent, false);
  return record.number < NOTICE_ATTACH ? sizeof record + record.size : 0;
}

size_t ring_written_path(struct reader *reader, uint64_t device, uint64_t inode, char *path) {
  uint64_t hash = file_hash(device, inode);
  const struct written_file *entry = &reader->ring->written[hash % RING_WRITTEN];
  memcpy(path, entry->path, sizeof entry->path);
  return LOAD(entry->hash) == hash ? strnlen(path, sizeof entry->path) : 0;
}

uint64_t ring_take_id(struct reader *reader) { return INCREMENT(reader->ring->next_id) - 1; }

void ring_serve(struct reader *reader, uint32_t looks) {
  if (looks == reader->served) return;
  reader->served = looks;
  STORE(reader->ring->looks_served, looks);
  wake(&reader->ring->looks_served);
}

void ring_answer(struct reader *reader, unsigned channel, uint32_t action, int64_t result,
                 uint32_t argument, uint64_t offset, const uint8_t *data, size_t size) {
  channel %= RING_CHANNELS;
  struct answer *answer = &store_of(reader, channel)->desks[channel].answer;
  answer->action = action;
  answer->result = result;
  answer->argument = argument;
  answer->offset = offset;
  answer->size = size = least(size, ANSWER_BYTES);
  memcpy(answer->data, data, size);
  INCREMENT(reader->ring->channels[channel].answered);
  wake(&reader->ring->channels[channel].answered);
}

void ring_set_time(struct reader *reader, int64_t ahead, int64_t lease) {
  STORE(reader->ring->ahead, ahead);
  STORE(reader->ring->lease, lease);
}

void ring_shift_realtime(struct reader *reader, int64_t shift) {
  reader->ring->realtime_shift = shift;
}

uint64_t ring_activity(const struct reader *reader) {
  uint64_t sum = LOAD(reader->ring->next_id);
  for (unsigned slot = 0; slot < least(LOAD(reader->ring->channels_used), RING_CHANNELS); slot++)
    sum += LOAD(reader->ring->channels[slot].calls);
  return sum;
}

size_t ring_waits(const struct reader *reader, struct thread_wait *waits) {
  size_t count = 0;
  for (unsigned slot = 0; slot < least(LOAD(reader->ring->channels_used), RING_CHANNELS); slot++) {
    const struct channel *channel = &reader->ring->channels[slot];
    uint64_t owner = LOAD(channel->owner);
    if (owner)
      waits[count++] =
          (struct thread_wait){owner >> 32, owner, LOAD(channel->calls), LOAD(channel->deadline)};
  }
  return count;
}

/* The snapshot failed, so from now on reads of this file must carry their bytes. */
void ring_distrust(struct reader *reader, uint64_t device, uint64_t inode) {
  uint64_t *word = &file_state(reader->ring, file_hash(device, inode))->version;
  __atomic_and_fetch(word, ~FILE_HAS_SNAPSHOT, __ATOMIC_SEQ_CST);
}

void ring_set_mapped(struct reader *reader, uint64_t device, uint64_t inode) {
  STORE(reader->ring->mapped[file_hash(device, inode) % RING_MAPPED], true);
}

/* Programs that are still running carry on unrecorded. */
void ring_close(struct reader *reader) {
  STORE(reader->ring->collector, COLLECTOR_GONE);
  for (unsigned slot = 0; slot < RING_CHANNELS; slot++)
    if (LOAD(reader->ring->channels[slot].waits)) wake(&reader->ring->channels[slot].drained);
  wake(&reader->ring->looks_served);
}

void adopt_orphans(void) { prctl(PR_SET_CHILD_SUBREAPER, 1); }

/* Batches come and go by the megabyte, and fresh pages cost more than copying into them. */
void keep_freed_memory(void) {
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
}
