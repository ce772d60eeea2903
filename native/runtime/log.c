/* Writes records into the thread's channel. A full channel makes the thread wait; nothing is
 * dropped while there is a collector. */
#include "runtime.h"

#include <linux/futex.h>

#define PATIENCE (100 * MILLISECOND)
#define PREFETCH_BYTES 384
#define BELL_BYTES (CHANNEL_BYTES / 2)

uint64_t take_id(void) { return INCREMENT(ring->next_id) - 1; }

static void ring_bell(void) {
  INCREMENT(ring->bell);
  if (LOAD(ring->collector_sleeps)) kernel(SYS_futex, &ring->bell, FUTEX_WAKE, 1);
}

/* Waits for the collector to change `word`. Returns false if the recording is over. */
bool await_change(uint32_t *word, uint32_t seen) {
  ring_bell();
  while (LOAD(*word) == seen) {
    if (recording_is_over()) return false;
    kernel(SYS_futex, word, FUTEX_WAIT, seen, &(struct timespec){.tv_nsec = PATIENCE});
  }
  return true;
}

/* Waits until no more than `kept` bytes before `end` are left. Returns false if that is never. */
bool await_drained(struct channel *channel, uint64_t end, uint64_t kept) {
  bool alive = true;
  STORE(channel->waits, true);
  while (alive) {
    uint32_t drained = LOAD(channel->drained);
    if (end - LOAD(channel->tail) <= kept) break;
    alive = await_change(&channel->drained, drained);
  }
  STORE(channel->waits, false);
  return alive;
}

static __attribute__((noinline)) void put_slowly(struct thread *thread, uint64_t start,
                                                 const void *data, size_t size) {
  struct channel *channel = &ring->channels[thread->slot];
  bool fits = start + size - LOAD(channel->tail) <= CHANNEL_BYTES;
  if (!fits && !await_drained(channel, start + size, CHANNEL_BYTES)) return;
  size_t at = start % CHANNEL_BYTES, first = MIN(size, CHANNEL_BYTES - at);
  memcpy(store->data[thread->slot] + at, data, first);
  memcpy(store->data[thread->slot], (const char *)data + first, size - first);
}

/* Copies to `offset` bytes past the last published record. */
static INLINED void put(struct thread *thread, size_t offset, const void *data, size_t size) {
  const struct channel *channel = &ring->channels[thread->slot];
  uint64_t start = channel->head + offset, at = start % CHANNEL_BYTES;
  if (at + size <= CHANNEL_BYTES && start + size - LOAD(channel->tail) <= CHANNEL_BYTES)
    memcpy(store->data[thread->slot] + at, data, size);
  else put_slowly(thread, start, data, size);
}

static void publish(struct thread *thread, const struct record *record) {
  struct channel *channel = &ring->channels[thread->slot];
  put(thread, 0, record, sizeof *record);
  if (recording_is_over()) return;
  uint64_t size = sizeof *record + record->size, filled = channel->head - LOAD(channel->tail);
  PUBLISH(channel->head, channel->head + size);
  /* The collector has read these lines since we last wrote them; the next call need not wait for
   * them. */
  for (size_t ahead = 0; ahead < PREFETCH_BYTES; ahead += CACHE_LINE)
    __asm__("prefetchw %0"
            :
            : "m"(store->data[thread->slot][(channel->head + ahead) % CHANNEL_BYTES]));
  if (filled < BELL_BYTES && filled + size >= BELL_BYTES) ring_bell();
}

void log_begin(struct thread *thread, const struct record *record) {
  thread->draft = *record;
  thread->draft.size = 0;
}

void log_note(struct thread *thread, int number, uint64_t id) {
  thread->draft = (struct record){.id = id,
                                  .time = read_clock(CLOCK_REALTIME),
                                  .pid = thread->pid,
                                  .tid = thread->tid,
                                  .number = number};
}

/* Sends the parts so far ahead, so that no record outgrows the channel. */
static void spill(struct thread *thread) {
  struct record parts = {.id = thread->draft.id, .number = NOTE_PARTS, .size = thread->draft.size};
  publish(thread, &parts);
  thread->draft.size = 0;
}

/* What does not fit into an intent is left out. */
static void add_to_intent(struct thread *thread, struct part part, const void *data) {
  uint8_t *payload = store->desks[thread->slot].intent.payload;
  size_t at = thread->draft.size + sizeof part;
  if (at > ANSWER_BYTES) return;
  part.size = MIN(part.size, ANSWER_BYTES - at);
  memcpy(payload + at - sizeof part, &part, sizeof part);
  memcpy(payload + at, data, part.size);
  thread->draft.size = at + part.size;
}

void log_part(struct thread *thread, int tag, int index, const void *data, size_t size) {
  struct record *draft = &thread->draft;
  if (thread->writes_intent) {
    add_to_intent(thread, (struct part){size, tag, index}, data);
    return;
  }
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

void log_commit(struct thread *thread) {
  if (thread->writes_intent) {
    store->desks[thread->slot].intent.record = thread->draft;
    PUBLISH(ring->channels[thread->slot].has_intent, true);
    thread->writes_intent = false;
  } else {
    publish(thread, &thread->draft);
  }
}

void log_result(struct thread *thread, uint64_t id, long result) {
  log_note(thread, NOTE_RESULT, id);
  thread->draft.result = result;
  stage_commit(thread, thread->call.number);
}
