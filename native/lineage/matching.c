#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "matching.h"

enum {
  CANDIDATES = 16,     /* the latest inputs with a gram that are tried */
  LONGEST_CHAIN = 256, /* of entries that are looked at, with other grams of the same hash */
  RIVALS = 4,          /* equally long matches that are kept */
  SPARSE_MASK = 15,
  FEWEST_BITS = 16,
  MOST_BITS = 24,
  MAX_ENTRIES = 1 << 25,
  MAX_MATCHES = 1 << 22,
  SUBSTANCE_LOOSE = 12,
  SUBSTANCE_WHOLE = 6,
  LONGEST_RAGGED = 1024,
  STRONG = 64,
  SHORTEST_REST = 4,
  WORK_PER_BYTE = 64,
  FREE_WORK = 1 << 28,
};

struct entry {
  uint32_t position, stretch, earlier;
};

struct search {
  struct text output, input;
  bool sparse;
  int shift;
  uint32_t *latest; /* by hash: an entry, from 1 */
  uint16_t *wanted; /* by hash: the marks of the output's grams. Null stands for all */
  uint8_t *done;    /* by position in the output: a match covers its gram */
  struct entry *entries;
  int64_t entry_count, entry_room, work;
  struct matches *found;
};

/* One side of a match. */
struct side {
  const uint8_t *bytes;
  int64_t start;
  const struct stretch *stretch;
};

static uint64_t gram_at(const uint8_t *bytes) {
  uint64_t gram;
  memcpy(&gram, bytes, sizeof gram);
  return gram;
}

static uint64_t hash_of(uint64_t gram) { return (gram ^ gram >> 29) * 0x9E3779B97F4A7C15u; }

/* Three more bits of sixteen, or a large input would fill a short output's few chains with other
 * grams. */
static uint16_t mark_of(uint64_t hash) {
  return 1 << (hash >> 20 & 15) | 1 << (hash >> 24 & 15) | 1 << (hash >> 28 & 15);
}

static bool is_sampled(const struct search *search, uint64_t hash) {
  return !search->sparse || !(hash >> 32 & SPARSE_MASK);
}

static bool is_filler(uint64_t gram) {
  int zeros = 0;
  for (int shift = 0; shift < 64; shift += 8) zeros += !(gram >> shift & 0xFF);
  return zeros > GRAM / 2 || gram == (gram << 16 | gram >> 48);
}

static int64_t last_gram(const struct stretch *stretch) {
  return stretch->end - 1 < stretch->high_wall - GRAM ? stretch->end - 1
                                                      : stretch->high_wall - GRAM;
}

static int64_t size_of(struct text text) {
  int64_t size = 0;
  for (int64_t i = 0; i < text.count; i++) size += text.stretches[i].end - text.stretches[i].start;
  return size;
}

void append_match(struct matches *matches, struct match match) {
  if (matches->count == matches->room) {
    int64_t room = matches->room ? 2 * matches->room : 256;
    struct match *all = room <= MAX_MATCHES ? realloc(matches->all, room * sizeof *all) : NULL;
    if (!all) {
      matches->is_cut = true;
      return;
    }
    matches->all = all;
    matches->room = room;
  }
  matches->all[matches->count++] = match;
}

static void note_wanted(struct search *search) {
  for (int64_t i = 0; i < search->output.count; i++) {
    const struct stretch *stretch = &search->output.stretches[i];
    for (int64_t at = stretch->start, last = last_gram(stretch); at <= last; at++) {
      uint64_t hash = hash_of(gram_at(search->output.bytes + at));
      search->wanted[hash >> search->shift] |= mark_of(hash);
    }
  }
}

static bool make_room(struct search *search) {
  int64_t room = search->entry_room ? 2 * search->entry_room : 1024;
  struct entry *all = room <= MAX_ENTRIES ? realloc(search->entries, room * sizeof *all) : NULL;
  if (all) search->entries = all, search->entry_room = room;
  else search->found->is_cut = true;
  return all;
}

/* Most positions are of no interest, and are passed in loops that touch nothing else. */
static int64_t next_wanted(const struct search *search, int64_t at, int64_t last) {
  const uint8_t *bytes = search->input.bytes;
  const uint16_t *wanted = search->wanted;
  int shift = search->shift;
  if (!wanted) return at;
  for (; at <= last; at++) {
    uint64_t hash = hash_of(gram_at(bytes + at));
    uint16_t marks = wanted[hash >> shift];
    if (marks && !(mark_of(hash) & ~marks)) break;
  }
  return at;
}

static int64_t next_indexed(const struct search *search, int64_t at, int64_t last) {
  const uint8_t *bytes = search->output.bytes;
  const uint32_t *latest = search->latest;
  int shift = search->shift;
  if (search->sparse) return at;
  while (at <= last && !latest[hash_of(gram_at(bytes + at)) >> shift]) at++;
  return at;
}

static void index_stretch(struct search *search, int64_t number) {
  const struct stretch *stretch = &search->input.stretches[number];
  int64_t last = last_gram(stretch);
  for (int64_t at = stretch->start; (at = next_wanted(search, at, last)) <= last; at++) {
    uint64_t gram = gram_at(search->input.bytes + at), hash = hash_of(gram);
    uint64_t slot = hash >> search->shift;
    if (!is_sampled(search, hash) || is_filler(gram)) continue;
    if (search->entry_count == search->entry_room && !make_room(search)) return;
    search->entries[search->entry_count++] = (struct entry){at, number, search->latest[slot]};
    search->latest[slot] = search->entry_count;
  }
}

static bool ends_line(uint8_t byte) { return byte == '\n' || byte == '\r'; }

static bool delimits(uint8_t byte) {
  return ends_line(byte) || !byte || byte == '=' || byte == '"';
}

static bool parts_words(uint8_t byte) {
  return byte < 0x80 && (unsigned)(byte - '0') > 9 && (unsigned)((byte | 0x20) - 'a') > 25;
}

/* Whether a wall, or a byte that passes the test, lies on either side of a position. */
static bool is_edge(struct side side, int64_t offset, bool (*test)(uint8_t)) {
  int64_t at = side.start + offset;
  return at == side.stretch->low_wall || at == side.stretch->high_wall || test(side.bytes[at]) ||
         test(side.bytes[at - 1]);
}

static bool lies_between(struct side side, int64_t from, int64_t to, bool (*test)(uint8_t)) {
  return is_edge(side, from, test) && is_edge(side, to, test);
}

/* Counts the bytes that are neither zeros nor repetitions, as far as that matters. */
static int substance(const uint8_t *bytes, int64_t size) {
  int count = 0;
  for (int64_t i = 0; i < size && count < SUBSTANCE_LOOSE; i++)
    count += bytes[i] && (i < 1 || bytes[i] != bytes[i - 1]) && (i < 2 || bytes[i] != bytes[i - 2]);
  return count;
}

static bool is_telling(struct side out, struct side in, int64_t from, int64_t to) {
  int count = to - from < GRAM ? 0 : substance(out.bytes + out.start + from, to - from);
  if (count < SUBSTANCE_WHOLE) return false;
  return (to - from >= SHORTEST_LOOSE && count >= SUBSTANCE_LOOSE) ||
         (lies_between(out, from, to, delimits) && lies_between(in, from, to, parts_words)) ||
         (lies_between(in, from, to, delimits) && lies_between(out, from, to, parts_words));
}

static bool is_firm(struct side side, int64_t offset, bool is_start) {
  int64_t at = side.start + offset;
  if (at == side.stretch->low_wall || at == side.stretch->high_wall) return true;
  return side.bytes[at - 1] == '\n' || (!is_start && ends_line(side.bytes[at]));
}

static int firmness(struct side out, struct side in, int64_t from, int64_t to) {
  return FIRM_START * (is_firm(out, from, true) || is_firm(in, from, true)) |
         FIRM_END * (is_firm(out, to, false) || is_firm(in, to, false));
}

static void keep(struct search *search, struct side out, struct side in, int64_t from, int64_t to,
                 int64_t strength) {
  if (is_telling(out, in, from, to))
    append_match(search->found,
                 (struct match){out.start + from, in.start + from, to - from, strength,
                                in.stretch->time, firmness(out, in, from, to)});
}

/* How many bytes of text come before a line feed, going by `step`; or -1. */
static int64_t to_line_feed(const uint8_t *bytes, int64_t size, int step) {
  for (int64_t i = 0; i < size && i < LONGEST_RAGGED; i++, bytes += step) {
    if (*bytes == '\n') return i;
    if (*bytes < ' ' && *bytes != '\t' && *bytes != '\r') break;
  }
  return -1;
}

/* Neighbouring lines often begin or end alike, so the parts of lines at a match's ends are weak. */
static void keep_parts(struct search *search, struct side out, struct side in, int64_t size) {
  const uint8_t *bytes = out.bytes + out.start;
  int firm = firmness(out, in, 0, size);
  int64_t head = firm & FIRM_START ? 0 : to_line_feed(bytes, size, 1) + 1;
  int64_t tail = firm & FIRM_END ? 0 : to_line_feed(bytes + size - 1, size, -1);
  int64_t end = size - (tail > 0 ? tail : 0);
  if (head >= SHORTEST_LOOSE) keep(search, out, in, 0, head, head);
  keep(search, out, in, head, end, size);
  if (size - end >= SHORTEST_LOOSE) keep(search, out, in, end, size, size - end);
}

static int64_t smaller(int64_t one, int64_t other) { return one < other ? one : other; }

/* Moves both sides back to where the match begins, and returns its size. */
static int64_t extend(struct side *out, struct side *in) {
  const uint8_t *ours = out->bytes + out->start, *theirs = in->bytes + in->start;
  int64_t ahead = smaller(out->stretch->high_wall - out->start, in->stretch->high_wall - in->start);
  int64_t behind = smaller(out->start - out->stretch->low_wall, in->start - in->stretch->low_wall);
  int64_t size = 0, back = 0;
  while (size + GRAM <= ahead && gram_at(ours + size) == gram_at(theirs + size)) size += GRAM;
  while (size < ahead && ours[size] == theirs[size]) size++;
  while (back < behind && ours[-back - 1] == theirs[-back - 1]) back++;
  out->start -= back;
  in->start -= back;
  return size + back;
}

static void match_at(struct search *search, const struct stretch *stretch, int64_t at,
                     uint32_t number) {
  struct side outs[RIVALS], ins[RIVALS];
  int64_t best = 0;
  int kept = 0;
  uint64_t gram = gram_at(search->output.bytes + at);
  for (int seen = 0, tried = 0; number && seen < LONGEST_CHAIN && tried < CANDIDATES; seen++) {
    const struct entry *entry = &search->entries[number - 1];
    number = entry->earlier;
    if (gram_at(search->input.bytes + entry->position) != gram) continue;
    tried++;
    struct side out = {search->output.bytes, at, stretch};
    struct side in = {search->input.bytes, entry->position,
                      &search->input.stretches[entry->stretch]};
    int64_t size = extend(&out, &in);
    search->work -= size;
    if (size > best) best = size, kept = 0;
    if (size == best && kept < RIVALS) outs[kept] = out, ins[kept++] = in;
  }
  for (int i = 0; i < kept; i++) keep_parts(search, outs[i], ins[i], best);
  /* A match that reaches further has one of the grams that cross this one's end. */
  if (kept) memset(search->done + outs[0].start, 1, best - GRAM + 1);
}

static void scan(struct search *search, const struct stretch *stretch) {
  for (int64_t at = stretch->start, last = last_gram(stretch); at <= last; at++) {
    if (search->done[at] || (at = next_indexed(search, at, last)) > last || search->done[at])
      continue;
    uint64_t hash = hash_of(gram_at(search->output.bytes + at));
    uint32_t number = is_sampled(search, hash) ? search->latest[hash >> search->shift] : 0;
    if (number) match_at(search, stretch, at, number);
    if (search->work < 0) {
      search->found->is_cut = true;
      return;
    }
  }
}

void find_matches(struct text output, int64_t output_size, struct text input, bool sparse,
                  struct matches *found) {
  int64_t ours = size_of(output), theirs = size_of(input), indexed = 0;
  int bits = FEWEST_BITS;
  while (bits < MOST_BITS && 1 << bits < 4 * smaller(ours, theirs)) bits++;
  struct search search = {output, input, sparse, 64 - bits, .found = found};
  search.work = FREE_WORK + WORK_PER_BYTE * (output_size + theirs);
  search.latest = calloc((size_t)1 << bits, sizeof *search.latest);
  search.done = calloc(output_size + 1, 1);
  search.wanted = ours < theirs ? calloc((size_t)1 << bits, sizeof *search.wanted) : NULL;
  if (search.wanted) note_wanted(&search);
  found->is_cut = !search.latest || !search.done;
  for (int64_t i = 0; i < output.count && !found->is_cut; i++) {
    while (indexed < input.count && input.stretches[indexed].time < output.stretches[i].time &&
           !found->is_cut)
      index_stretch(&search, indexed++);
    if (search.entry_count) scan(&search, &output.stretches[i]);
  }
  free(search.latest);
  free(search.done);
  free(search.wanted);
  free(search.entries);
}

void free_matches(struct matches *found) { free(found->all); }

static void claim_one(struct match match, int64_t number, uint8_t *taken, struct matches *won) {
  uint8_t *first = taken + match.output, *end = first + match.size;
  for (uint8_t *at = first, *stop; (at = memchr(at, 0, end - at)); at = stop) {
    if (!(stop = memchr(at, 1, end - at))) stop = end;
    int64_t size = stop - at, skipped = at - first;
    if (size < match.size && size < (match.strength >= STRONG ? SHORTEST_REST : SHORTEST_LOOSE))
      continue;
    memset(at, 1, size);
    int64_t firm = match.firmness & (FIRM_START * !skipped | FIRM_END * (stop == end));
    append_match(won, (struct match){match.output + skipped, match.input + skipped, size,
                                     match.strength, number, firm});
  }
}

void claim(const struct match *wanted, int64_t count, int64_t output_size, struct matches *won) {
  uint8_t *taken = calloc(output_size + 1, 1);
  won->is_cut = !taken;
  for (int64_t i = 0; i < count && !won->is_cut; i++) claim_one(wanted[i], i, taken, won);
  free(taken);
}
