/* Copies of the model's threads and descriptors. Each has one possible place, and when two want the
 * same, the loser is asked about again. */
#include "internal.h"

#define TABLE_STRIDE 1237u

const struct actor *actor_of(const struct indexer *indexer, const struct call *call) {
  const struct actor *actor = &indexer->actors[call->tid % ACTORS];
  bool same = actor->tid == call->tid && actor->pid == call->pid;
  return same && actor->epoch == indexer->actor_epoch ? actor : NULL;
}

void know_actor(struct indexer *indexer, uint32_t pid, uint32_t tid, int32_t number, uint32_t table,
                uint32_t context) {
  indexer->actors[tid % ACTORS] =
      (struct actor){pid, tid, indexer->actor_epoch, table, context, number};
}

struct descriptor *descriptor_at(struct indexer *indexer, uint32_t table, int32_t fd) {
  return &indexer->descriptors[(table * TABLE_STRIDE + (uint32_t)fd) % DESCRIPTORS];
}

void know_descriptor(struct indexer *indexer, uint32_t table, int32_t fd, uint8_t standing,
                     uint32_t slot) {
  struct descriptor *descriptor = descriptor_at(indexer, table, fd);
  descriptor->table = table;
  descriptor->fd = fd;
  descriptor->standing = standing;
  descriptor->slot = slot;
  descriptor->serial = indexer->descriptions[slot].serial;
}

struct description *description_of(struct indexer *indexer, uint32_t table, int32_t fd,
                                   struct description *nothing) {
  struct descriptor *descriptor = descriptor_at(indexer, table, fd);
  if (fd < 0 || descriptor->table != table || descriptor->fd != fd) return NULL;
  if (descriptor->standing == STANDING_CLOSED) return nothing;
  if (descriptor->standing == STANDING_OPENED) return &descriptor->own;
  struct description *description = &indexer->descriptions[descriptor->slot];
  if (descriptor->standing != STANDING_KNOWN || description->serial != descriptor->serial)
    return NULL;
  return description->renames < 0 || description->renames == indexer->renames ? description : NULL;
}

void note_descriptor(struct indexer *indexer, struct descriptor *descriptor) {
  if (descriptor->changed) return;
  descriptor->changed = true;
  indexer->changed_descriptors[indexer->changed_descriptor_count++] =
      descriptor - indexer->descriptors;
}

/* One that is not in `descriptions` always counts as changed. */
void note_description(struct indexer *indexer, struct description *description) {
  if (description->changed) return;
  description->changed = true;
  indexer->changed_descriptions[indexer->changed_description_count++] =
      description - indexer->descriptions;
}
