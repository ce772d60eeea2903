/* The loop. Each function that tries a call returns false, and has changed nothing, if the model
 * must be asked. */
#include "internal.h"

#include <fcntl.h>
#include <sys/stat.h>

#define NONE (-1)
#define MAX_MOVED (1LL << 31)
#define MAX_OFFSET (1LL << 62)
#define MOVE_TAGS (ARGUMENT_TAGS | TAG(PART_DATA) | TAG(PART_OFFSET))

struct attempt {
  struct indexer *indexer;
  const struct call *call;
  const struct rule *rule;
  const struct actor *actor;
  struct description nothing; /* stands in where a number is no descriptor */
  struct row row;
  uint32_t file, source_file;
};

static bool failed(const struct call *call) {
  return call->result < 0 && call->result >= -MAX_ERRNO;
}

static bool is_count(int64_t result) { return result >= 0 && result < MAX_MOVED; }

static struct file *file_of(const struct attempt *attempt, const struct description *description) {
  return &attempt->indexer->files[description->file];
}

static struct description *argument(struct attempt *attempt, int position) {
  if (position < 0) return &attempt->nothing;
  return description_of(attempt->indexer, attempt->actor->table, attempt->call->args[position],
                        &attempt->nothing);
}

static struct description *target(struct attempt *attempt, int position) {
  struct description *description = argument(attempt, position);
  if (description) {
    attempt->row.resource = description->resource;
    attempt->row.conversation = description->conversation;
    attempt->file = description->file;
  }
  return description;
}

static bool is_chosen(const struct rule *rule, const struct call *call) {
  for (int i = 0; i < rule->choice_count; i++)
    if (rule->choices[i] == (uint32_t)call->args[rule->choice]) return true;
  return !rule->choice_count;
}

/* One end of a call that moves bytes. */
struct end {
  struct description *description;
  int64_t offset;
  bool gives, advances;
};

static bool prepare(const struct attempt *attempt, struct end *end, enum side side) {
  const struct description *description = end->description;
  const struct call *call = attempt->call;
  const struct rule *rule = attempt->rule;
  if (description->nature == NATURE_STREAM)
    return end->gives ? description->may_give : description->may_take;
  if (description->nature != NATURE_REGULAR) return description->nature == NATURE_PLAIN;
  if (file_of(attempt, description)->watched && (end->gives || !(call->flags & FLAG_REFERS)))
    return false;
  int given = side == SIDE_TARGET ? rule->offset : rule->source_offset;
  bool points = rule->action == ACTION_TRANSFER;
  end->advances = given < 0 || (points ? !call->args[given] : (int64_t)call->args[given] < 0);
  end->offset = call->offsets[side];
  if (end->offset < 0)
    end->offset = end->advances || points ? description->position : (int64_t)call->args[given];
  return end->offset >= 0 && end->offset < MAX_OFFSET;
}

static void carry_out(struct attempt *attempt, const struct end *end) {
  struct description *description = end->description;
  struct row *row = &attempt->row;
  int64_t size = attempt->call->result;
  if (description->nature == NATURE_STREAM && size) {
    *(end->gives ? &description->sent : &description->received) += size;
    note_description(attempt->indexer, description);
    row->form |= FORM_MESSAGE;
  }
  if (description->nature != NATURE_REGULAR) return;
  struct file *file = file_of(attempt, description);
  uint8_t data = row->form & FORM_DATA;
  if (!end->gives && attempt->call->flags & FLAG_REFERS) {
    row->content = file->stale ? 0 : file->content;
    data = row->content ? FORM_STORED : FORM_ELSEWHERE;
  } else if (size) {
    file->stale = true;
  }
  if (end->gives && data == FORM_STORED) data = FORM_ELSEWHERE, row->content = 0;
  row->form = (row->form & ~FORM_DATA) | data | FORM_OFFSET;
  row->offset = end->offset;
  if (!end->advances) return;
  description->position = end->offset + size;
  note_description(attempt->indexer, description);
}

/* Otherwise it leaves a gap, which is for the model to word. */
static bool has_all_bytes(const struct attempt *attempt, const struct end *source) {
  const struct call *call = attempt->call;
  const struct file *file = file_of(attempt, source->description);
  if (!(call->flags & FLAG_REFERS)) return call->data_size >= (uint64_t)call->result;
  return file->content && !file->stale && source->offset + call->result <= file->size;
}

static bool try_move(struct attempt *attempt) {
  const struct call *call = attempt->call;
  const struct rule *rule = attempt->rule;
  struct end end = {.description = target(attempt, rule->fd), .gives = rule->action != ACTION_TAKE};
  struct end source = {.description = argument(attempt, rule->source)};
  /* Whoever gives an address means that peer. A stream's sender is known anyway. */
  uint32_t allowed = MOVE_TAGS | (end.gives ? 0 : TAG(PART_ADDRESS));
  if (!end.description || !source.description || call->tags & ~allowed) return false;
  attempt->row.source = source.description->resource + 1;
  attempt->source_file = source.description->file;
  if (failed(call)) return true;
  if (!is_count(call->result) || !prepare(attempt, &end, SIDE_TARGET)) return false;
  attempt->row.form |= FORM_LOGGED;
  if (rule->action == ACTION_TRANSFER) {
    if (source.description->nature != NATURE_REGULAR || source.description == end.description ||
        !prepare(attempt, &source, SIDE_SOURCE) || !has_all_bytes(attempt, &source))
      return false;
    carry_out(attempt, &source);
    attempt->row.source_offset = source.offset;
    attempt->row.source_file = source.description->file;
  }
  carry_out(attempt, &end);
  if (end.description->nature == NATURE_REGULAR) attempt->row.file = end.description->file;
  return true;
}

static bool try_seek(struct attempt *attempt) {
  struct description *description = target(attempt, attempt->rule->fd);
  if (!description || failed(attempt->call)) return description;
  if (description->nature != NATURE_REGULAR) return false;
  description->position = attempt->call->result;
  note_description(attempt->indexer, description);
  return true;
}

static bool try_close(struct attempt *attempt) {
  if (!target(attempt, attempt->rule->fd) || !attempt->call->id) return false;
  struct descriptor *descriptor = descriptor_at(attempt->indexer, attempt->actor->table,
                                                attempt->call->args[attempt->rule->fd]);
  descriptor->standing = STANDING_CLOSED;
  note_descriptor(attempt->indexer, descriptor);
  return true;
}

static bool try_stat_of(struct attempt *attempt, int position) {
  const struct description *description = target(attempt, position);
  if (!description || failed(attempt->call)) return description;
  struct bytes value;
  struct stat status;
  if (!pointed(attempt->call, attempt->rule->stat, &value) || value.size != sizeof status)
    return false;
  if (!description->file) return description->nature != NATURE_OTHER;
  memcpy(&status, value.at, sizeof status);
  const struct file *file = file_of(attempt, description);
  if (!file->identified || file->device != status.st_dev || file->inode != status.st_ino)
    return false;
  if (!file->has_content || file->stale) return true;
  return file->size >= 0 &&
         (file->size == status.st_size && file->seconds == status.st_mtim.tv_sec &&
          file->nanoseconds == status.st_mtim.tv_nsec);
}

static bool use_memo(struct attempt *attempt, const struct memo *memo) {
  if (!memo) return false;
  attempt->row.resource = memo->outcome.resource;
  attempt->row.form |= memo->form;
  attempt->file = memo->outcome.file;
  return true;
}

static bool open_again(struct attempt *attempt, const struct memo *memo) {
  const struct call *call = attempt->call;
  uint32_t table = attempt->actor->table;
  struct descriptor *descriptor = descriptor_at(attempt->indexer, table, call->result);
  bool is_free =
      !descriptor->changed || (descriptor->table == table && descriptor->fd == call->result);
  if (!is_free || !use_memo(attempt, memo)) return false;
  descriptor->table = table;
  descriptor->fd = call->result;
  descriptor->standing = STANDING_OPENED;
  descriptor->memo = memo - attempt->indexer->memos;
  descriptor->made = call->id;
  descriptor->own = memo->outcome;
  descriptor->own.changed = true;
  note_descriptor(attempt->indexer, descriptor);
  return true;
}

static bool try_path(struct attempt *attempt) {
  const struct call *call = attempt->call;
  const struct rule *rule = attempt->rule;
  struct bytes path;
  uint32_t start = 0;
  if (!pointed(call, rule->path, &path)) return false;
  if (rule->dirfd >= 0 && (int32_t)call->args[rule->dirfd] != AT_FDCWD) {
    if (!path.size) return rule->action == ACTION_STAT && try_stat_of(attempt, rule->dirfd);
    if (path.at[0] != '/') {
      const struct description *folder = argument(attempt, rule->dirfd);
      if (!folder || !(start = folder->file)) return false;
    }
  }
  bool opens = rule->action == ACTION_OPEN && !failed(call);
  if (opens && !is_count(call->result)) return false;
  const struct memo *memo =
      recall(attempt->indexer, rule, attempt->actor->context, start, opens ? 0 : call->result);
  return opens ? open_again(attempt, memo) : use_memo(attempt, memo);
}

static bool try_timing(struct attempt *attempt) {
  const struct call *call = attempt->call;
  struct bytes time;
  if (!failed(call) && !is_count(call->result)) return false;
  if (!pointed(call, attempt->rule->time, &time)) return false;
  return use_memo(attempt,
                  recall(attempt->indexer, attempt->rule, call->tags, time.size, failed(call)));
}

static bool try_rule(struct attempt *attempt) {
  const struct rule *rule = attempt->rule;
  switch (rule->action) {
  case ACTION_NONE: return target(attempt, rule->fd);
  case ACTION_NONE_IF_FAILED: return failed(attempt->call) && target(attempt, rule->fd);
  case ACTION_TAKE:
  case ACTION_GIVE:
  case ACTION_TRANSFER: return try_move(attempt);
  case ACTION_SEEK: return try_seek(attempt);
  case ACTION_CLOSE: return try_close(attempt);
  case ACTION_STAT: return rule->path < 0 ? try_stat_of(attempt, rule->fd) : try_path(attempt);
  case ACTION_LOOKUP:
  case ACTION_OPEN: return try_path(attempt);
  case ACTION_TIMING: return try_timing(attempt);
  default: return false;
  }
}

void skip_call(struct indexer *indexer) { indexer->start = indexer->end; }

static uint32_t place_of_call(struct indexer *indexer) {
  uint32_t count = indexer->end - indexer->start, at = indexer->groups_used;
  if (count == 1) return indexer->places[indexer->start];
  indexer->groups[at] = count;
  memcpy(indexer->groups + at + 1, indexer->places + indexer->start, count * sizeof(uint32_t));
  indexer->groups_used += count + 1;
  return GROUPED + at;
}

static inline void append_row(struct indexer *indexer, const struct row *row) {
  const struct columns *columns = &indexer->columns;
  uint32_t at = indexer->rows++;
  indexer->places[at] = place_of_call(indexer);
  indexer->ids[at] = indexer->ids[indexer->start];
  indexer->start = indexer->end;
  if (!columns->time) return; /* a pass that is only after contents */
  columns->time[at] = row->time;
  columns->result[at] = row->result;
  columns->actor[at] = row->actor;
  columns->resource[at] = row->resource;
  columns->conversation[at] = row->conversation;
  columns->call[at] = row->call;
  columns->form[at] = row->form;
  if (row->offset) columns->offset[at] = row->offset;
  if (row->source) columns->source[at] = row->source;
  if (row->content) columns->content[at] = row->content;
  if (row->file) columns->file[at] = row->file;
  if (row->source_file) columns->source_file[at] = row->source_file;
  if (row->source_offset) columns->source_offset[at] = row->source_offset;
}

void add_row(struct indexer *indexer, const struct row *row) { append_row(indexer, row); }

static void note_use(struct indexer *indexer, uint32_t resource, uint32_t file) {
  if (resource < indexer->use_count && file && indexer->call.id <= indexer->until)
    indexer->uses[resource] = (struct use){indexer->call.id, file};
}

static bool try_call(struct indexer *indexer) {
  const struct call *call = &indexer->call;
  indexer->memo = NONE;
  if (call->odd || !call->found || call->number >= RULES ||
      call->flags & ~indexer->harmless_flags || call->id >= indexer->next_stop ||
      (indexer->wanted && indexer->wanted[indexer->rows]))
    return false;
  const struct rule *rule = &indexer->rules[call->number];
  const struct actor *actor = actor_of(indexer, call);
  if (!actor || !is_chosen(rule, call)) return false;
  struct attempt attempt = {
      indexer,
      call,
      rule,
      actor,
      .nothing = {.resource = NONE, .conversation = NONE, .nature = NATURE_PLAIN, .changed = true},
      .row = {.time = call->time,
              .result = call->result,
              .actor = actor->number,
              .resource = NONE,
              .conversation = NONE,
              .call = call->number,
              .form = FORM_RESULT}};
  if (!try_rule(&attempt)) return false;
  note_use(indexer, attempt.row.resource, attempt.file);
  note_use(indexer, attempt.row.source - 1, attempt.source_file);
  append_row(indexer, &attempt.row);
  return true;
}

enum pause run(struct indexer *indexer, uint32_t most) {
  for (; most; most--) {
    if (indexer->start == indexer->records) return PAUSE_DONE;
    if (!gather(indexer)) return PAUSE_FRAME;
    if (!try_call(indexer)) return PAUSE_ASK;
  }
  return PAUSE_BREATH;
}
