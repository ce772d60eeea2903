/* What the index's files share. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "ring.h"

#include "index.h"

#define HIDDEN __attribute__((visibility("hidden")))
#define MAX_ERRNO 4095
#define TAG(tag) (1u << (tag))
#define ARGUMENT_TAGS (TAG(PART_DATA) - 1)

struct bytes {
  const uint8_t *at;
  size_t size;
};

/* calls.c. Returns false if `indexer->frame` must be unpacked first. */
HIDDEN bool gather(struct indexer *indexer);
/* What an argument points to. False unless that is plainly one piece, or none. */
HIDDEN bool pointed(const struct call *call, int argument, struct bytes *value);

/* known.c. Null where the model must be asked. */
HIDDEN const struct actor *actor_of(const struct indexer *indexer, const struct call *call);
HIDDEN struct descriptor *descriptor_at(struct indexer *indexer, uint32_t table, int32_t fd);
HIDDEN struct description *description_of(struct indexer *indexer, uint32_t table, int32_t fd,
                                          struct description *nothing);
HIDDEN void note_descriptor(struct indexer *indexer, struct descriptor *descriptor);
HIDDEN void note_description(struct indexer *indexer, struct description *description);

/* memos.c. `context` and `start` say where a path begins, or what shape a payload has. */
HIDDEN const struct memo *recall(struct indexer *indexer, const struct rule *rule, uint32_t context,
                                 uint32_t start, int64_t result);
