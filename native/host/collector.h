/* The collector's side of the ring. cffi reads this file too, so it holds declarations only. */

struct reader;

struct drained {
  size_t records, payload_bytes, noticed;
  uint64_t next_id;     /* every finished call with a lower id is in this batch or an earlier one */
  uint32_t looks_asked; /* to pass to ring_serve once the batch's looks are done */
  uint32_t corrupt;     /* channels that held something other than records */
  uint32_t threads_lost;
  bool more; /* the buffers were full */
};

/* A record that the collector must act on: a look, or one whose thread waits. */
struct notice {
  uint32_t record, payload_offset, channel;
};

size_t ring_bytes(void);
struct reader *ring_open(int fd, const char *runtime_path, uint32_t collector_pid);
void ring_free(struct reader *reader);
void ring_set_stream(struct reader *reader, unsigned index, uint64_t device, uint64_t inode);
void ring_set_stage(struct reader *reader, const uint8_t *watched, size_t calls,
                    const uint64_t *guarded, size_t count, uint64_t proc_device);
void ring_wait(struct reader *reader, int64_t nanoseconds);
void ring_drain(struct reader *reader, void *records, struct notice *notices, size_t max_records,
                uint8_t *payload, size_t max_payload, struct drained *drained);
void ring_serve(struct reader *reader, uint32_t looks);
void ring_answer(struct reader *reader, unsigned channel, uint32_t action, int64_t result,
                 uint32_t argument, uint64_t offset, const uint8_t *data, size_t size);
void ring_distrust(struct reader *reader, uint64_t device, uint64_t inode);
void ring_close(struct reader *reader);

void adopt_orphans(void);

/* cffi: #define ANSWER_BYTES ... */
/* cffi: #define RING_GUARDED ... */
/* cffi: enum watch { WATCH_BEFORE, WATCH_AMEND, WATCH_AFTER, WATCH_AFTER_STREAM, ... }; */
/* cffi: enum answer_action { ANSWER_PROCEED, ANSWER_RESULT, ANSWER_REFUSE, ANSWER_PIECE, ... }; */
