/* Puts the records in the order of their ids. They nearly are, so most merges have nothing to do.
 */
#include "internal.h"

#define SHORT_RUN 16

struct pairs {
  uint64_t *ids;
  uint32_t *places;
};

void note_ids(const void *heads, uint32_t count, uint32_t first, uint64_t *ids, uint32_t *places) {
  for (uint32_t i = 0; i < count; i++) {
    memcpy(&ids[first + i], (const char *)heads + i * sizeof(struct record), sizeof *ids);
    places[first + i] = first + i;
  }
}

void find_payloads(const void *heads, uint32_t count, uint32_t size, uint32_t *starts) {
  starts[0] = 0;
  for (uint32_t i = 0; i < count; i++) {
    uint32_t own, left = size - starts[i];
    const char *head = (const char *)heads + i * sizeof(struct record);
    memcpy(&own, head + offsetof(struct record, size), sizeof own);
    starts[i + 1] = starts[i] + (own < left ? own : left);
  }
}

static void move(struct pairs to, uint32_t at, struct pairs from, uint32_t source) {
  to.ids[at] = from.ids[source];
  to.places[at] = from.places[source];
}

static void insert_each(struct pairs all, uint32_t start, uint32_t end) {
  for (uint32_t next = start + 1; next < end; next++) {
    uint64_t id = all.ids[next];
    uint32_t place = all.places[next], at = next;
    for (; at > start && all.ids[at - 1] > id; at--) move(all, at, all, at - 1);
    all.ids[at] = id;
    all.places[at] = place;
  }
}

static void sort(struct pairs all, uint32_t start, uint32_t end, struct pairs spare) {
  if (end - start <= SHORT_RUN) {
    insert_each(all, start, end);
    return;
  }
  uint32_t middle = start + (end - start) / 2, to = middle;
  sort(all, start, middle, spare);
  sort(all, middle, end, spare);
  while (to > start && all.ids[to - 1] > all.ids[middle]) to--;
  uint32_t count = middle - to;
  for (uint32_t i = 0; i < count; i++) move(spare, i, all, to + i);
  for (uint32_t left = 0, right = middle; left < count; to++) {
    if (right < end && all.ids[right] < spare.ids[left]) move(all, to, all, right++);
    else move(all, to, spare, left++);
  }
}

void sort_records(uint64_t *ids, uint32_t *places, uint32_t count, uint64_t *spare_ids,
                  uint32_t *spare_places) {
  sort((struct pairs){ids, places}, 0, count, (struct pairs){spare_ids, spare_places});
}
