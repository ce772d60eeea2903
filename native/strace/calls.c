/* From the text of one call to its record. */
#include "internal.h"

enum { MAX_DEPTH = 12, NATURE_FILE = 1, RETURNED = -1 };
enum { TAG_DATA = 6, TAG_TEXT = 16, TAG_CUT, TAG_SEEN, TAG_DESCRIBED = 20 };

struct call {
  struct reader *reader;
  uint8_t *out;
};

static void put(struct call *call, const void *bytes, size_t size) {
  memcpy(call->out, bytes, size);
  call->out += size;
}

static void begin_part(struct call *call, uint16_t tag, uint16_t index, uint32_t size) {
  put(call, &size, sizeof size);
  put(call, &tag, sizeof tag);
  put(call, &index, sizeof index);
}

static bool skip_string(struct span *text) {
  for (text->at++; text->at < text->end; text->at++) {
    if (*text->at == '"') return text->at++, true;
    if (*text->at == '\\' && ++text->at == text->end) break;
  }
  return false;
}

static void skip_to_bracket(struct span *text) {
  while (text->at < text->end && *text->at != '<' && *text->at != '>') text->at++;
}

/* What -y adds to a descriptor. */
static bool skip_note(struct span *text) {
  if (take(text, "</")) {
    skip_to_bracket(text);
    if (take(text, "<") && (skip_to_bracket(text), !take(text, ">"))) return false;
    return take(text, ">");
  }
  for (text->at++; text->at < text->end && *text->at != '<';) {
    if (take(text, ">")) return true;
    if (*text->at == '"') {
      if (!skip_string(text)) return false;
    } else if (!take(text, "->")) {
      text->at++;
    }
  }
  return false;
}

static bool skip_comment(struct span *text) {
  while (text->at < text->end && *text->at != '*') text->at++;
  return take(text, "*/");
}

/* Up to the comma or the bracket that ends it. */
static bool skip_argument(struct span *text) {
  for (int depth = 0; text->at < text->end;) {
    uint8_t byte = *text->at;
    if (!depth && (byte == ',' || byte == ')')) return true;
    if (byte == '"') {
      if (!skip_string(text)) return false;
    } else if (byte == '<') {
      if (!take(text, "<<") && !skip_note(text)) return false;
    } else if (byte == '/' && take(text, "/*")) {
      if (!skip_comment(text)) return false;
    } else {
      depth +=
          (byte == '(' || byte == '[' || byte == '{') - (byte == ')' || byte == ']' || byte == '}');
      if (depth < 0 || depth > MAX_DEPTH) return false;
      text->at++;
    }
  }
  return false;
}

static int hex_digit(uint8_t byte) {
  return is_digit(byte) ? byte - '0' : byte >= 'a' && byte <= 'f' ? byte - 87 : -1;
}

/* Not negative, and not octal. */
static bool take_number(struct span *text, uint64_t *value) {
  if (!take(text, "0x")) {
    const uint8_t *start = text->at;
    return take_digits(text, 18, value) && (*start != '0' || text->at == start + 1);
  }
  size_t digits = 0;
  for (*value = 0; text->at < text->end && hex_digit(*text->at) >= 0; digits++)
    *value = *value << 4 | (unsigned)hex_digit(*text->at++);
  return digits && digits <= 16;
}

static int take_escape(struct span *text) {
  static const char letters[] = "ntrvf\"\\", meanings[] = "\n\t\r\v\f\"\\";
  const char *letter = length(*text) ? memchr(letters, *text->at, sizeof letters - 1) : NULL;
  if (letter) return text->at++, meanings[letter - letters];
  if (take(text, "x")) {
    if (length(*text) < 2 || hex_digit(text->at[0]) < 0 || hex_digit(text->at[1]) < 0) return -1;
    text->at += 2;
    return hex_digit(text->at[-2]) << 4 | hex_digit(text->at[-1]);
  }
  int value = 0, digits = 0;
  for (; digits < 3 && length(*text) && *text->at >= '0' && *text->at <= '7'; digits++)
    value = value << 3 | (*text->at++ - '0');
  return digits && value <= UINT8_MAX ? value : -1;
}

/* Returns how many bytes it has, or -1. */
static int take_string(struct span *text, uint8_t bytes[MAX_BODY]) {
  if (!take(text, "\"")) return -1;
  for (int size = 0; text->at < text->end; size++) {
    int byte = *text->at++;
    if (byte == '"') return size;
    if (byte == '\\' && (byte = take_escape(text)) < 0) return -1;
    bytes[size] = (uint8_t)byte;
  }
  return -1;
}

/* If the note is just a path, with nothing escaped. */
static bool put_file(struct call *call, struct span note, int32_t fd, uint16_t index,
                     bool is_wanted) {
  const uint8_t rest[18] = {NATURE_FILE};
  struct span path = {note.at + 1, note.end - 1};
  if (!take(&note, "</") || !length(note) || *path.end != '>') return false;
  for (const uint8_t *at = path.at; at < path.end; at++)
    if (*at == '<' || *at == '>' || *at == '\\' || !*at) return false;
  if (!is_wanted) return true;
  begin_part(call, TAG_DESCRIBED, index, sizeof fd + sizeof rest + length(path));
  put(call, &fd, sizeof fd);
  put(call, rest, sizeof rest);
  put(call, path.at, length(path));
  return true;
}

static bool put_path(struct call *call, struct span text, uint16_t position) {
  uint8_t bytes[MAX_BODY];
  int size = take_string(&text, bytes);
  if (size < 0 || length(text) || memchr(bytes, 0, size)) return false;
  begin_part(call, position, 0, size);
  put(call, bytes, size);
  return true;
}

static bool put_data(struct call *call, struct span text, int64_t moved, uint64_t room) {
  uint8_t bytes[MAX_BODY];
  if (moved <= 0) return true;
  int64_t size = take_string(&text, bytes);
  bool is_cut = take(&text, "...");
  if (size <= 0 || length(text) || moved > INT32_MAX || (uint64_t)moved > room ||
      (size < moved && !is_cut))
    return false;
  uint32_t whole = moved, known = size < moved ? size : moved;
  begin_part(call, TAG_DATA, 0, known);
  put(call, bytes, known);
  if (known < whole) begin_part(call, TAG_CUT, 0, sizeof whole), put(call, &whole, sizeof whole);
  return true;
}

static enum outcome ask(struct call *call, uint16_t topic, struct span text, uint64_t *value) {
  const struct taught *found = recall(call->reader, topic, text);
  if (!found || !found->is_plain) return found ? FOR_PYTHON : ASKING;
  put(call, call->reader->arena + found->at + found->text_size, found->parts_size);
  *value = found->value;
  return DONE;
}

/* As strace prints it without -v. */
static bool split_stat(struct span text, struct span *mode, uint64_t *size) {
  if (!take(&text, "{st_mode=")) return false;
  for (*mode = (struct span){text.at, text.at}; text.at < text.end && *text.at != ',';
       mode->end = ++text.at)
    if (!is_digit(*text.at) && *text.at != '|' && *text.at != '_' &&
        (*text.at < 'A' || *text.at > 'Z'))
      return false;
  return take(&text, ", st_size=") && take_digits(&text, 18, size) && take(&text, ", ...}") &&
         !length(text);
}

static enum outcome read_argument(struct call *call, const struct plan *plan, uint16_t position,
                                  struct span text, uint64_t *value) {
  struct span rest = text, mode;
  uint64_t size;
  switch (plan->kinds[position]) {
  case KIND_IGNORED:
  case KIND_DATA: return *value = 0, DONE;
  case KIND_NUMBER:
    if (take_number(&rest, value) && !length(rest)) return DONE;
    break;
  case KIND_FD:
    if (!take_number(&rest, value) || *value > INT32_MAX) break;
    if (!length(rest) || put_file(call, rest, (int32_t)*value, position, true)) return DONE;
    break;
  case KIND_PATH:
    if (put_path(call, text, position)) return *value = 1, DONE;
    break;
  case KIND_STAT:
    if (split_stat(text, &mode, &size)) {
      enum outcome outcome = ask(call, TOPIC_MODE, mode, value);
      begin_part(call, TAG_SEEN, 0, sizeof(uint32_t) + sizeof size);
      put(call, value, sizeof(uint32_t));
      put(call, &size, sizeof size);
      return *value = 1, outcome;
    } /* fall through */
  case KIND_POINTER:
    if (take_number(&rest, value) && !length(rest)) return *value = 1, DONE;
  }
  return ask(call, plan->topics[position], text, value);
}

static enum outcome read_result(struct call *call, const struct plan *plan, struct span text,
                                uint64_t *value) {
  struct span rest = text;
  if (take_number(&rest, value) &&
      (!length(rest) || put_file(call, rest, RETURNED, MAX_ARGUMENTS, plan->opens)))
    return DONE;
  if (plan->opens && memchr(text.at, '<', length(text))) return FOR_PYTHON;
  return ask(call, TOPIC_RESULT, text, value);
}

/* Returns how many there are, or 0. The text is left at the result. */
static size_t split_arguments(struct span *text, struct span arguments[MAX_ARGUMENTS]) {
  size_t count = 0;
  do {
    const uint8_t *start = text->at;
    if (count == MAX_ARGUMENTS || !skip_argument(text)) return 0;
    arguments[count++] = (struct span){start, text->at};
  } while (take(text, ", "));
  if (!take(text, ") ")) return 0;
  while (take(text, " ")) continue;
  return take(text, "= ") && length(*text) ? count : 0;
}

enum outcome convert(struct reader *reader, struct span body, struct head *head,
                     const struct plan **planned) {
  struct call call = {reader, reader->payloads + reader->payload_size};
  struct span arguments[MAX_ARGUMENTS], rest = {memchr(body.at, '(', length(body)), body.end};
  uint64_t value;
  if (!rest.at || length(body) > MAX_BODY) return FOR_PYTHON;
  enum outcome outcome = ask(&call, TOPIC_CALL, (struct span){body.at, rest.at++}, &value);
  if (outcome != DONE) return outcome;
  const struct plan *plan = *planned = &reader->plans[value % CALL_SLOTS];
  size_t count = split_arguments(&rest, arguments);
  /* As most opens do. */
  bool lacks_mode = count + 1 == plan->count && plan->kinds[count] == KIND_NUMBER;
  if (!count || (count < plan->count && !lacks_mode)) return FOR_PYTHON;
  for (uint16_t position = 0; position < MAX_ARGUMENTS; position++) {
    value = 0;
    if (position < plan->count && position < count &&
        (outcome = read_argument(&call, plan, position, arguments[position], &value)))
      return outcome;
    head->args[position] = value;
  }
  if ((outcome = read_result(&call, plan, rest, &value))) return outcome;
  head->result = (int64_t)value;
  for (size_t position = 0; position + 1 < plan->count; position++)
    if (plan->kinds[position] == KIND_DATA &&
        !put_data(&call, arguments[position], head->result, head->args[position + 1]))
      return FOR_PYTHON;
  begin_part(&call, TAG_TEXT, 0, length(body));
  put(&call, body.at, length(body));
  head->number = plan->number;
  head->size = call.out - (reader->payloads + reader->payload_size);
  return DONE;
}
