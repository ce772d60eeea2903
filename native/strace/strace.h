/* The loop over the lines of an strace log. It makes the records of the plainest calls, byte for
 * byte as app/c2sr/importers/strace/ would, and stops at any other line. It knows no call and no
 * name of a constant: Python teaches it those. The text is hostile. */

enum limit {
  MAX_ARGUMENTS = 6,
  MAX_BODY = 600,    /* Python shortens a longer line's text */
  MAX_TAUGHT = 2000, /* of the parts that one argument adds */
  TAUGHT_SLOTS = 65536,
  TAUGHT_BYTES = 4194304,
  PID_SLOTS = 10000000,
  CALL_SLOTS = 512,
  BATCH_RECORDS = 8192,
  BATCH_BYTES = 1048576,
};

/* How an argument is read. What does not look as its kind expects is asked of Python. */
enum kind {
  KIND_ASKED,
  KIND_IGNORED,
  KIND_NUMBER,
  KIND_FD,
  KIND_PATH,
  KIND_POINTER,
  KIND_STAT,
  KIND_DATA
};

/* Questions other than those for an argument's converter. */
enum topic { TOPIC_CALL, TOPIC_RESULT, TOPIC_MODE, TOPIC_ARGUMENTS };

enum stop { STOP_END, STOP_LINE, STOP_ASK, STOP_FULL };

struct plan {
  uint16_t number;
  uint8_t count;
  bool opens, gives, moves;
  uint8_t kinds[6];
  uint16_t topics[6];
};

struct taught {
  uint32_t at; /* of the text and then the parts; 0 if the slot is free */
  uint16_t topic, text_size, parts_size;
  bool is_plain; /* or else the whole line is for Python */
  uint64_t value;
};

struct reader {
  const uint8_t *text; /* whole lines */
  uint8_t *joined; /* as long as the text: 1 where a line starts that has been joined to an earlier
                      one */
  size_t size, at;
  uint64_t line; /* the number of the one at `at` */

  uint8_t seconds[16]; /* as the last line wrote them */
  uint8_t seconds_size;
  bool is_relative;
  int64_t base;
  uint32_t unnamed; /* the thread of a line that names none */
  uint32_t *pids;   /* by thread: its process plus one, or 0 if Python has yet to meet it */
  uint8_t *pending; /* by thread: Python has the start of a call, and must see the next line */

  uint16_t topic; /* of the question */
  uint8_t question[600];
  size_t question_size;

  struct plan plans[512];
  struct taught slots[65536];
  uint8_t arena[4194304];
  size_t taught, arena_size;

  uint8_t heads[786432], payloads[1081344];
  size_t records, payload_size;
};

enum stop read_lines(struct reader *reader);

/* Answers the question. */
void teach(struct reader *reader, bool is_plain, uint64_t value, const uint8_t *parts, size_t size);
