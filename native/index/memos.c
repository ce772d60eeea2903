/* The model's answers, by everything that they could depend on but the file tree. The Python
 * forgets an answer when the tree changes on its path. */
#include "internal.h"

#define WAYS 4

static void append(struct indexer *indexer, const void *bytes, size_t size) {
  memcpy(indexer->key + indexer->key_size, bytes, size);
  indexer->key_size += size;
}

static bool make_key(struct indexer *indexer, const struct rule *rule, uint32_t context,
                     uint32_t start, int64_t result) {
  const struct call *call = &indexer->call;
  uint64_t head[] = {call->number | (uint64_t)call->flags << 16, context | (uint64_t)start << 32,
                     result};
  indexer->key_size = 0;
  append(indexer, head, sizeof head);
  for (unsigned left = rule->keyed & ARGUMENT_TAGS; left; left &= left - 1)
    append(indexer, &call->args[__builtin_ctz(left)], sizeof *call->args);
  if (rule->action == ACTION_TIMING) return true;
  if (!call->payload || call->size > KEY_BYTES - sizeof(uint64_t) - indexer->key_size) return false;
  append(indexer, call->payload, call->size);
  return true;
}

static uint64_t hash_key(struct indexer *indexer) {
  uint64_t hash = indexer->key_size, word;
  memset(indexer->key + indexer->key_size, 0, sizeof word);
  for (uint32_t at = 0; at < indexer->key_size; at += sizeof word) {
    memcpy(&word, indexer->key + at, sizeof word);
    hash = hash_mix(hash, word);
  }
  return hash_mix(hash, 0);
}

static bool answers(const struct indexer *indexer, const struct memo *memo) {
  const struct file *file = &indexer->files[memo->outcome.file];
  return memo->epoch == indexer->memo_epoch && memo->key_size == indexer->key_size &&
         !memcmp(indexer->keys + memo->key_at, indexer->key, memo->key_size) &&
         (file->stale || file->version == memo->version);
}

const struct memo *recall(struct indexer *indexer, const struct rule *rule, uint32_t context,
                          uint32_t start, int64_t result) {
  if (!make_key(indexer, rule, context, start, result)) return NULL;
  uint64_t hash = hash_key(indexer);
  struct memo *set = &indexer->memos[hash % (MEMOS / WAYS) * WAYS];
  for (struct memo *memo = set; memo < set + WAYS; memo++) {
    if (memo->hash != hash) continue;
    if (answers(indexer, memo)) return memo;
    indexer->memo = memo - indexer->memos;
    indexer->repeated = true;
    return NULL;
  }
  struct memo *taken = &set[indexer->rows % WAYS];
  for (struct memo *memo = set; memo < set + WAYS; memo++)
    if (!memo->hash) taken = memo;
  taken->hash = hash;
  taken->epoch = 0;
  indexer->memo = taken - indexer->memos;
  indexer->repeated = false;
  return NULL;
}

void forget_memos(struct indexer *indexer) {
  indexer->memo_epoch++;
  indexer->keys_used = 0;
}

void remember(struct indexer *indexer, const struct description *outcome, uint8_t form) {
  if (indexer->key_size > ALL_KEYS_BYTES - indexer->keys_used) forget_memos(indexer);
  struct memo *memo = &indexer->memos[indexer->memo];
  memo->epoch = indexer->memo_epoch;
  memo->key_at = indexer->keys_used;
  memo->key_size = indexer->key_size;
  memo->version = indexer->files[outcome->file].version;
  memo->outcome = *outcome;
  memo->form = form;
  memcpy(indexer->keys + memo->key_at, indexer->key, memo->key_size);
  indexer->keys_used += memo->key_size;
}
