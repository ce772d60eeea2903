/* Reads the records of one call. Anything but spilled parts and then a finished call is odd, and
 * left to the Python's Assembler. */
#include "internal.h"

#define LAST_TAG 31

static bool holds(const struct frame *frame, uint32_t record) {
  return record - frame->first < frame->count;
}

static struct frame *frame_of(struct indexer *indexer, uint32_t record) {
  if (!holds(&indexer->frames[indexer->frame], record)) {
    uint32_t low = 0, high = indexer->frame_count;
    while (high - low > 1) {
      uint32_t middle = low + (high - low) / 2;
      if (indexer->frames[middle].first <= record) low = middle;
      else high = middle;
    }
    indexer->frame = low;
  }
  return &indexer->frames[indexer->frame];
}

/* Takes the next part off `rest`, and leaves `rest` alone if it holds no whole one. */
static bool next_part(struct bytes *rest, struct part *part, const uint8_t **value) {
  if (rest->size < sizeof *part) return false;
  memcpy(part, rest->at, sizeof *part);
  if (part->size > rest->size - sizeof *part) return false;
  *value = rest->at + sizeof *part;
  rest->at = *value + part->size;
  rest->size -= sizeof *part + part->size;
  return true;
}

static void read_offset(struct call *call, struct part part, const uint8_t *value) {
  if (part.index > SIDE_SOURCE || part.size != sizeof *call->offsets ||
      call->offsets_seen & 1 << part.index) {
    call->odd = true;
    return;
  }
  call->offsets_seen |= 1 << part.index;
  memcpy(&call->offsets[part.index], value, part.size);
}

static void read_parts(struct call *call, struct bytes rest) {
  struct part part;
  const uint8_t *value;
  while (next_part(&rest, &part, &value)) {
    call->tags |= TAG(part.tag < LAST_TAG ? part.tag : LAST_TAG);
    if (part.tag == PART_DATA) call->data_size += part.size;
    call->odd |= part.tag == PART_DATA && part.index;
    if (part.tag == PART_OFFSET) read_offset(call, part, value);
  }
}

static void read_record(struct call *call, const struct frame *frame, uint32_t record, bool alone) {
  uint32_t at = record - frame->first;
  struct record head;
  memcpy(&head, frame->heads + at * sizeof head, sizeof head);
  struct bytes payload = {frame->payloads + frame->starts[at],
                          frame->starts[at + 1] - frame->starts[at]};
  call->odd |= call->found || head.number > NOTE_PARTS;
  read_parts(call, payload);
  if (head.number >= NOTE_PARTS) return;
  call->found = true;
  call->id = head.id;
  call->time = head.time;
  call->result = head.result;
  call->pid = head.pid;
  call->tid = head.tid;
  call->number = head.number;
  call->flags = head.flags;
  memcpy(call->args, head.args, sizeof head.args);
  call->payload = alone ? payload.at : NULL;
  call->size = payload.size;
}

bool gather(struct indexer *indexer) {
  struct call *call = &indexer->call;
  if (indexer->end == indexer->start) {
    uint64_t id = indexer->ids[indexer->start];
    do indexer->end++;
    while (indexer->end < indexer->records && indexer->ids[indexer->end] == id);
    call->found = call->odd = false;
    call->tags = call->data_size = call->offsets_seen = 0;
    call->offsets[SIDE_TARGET] = call->offsets[SIDE_SOURCE] = -1;
  }
  for (; indexer->gathered < indexer->end; indexer->gathered++) {
    uint32_t record = indexer->places[indexer->gathered];
    struct frame *frame = frame_of(indexer, record);
    if (!frame->heads) return false;
    read_record(call, frame, record, indexer->end - indexer->start == 1);
    frame->done++;
  }
  return true;
}

bool pointed(const struct call *call, int argument, struct bytes *value) {
  *value = (struct bytes){NULL, 0};
  if (!call->payload) return false;
  struct bytes rest = {call->payload, call->size};
  struct part part;
  const uint8_t *at;
  while (next_part(&rest, &part, &at)) {
    if (part.tag != argument || part.index) continue;
    if (value->at) return false;
    *value = (struct bytes){at, part.size};
  }
  return true;
}
