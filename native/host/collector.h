/* The collector's side of the ring. cffi reads this file too, so it holds declarations only. */

struct reader;

/* Where a drain goes. Records that are to be stored go into `heads` and `payloads`. Those that the
 * collector must act on, looks and those whose thread waits, go into `notices`: each as its
 * channel's number (4 bytes), its head and its payload. */
struct batch {
  uint8_t *heads, *payloads, *notices;
  size_t heads_room, payloads_room, notices_room;
  size_t heads_bytes, payloads_bytes, notices_bytes;
  uint64_t next_id;     /* every finished call with a lower id is in this batch or an earlier one */
  uint32_t looks_asked; /* to pass to ring_serve once the batch's looks are done */
  uint32_t corrupt;     /* channels that held something other than records */
  uint32_t threads_lost;
  bool more; /* there was no room for the rest */
};

struct thread_wait {
  uint32_t pid, tid, calls;
  int64_t deadline;
};

size_t ring_bytes(void);
size_t store_bytes(void);
struct reader *ring_open(int fd, const char *runtime_path, int64_t runtime_bytes);
/* Returns the new store's number, or -1. */
int ring_add_store(struct reader *reader, int fd);
void ring_free(struct reader *reader);
void ring_set_stream(struct reader *reader, unsigned index, uint64_t device, uint64_t inode);
void ring_want_keys(struct reader *reader);
void ring_set_stage(struct reader *reader, const uint8_t *watched, size_t calls,
                    const uint64_t *guarded, size_t count, uint64_t proc_device);
/* Between these two, the end of the calling thread closes the ring, however that comes. */
void ring_guard(struct reader *reader);
void ring_unguard(void);
bool ring_has_rung(const struct reader *reader);
bool ring_is_awaited(const struct reader *reader);
void ring_wait(struct reader *reader, int64_t nanoseconds);
void ring_drain(struct reader *reader, struct batch *batch);
/* The first channel from this one on whose thread is in an announced call, and its owner. Or -1. */
int ring_next_intent(const struct reader *reader, unsigned channel, uint64_t *owner);
/* Takes what a dead thread left. `into` has room for INTENT_BYTES. Returns the bytes taken. */
size_t ring_take_intent(struct reader *reader, unsigned channel, uint8_t *into);
/* `path` has room for 256 bytes. Returns its length. */
size_t ring_written_path(struct reader *reader, uint64_t device, uint64_t inode, char *path);
uint64_t ring_take_id(struct reader *reader);
void ring_serve(struct reader *reader, uint32_t looks);
void ring_answer(struct reader *reader, unsigned channel, uint32_t action, int64_t result,
                 uint32_t argument, uint64_t offset, const uint8_t *data, size_t size);
void ring_set_time(struct reader *reader, int64_t ahead, int64_t lease);
/* Changes whenever a thread on a stage makes a call. */
void ring_shift_realtime(struct reader *reader, int64_t shift);
uint64_t ring_activity(const struct reader *reader);
/* `waits` has room for RING_CHANNELS. Returns how many threads have a channel. */
size_t ring_waits(const struct reader *reader, struct thread_wait *waits);
void ring_distrust(struct reader *reader, uint64_t device, uint64_t inode);
void ring_set_mapped(struct reader *reader, uint64_t device, uint64_t inode);
void ring_close(struct reader *reader);

void adopt_orphans(void);
void keep_freed_memory(void);

/* cffi: #define ANSWER_BYTES ... */
/* cffi: #define FOR_EVER ... */
/* cffi: #define INTENT_BYTES ... */
/* cffi: #define RING_CHANNELS ... */
/* cffi: #define RING_GUARDED ... */
/* cffi: enum watch { WATCH_BEFORE, WATCH_AMEND, WATCH_AFTER, WATCH_AFTER_STREAM, WATCH_NEVER,
   WATCH_OUTER_ONLY, ... }; */
/* cffi: enum answer_action { ANSWER_PROCEED, ANSWER_RESULT, ANSWER_REFUSE, ANSWER_PIECE, ... }; */
