/* Empties the ring into the collector's own memory. Nothing read from the ring is believed: sizes
 * are checked on a private copy, and the read positions are kept outside it. */
#define _GNU_SOURCE
#include <limits.h>
#include <linux/futex.h>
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

struct reader {
  struct ring *ring;
  uint32_t bell, served;
  unsigned first; /* the channel to start with, so that a busy one cannot starve the rest */
  uint64_t tails[RING_CHANNELS];
};

struct buffers {
  struct record *records;
  struct notice *notices;
  uint8_t *payload;
  size_t max_records, max_payload;
};

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

static void wake(uint32_t *word) { syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0); }

size_t ring_bytes(void) { return sizeof(struct ring); }

struct reader *ring_open(int fd, const char *runtime_path, uint32_t collector_pid) {
  if (strlen(runtime_path) >= RING_PATH_BYTES) return NULL;
  struct reader *reader = calloc(1, sizeof *reader);
  if (!reader) return NULL;
  reader->ring = mmap(NULL, sizeof(struct ring), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (reader->ring == MAP_FAILED) {
    free(reader);
    return NULL;
  }
  reader->ring->next_id = 1;
  reader->ring->collector_pid = collector_pid;
  strcpy(reader->ring->runtime_path, runtime_path);
  return reader;
}

void ring_free(struct reader *reader) {
  munmap(reader->ring, sizeof(struct ring));
  free(reader);
}

void ring_set_stream(struct reader *reader, unsigned index, uint64_t device, uint64_t inode) {
  reader->ring->streams[index % RING_STREAMS] = (struct file_identity){device, inode};
}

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

/* Returns the new tail. */
static uint64_t drain_channel(struct reader *reader, unsigned slot, const struct buffers *into,
                              struct drained *drained) {
  const uint8_t *data = reader->ring->data[slot];
  uint64_t tail = reader->tails[slot], head = LOAD(reader->ring->channels[slot].head);
  while (tail != head) {
    struct record record;
    copy_out(&record, data, tail, sizeof record);
    if (head - tail > CHANNEL_BYTES || record.size > RECORD_MAX_PAYLOAD ||
        sizeof record + record.size > head - tail) {
      drained->corrupt++;
      return head;
    }
    if (drained->records == into->max_records ||
        record.size > into->max_payload - drained->payload_bytes) {
      drained->more = true;
      break;
    }
    if (record.number == NOTE_LOOK || (record.flags & FLAG_WAITS))
      into->notices[drained->noticed++] =
          (struct notice){drained->records, drained->payload_bytes, slot};
    memcpy(&into->records[drained->records++], &record, sizeof record);
    copy_out(into->payload + drained->payload_bytes, data, tail + sizeof record, record.size);
    drained->payload_bytes += record.size;
    tail += sizeof record + record.size;
  }
  return tail;
}

void ring_drain(struct reader *reader, void *records, struct notice *notices, size_t max_records,
                uint8_t *payload, size_t max_payload, struct drained *drained) {
  struct ring *ring = reader->ring;
  struct buffers into = {records, notices, payload, max_records, max_payload};
  reader->bell = LOAD(ring->bell);
  *drained = (struct drained){.next_id = LOAD(ring->next_id),
                              .looks_asked = LOAD(ring->looks_asked),
                              .threads_lost = LOAD(ring->threads_lost)};
  unsigned used = least(LOAD(ring->channels_used), RING_CHANNELS);
  for (unsigned step = 0; step < used && !drained->more; step++) {
    unsigned slot = (reader->first + step) % used;
    struct channel *channel = &ring->channels[slot];
    uint64_t tail = drain_channel(reader, slot, &into, drained);
    if (drained->more) reader->first = slot;
    if (tail == reader->tails[slot]) continue;
    STORE(channel->tail, tail);
    INCREMENT(channel->drained);
    /* Only a channel that was nearly full can have a writer waiting for room. */
    if (LOAD(channel->head) - reader->tails[slot] > CHANNEL_BYTES / 2) wake(&channel->drained);
    reader->tails[slot] = tail;
  }
}

void ring_serve(struct reader *reader, uint32_t looks) {
  if (looks == reader->served) return;
  reader->served = looks;
  STORE(reader->ring->looks_served, looks);
  wake(&reader->ring->looks_served);
}

void ring_answer(struct reader *reader, unsigned channel, uint32_t action, int64_t result,
                 uint32_t argument, uint64_t offset, const uint8_t *data, size_t size) {
  channel %= RING_CHANNELS;
  struct answer *answer = &reader->ring->answers[channel];
  answer->action = action;
  answer->result = result;
  answer->argument = argument;
  answer->offset = offset;
  answer->size = size = least(size, ANSWER_BYTES);
  memcpy(answer->data, data, size);
  INCREMENT(reader->ring->channels[channel].answered);
  wake(&reader->ring->channels[channel].answered);
}

/* The snapshot failed, so from now on reads of this file must carry their bytes. */
void ring_distrust(struct reader *reader, uint64_t device, uint64_t inode) {
  uint64_t *word = &reader->ring->files[file_hash(device, inode) % RING_FILES];
  __atomic_and_fetch(word, ~FILE_HAS_SNAPSHOT, __ATOMIC_SEQ_CST);
}

/* Programs that are still running carry on unrecorded. */
void ring_close(struct reader *reader) {
  STORE(reader->ring->closed, 1);
  wake(&reader->ring->looks_served);
}

void adopt_orphans(void) { prctl(PR_SET_CHILD_SUBREAPER, 1); }
