/* Writes records into the thread's channel. A full channel makes the thread wait; nothing is
 * dropped while there is a collector. */
#include "runtime.h"

#include <linux/futex.h>

#define PATIENCE (200 * MILLISECOND)

uint64_t take_id(void) { return INCREMENT(ring->next_id) - 1; }

static void ring_bell(void) {
  INCREMENT(ring->bell);
  if (LOAD(ring->collector_sleeps)) kernel(SYS_futex, &ring->bell, FUTEX_WAKE, 1);
}

/* Waits for the collector to change `word`. Returns false if the recording is over. */
bool await_change(uint32_t *word, uint32_t seen) {
  ring_bell();
  while (LOAD(*word) == seen) {
    if (LOAD(ring->closed)) return false;
    struct timespec patience = {0, PATIENCE};
    bool silent = kernel(SYS_futex, word, FUTEX_WAIT, seen, &patience) == -ETIMEDOUT;
    if (silent && ring->collector_pid && kernel(SYS_kill, ring->collector_pid, 0) == -ESRCH)
      STORE(ring->closed, 1);
  }
  return true;
}

/* Copies to `offset` bytes past the last published record. */
static void put(struct thread *thread, size_t offset, const void *data, size_t size) {
  struct channel *channel = &ring->channels[thread->slot];
  uint64_t start = channel->head + offset;
  for (;;) {
    uint32_t drained = LOAD(channel->drained);
    if (start + size - LOAD(channel->tail) <= CHANNEL_BYTES) break;
    if (!await_change(&channel->drained, drained)) return;
  }
  size_t at = start % CHANNEL_BYTES, first = MIN(size, CHANNEL_BYTES - at);
  memcpy(ring->data[thread->slot] + at, data, first);
  if (first < size) memcpy(ring->data[thread->slot], (const char *)data + first, size - first);
}

static void publish(struct thread *thread, const struct record *record) {
  struct channel *channel = &ring->channels[thread->slot];
  put(thread, 0, record, sizeof *record);
  if (LOAD(ring->closed)) return;
  uint64_t size = sizeof *record + record->size, filled = channel->head - LOAD(channel->tail);
  STORE(channel->head, channel->head + size);
  if (filled < CHANNEL_BYTES / 2 && filled + size >= CHANNEL_BYTES / 2) ring_bell();
}

void log_begin(struct thread *thread, const struct record *record) {
  thread->draft = *record;
  thread->draft.size = 0;
}

void log_note(struct thread *thread, enum note note, uint64_t id) {
  thread->draft = (struct record){.id = id,
                                  .time = read_clock(CLOCK_REALTIME),
                                  .pid = thread->pid,
                                  .tid = thread->tid,
                                  .number = note};
}

/* Sends the parts so far ahead, so that no record outgrows the channel. */
static void spill(struct thread *thread) {
  struct record parts = {.id = thread->draft.id, .number = NOTE_PARTS, .size = thread->draft.size};
  publish(thread, &parts);
  thread->draft.size = 0;
}

void log_part(struct thread *thread, int tag, int index, const void *data, size_t size) {
  struct record *draft = &thread->draft;
  do {
    if (draft->size + sizeof(struct part) >= RECORD_MAX_PAYLOAD) spill(thread);
    struct part part = {MIN(size, RECORD_MAX_PAYLOAD - draft->size - sizeof part), tag, index};
    put(thread, sizeof *draft + draft->size, &part, sizeof part);
    put(thread, sizeof *draft + draft->size + sizeof part, data, part.size);
    draft->size += sizeof part + part.size;
    data = (const char *)data + part.size;
    size -= part.size;
  } while (size);
}

void log_commit(struct thread *thread) { publish(thread, &thread->draft); }

void log_result(struct thread *thread, uint64_t id, long result) {
  log_note(thread, NOTE_RESULT, id);
  thread->draft.result = result;
  stage_commit(thread, thread->call.number);
}
