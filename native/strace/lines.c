/* What stands around a call on its line, and the second line of one that another thread's
 * interrupted. */
#include "internal.h"

enum { SECOND = 1000000000, MAX_LINES_BETWEEN = 100, TAG_UNTIL = 22 };

struct line {
  const uint8_t *next;
  struct span body;
  uint32_t tid;
  bool is_in_file; /* by its form of pid, so that no program's output is mixed in */
  bool is_timed;   /* or else its second is a new one */
  int64_t time, took;
};

static bool take_fraction(struct span *text, int64_t *nanoseconds) {
  uint64_t value = 0;
  if (take(text, ".")) {
    const uint8_t *start = text->at;
    if (!take_digits(text, 9, &value)) return false;
    for (ptrdiff_t digits = text->at - start; digits < 9; digits++) value *= 10;
  }
  *nanoseconds = (int64_t)value;
  return true;
}

static void take_thread(struct span *text, struct line *line) {
  struct span rest = *text;
  uint64_t tid;
  bool is_bracketed = take(&rest, "[pid ");
  while (is_bracketed && take(&rest, " ")) continue;
  if (take(&rest, "0") || !take_digits(&rest, 7, &tid) || !take(&rest, is_bracketed ? "] " : " "))
    return;
  while (!is_bracketed && take(&rest, " ")) continue;
  *text = rest, line->tid = (uint32_t)tid, line->is_in_file = !is_bracketed;
}

static bool take_time(const struct reader *reader, struct span *text, int64_t *time) {
  *time = 0;
  if (reader->seconds_size) {
    for (int spaces = 0; spaces < 9 && take(text, " ");) spaces++;
    if (length(*text) < reader->seconds_size ||
        memcmp(text->at, reader->seconds, reader->seconds_size))
      return false;
    text->at += reader->seconds_size;
    if (!take_fraction(text, time) || !take(text, " ")) return false;
  }
  *time += reader->base;
  return true;
}

/* Those of -n and -i. */
static void skip_brackets(struct span *text) {
  for (int count = 0; count < 2; count++) {
    struct span rest = *text;
    if (!take(&rest, "[")) return;
    while (take(&rest, " ")) continue;
    const uint8_t *start = rest.at;
    while (length(rest) && (is_digit(*rest.at) || (*rest.at >= 'a' && *rest.at <= 'f'))) rest.at++;
    if (rest.at == start || rest.at - start > 16 || !take(&rest, "] ")) return;
    *text = rest;
  }
}

/* Returns -1 if the text ends with none. */
static int64_t take_duration(struct span *text) {
  const uint8_t *start = text->end;
  uint64_t seconds;
  int64_t fraction;
  if (!length(*text) || start[-1] != '>') return -1;
  while (start > text->at && *--start != ' ') continue;
  struct span rest = {start, text->end};
  if (!take(&rest, " <") || !take_digits(&rest, 8, &seconds) || !take_fraction(&rest, &fraction) ||
      length(rest) != 1)
    return -1;
  text->end = start;
  return (int64_t)seconds * SECOND + fraction;
}

/* False unless the next line is at hand and is no hex dump or stack, which would belong to this
 * one. */
static bool split(const struct reader *reader, const uint8_t *start, struct line *line) {
  const uint8_t *end = reader->text + reader->size;
  struct span text = {start, memchr(start, '\n', end - start)};
  if (!text.end) return false;
  *line = (struct line){.next = text.end + 1, .tid = reader->unnamed};
  take_thread(&text, line);
  line->is_timed = take_time(reader, &text, &line->time);
  skip_brackets(&text);
  line->took = take_duration(&text);
  line->body = text;
  return end - line->next >= 2 && (line->next[0] != ' ' || line->next[1] == ' ');
}

static void emit(struct reader *reader, struct head *head, uint32_t tid) {
  head->tid = tid, head->pid = reader->pids[tid] - 1, head->flags = 0;
  memcpy(reader->heads + reader->records++ * sizeof *head, head, sizeof *head);
  reader->payload_size += head->size;
}

static void add_until(struct reader *reader, struct head *head, uint64_t line) {
  struct {
    uint32_t size;
    uint16_t tag, index;
    uint64_t line;
  } part = {sizeof line, TAG_UNTIL, 0, line};
  memcpy(reader->payloads + reader->payload_size + head->size, &part, sizeof part);
  head->size += sizeof part;
}

/* The first line's body is without its "<unfinished ...>". */
static enum outcome join(struct reader *reader, const struct line *first) {
  struct line last = *first;
  const uint8_t *start;
  uint64_t number = reader->line;
  do {
    if (++number > reader->line + MAX_LINES_BETWEEN || !split(reader, start = last.next, &last) ||
        !last.is_in_file)
      return FOR_PYTHON;
  } while (last.tid != first->tid);
  const uint8_t *bracket = memchr(first->body.at, '(', length(first->body));
  size_t name = bracket ? (size_t)(bracket - first->body.at) : 0;
  struct span rest = last.body;
  if (!last.is_timed || !name || !take(&rest, "<... ") || length(rest) < name ||
      memcmp(rest.at, first->body.at, name))
    return FOR_PYTHON;
  rest.at += name;
  if (!take(&rest, " resumed>") || length(first->body) + length(rest) > MAX_BODY) return FOR_PYTHON;
  take(&rest, " ");
  uint8_t whole[MAX_BODY];
  memcpy(whole, first->body.at, length(first->body));
  memcpy(whole + length(first->body), rest.at, length(rest));
  struct head head = {.id = number, .time = last.time};
  const struct plan *plan;
  enum outcome outcome = convert(
      reader, (struct span){whole, whole + length(first->body) + length(rest)}, &head, &plan);
  if (outcome != DONE) return outcome;
  if (plan->gives) {
    head.id = reader->line, head.time = first->time;
    head.duration = last.took >= 0            ? last.took
                    : last.time > first->time ? last.time - first->time
                                              : 0;
  }
  if (plan->moves) add_until(reader, &head, plan->gives ? number : reader->line);
  emit(reader, &head, first->tid);
  reader->joined[start - reader->text] = 1;
  return DONE;
}

static enum outcome read_line(struct reader *reader, struct line *line) {
  static const char unfinished[] = " <unfinished ...>";
  size_t mark = sizeof unfinished - 1;
  if (!line->is_timed || line->tid >= PID_SLOTS || !reader->pids[line->tid] ||
      reader->pending[line->tid])
    return FOR_PYTHON;
  if (length(line->body) > mark && !memcmp(line->body.end - mark, unfinished, mark)) {
    line->body.end -= mark;
    return line->is_in_file && !reader->is_relative && line->took < 0 ? join(reader, line)
                                                                      : FOR_PYTHON;
  }
  struct head head = {
      .id = reader->line, .time = line->time, .duration = line->took < 0 ? 0 : line->took};
  const struct plan *plan;
  enum outcome outcome = convert(reader, line->body, &head, &plan);
  if (outcome != DONE) return outcome;
  emit(reader, &head, line->tid);
  if (reader->is_relative) reader->base = line->time;
  return DONE;
}

enum stop read_lines(struct reader *reader) {
  for (struct line line; reader->at < reader->size;
       reader->at = line.next - reader->text, reader->line++) {
    if (reader->records == BATCH_RECORDS || reader->payload_size > BATCH_BYTES) return STOP_FULL;
    if (!split(reader, reader->text + reader->at, &line)) return STOP_LINE;
    enum outcome outcome = reader->joined[reader->at] ? DONE : read_line(reader, &line);
    if (outcome != DONE) return outcome == ASKING ? STOP_ASK : STOP_LINE;
  }
  return STOP_END;
}
