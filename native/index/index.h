/* The index's loop over events. cffi reads this file too, so it holds declarations only.
 *
 * The model, in Python, is the only authority. The loop has copies of a few things that the model
 * has worked out, and fills in an event's row where those settle it. For any other event it stops
 * and asks. It allocates nothing, and trusts everything but the frames' content. */

enum capacity {
  RULES = 512,
  CHOICES = 16,
  ACTORS = 8192,
  DESCRIPTORS = 32768,
  DESCRIPTIONS = 16384,
  MEMOS = 262144,
  KEY_BYTES = 1024,
  ALL_KEYS_BYTES = 50331648,
};

/* What a call does, if it is an ordinary case of its kind. */
enum action {
  ACTION_ASK,
  ACTION_NONE,
  ACTION_NONE_IF_FAILED,
  ACTION_TAKE,
  ACTION_GIVE,
  ACTION_TRANSFER,
  ACTION_SEEK,
  ACTION_CLOSE,
  ACTION_STAT,   /* as ACTION_LOOKUP if it has a path */
  ACTION_LOOKUP, /* the same as last time, while nothing on the path has changed */
  ACTION_OPEN,
  ACTION_TIMING,
};

struct rule {
  uint8_t action;
  int8_t fd, source, dirfd, path, offset, source_offset, stat, time, choice; /* arguments, or -1 */
  uint8_t keyed; /* a bit for each argument that an outcome may depend on */
  uint8_t choice_count;
  uint32_t choices[CHOICES]; /* with any other value of `choice`, ask */
};

enum form {
  FORM_LOGGED = 1,    /* the event's data is in its record */
  FORM_STORED = 2,    /* it is in the stored content that `content` names, at `offset` */
  FORM_ELSEWHERE = 3, /* it follows from other events */
  FORM_DATA = 3,      /* the mask for those */
  FORM_OFFSET = 4,
  FORM_MESSAGE = 8,
  FORM_PEEKED = 16,
  FORM_RESULT = 32,
  FORM_TOLD = 64,  /* the row does not say all, and the index holds the event's summary */
  FORM_ZONE = 128, /* it gave a time or random bytes */
};

struct row {
  int64_t time, result, offset, source_offset;
  int32_t actor, resource, source, conversation, content, file, source_file;
  uint16_t call;
  uint8_t form;
};

/* Offsets, sources, contents and files are mostly 0, and then not written, so that they take no
 * memory. `file` numbers the file itself, whatever its name was at the time. */
struct columns {
  int64_t *time, *result, *offset, *source_offset;
  int32_t *actor, *resource, *source, *conversation, *content, *file, *source_file;
  uint16_t *call;
  uint8_t *form;
};

struct frame {
  const uint8_t *heads, *payloads; /* null unless it is unpacked */
  const uint32_t *starts;          /* of each payload, and the end of the last */
  uint32_t first, count;           /* records are numbered through the whole trace */
  uint32_t done;
};

/* A thread, while it runs one program with one descriptor table in one folder. */
struct actor {
  uint32_t pid, tid, epoch, table, context;
  int32_t number;
};

/* Something in the file tree. Number 0 stands for nothing. */
struct file {
  uint64_t device, inode;
  int64_t size, seconds, nanoseconds; /* a stat with these tells the model nothing new */
  uint32_t version;                   /* changes whenever the model's view does */
  int32_t content;                    /* the stored content that it holds, or 0 */
  bool identified;                    /* `device` and `inode` are known, and are its alone */
  bool has_content;
  bool stale;   /* the model has missed a call that changed its content */
  bool watched; /* the model must miss none */
};

enum nature { NATURE_OTHER, NATURE_PLAIN, NATURE_REGULAR, NATURE_STREAM };

struct description {
  uint64_t serial;
  int64_t position;
  uint64_t sent, received; /* since the model last heard */
  int64_t renames;         /* its resource holds for this count of them; -1 is for any */
  int32_t resource, conversation;
  uint32_t file;
  uint8_t nature;
  bool may_take, may_give, changed;
};

enum standing { STANDING_UNKNOWN, STANDING_CLOSED, STANDING_KNOWN, STANDING_OPENED };

struct descriptor {
  uint32_t table;
  int32_t fd;
  uint8_t standing;
  bool changed;
  uint32_t slot; /* STANDING_KNOWN: in `descriptions`, while that has this serial */
  uint64_t serial;
  uint32_t memo; /* STANDING_OPENED: by this memo, at this event, unknown to the model */
  uint64_t made;
  struct description own;
};

struct memo {
  uint64_t hash;
  uint32_t epoch, key_at, key_size, version;
  struct description outcome;
  uint8_t form;
};

/* What the records with one id say. */
struct call {
  uint64_t id, args[6];
  int64_t time, result, offsets[2];
  uint64_t data_size;
  uint32_t pid, tid, size;
  uint32_t tags; /* a bit for each that occurs */
  uint16_t number, flags;
  uint8_t offsets_seen;
  bool found, odd;
  const uint8_t *payload; /* if there is just one record */
};

/* The last event that came to a file by a resource's name. */
struct use {
  uint64_t id;
  uint32_t file;
};

enum pause { PAUSE_DONE, PAUSE_FRAME, PAUSE_ASK, PAUSE_BREATH };

struct indexer {
  /* Sorted by id. As rows are made, they become the rows' ids and places. */
  uint64_t *ids;
  uint32_t *places;
  uint32_t records, rows;
  uint32_t start, end; /* the records of the current call */
  uint32_t gathered;
  struct call call;
  struct columns columns;
  const uint8_t *wanted; /* rows to ask about in any case, or null */
  uint64_t next_stop;    /* ask about the first event with at least this id */
  /* The place of a call with several records is GROUPED plus where its count and records are. */
  uint32_t *groups, groups_used;

  struct use *uses; /* by resource, for events up to `until` */
  uint32_t use_count;
  uint64_t until;

  struct frame *frames;
  uint32_t frame_count, frame; /* the last one looked for */

  struct rule rules[RULES];
  uint16_t harmless_flags;
  uint32_t actor_epoch, memo_epoch;
  int64_t renames;
  struct file *files;
  struct actor actors[ACTORS];
  struct descriptor descriptors[DESCRIPTORS];
  struct description descriptions[DESCRIPTIONS];

  /* What the model must be told before it is asked anything. */
  uint32_t changed_descriptor_count, changed_description_count;
  uint32_t changed_descriptors[DESCRIPTORS], changed_descriptions[DESCRIPTIONS];

  int32_t memo;  /* the one for the call asked about, or -1 */
  bool repeated; /* that call has been seen before */
  uint32_t key_size, keys_used;
  uint8_t key[KEY_BYTES];
  struct memo memos[MEMOS];
  uint8_t keys[ALL_KEYS_BYTES];
};

enum place { GROUPED = 1073741824 };

/* order.c */
void note_ids(const void *heads, uint32_t count, uint32_t first, uint64_t *ids, uint32_t *places);
/* Stable. The spare arrays have room for half of `count`. */
void sort_records(uint64_t *ids, uint32_t *places, uint32_t count, uint64_t *spare_ids,
                  uint32_t *spare_places);
/* `starts` has room for one more than `count`. */
void find_payloads(const void *heads, uint32_t count, uint32_t size, uint32_t *starts);

/* rules.c. After PAUSE_ASK comes one of the other two. */
enum pause run(struct indexer *indexer, uint32_t most);
void add_row(struct indexer *indexer, const struct row *row);
void skip_call(struct indexer *indexer);

/* known.c */
void know_actor(struct indexer *indexer, uint32_t pid, uint32_t tid, int32_t number, uint32_t table,
                uint32_t context);
void know_descriptor(struct indexer *indexer, uint32_t table, int32_t fd, uint8_t standing,
                     uint32_t slot);

/* memos.c. For the call just asked about. */
void remember(struct indexer *indexer, const struct description *outcome, uint8_t form);
void forget_memos(struct indexer *indexer);

/* columns.c */
/* Packs signed numbers of 4 or 8 bytes, in place, into as few as hold each. Returns how many. */
int narrow(void *values, int width, size_t count);
/* `first` and `last` have a place for each actor, and `calls` one for each of 65,536 numbers. */
void tally(const struct indexer *indexer, uint64_t *first, uint64_t *last, uint32_t *calls);
/* For each resource, counts its events and sets the `own` and `as_source` bits, by call number, of
 * those that worked. */
void mark_uses(const struct indexer *indexer, const uint8_t *own, const uint8_t *as_source,
               uint32_t *counts, uint8_t *marks);
/* So that they can be read as signed. */
void clamp_ids(uint64_t *ids, size_t count);

/* ranks.c. A row's rank is its place in the order of times. */
struct keys {
  const void *values; /* a signed number for each row */
  int width;
  int first;            /* the value that stands for key 0 */
  const int32_t *table; /* or else the key of each value */
  uint32_t table_size;
};

/* A time before 1970 counts as 0. The spare arrays have room for half of `count`. */
void rank_by_time(const int64_t *times, uint32_t count, uint64_t *sorted, uint32_t *rows,
                  uint64_t *spare_times, uint32_t *spare_rows);
/* Lists the ranks of each key in turn, and where its list ends. A row is listed under its key in
 * `others` too, if that is not null. `ends` starts as zeros. */
void group_ranks(const struct keys *keys, const struct keys *others, const uint32_t *rows,
                 uint32_t count, uint32_t key_count, uint32_t *ends, uint32_t *ranks);
