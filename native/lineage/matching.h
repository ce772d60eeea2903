/* Finds the bytes that two texts have in common. cffi reads this file too, so it holds declarations
 * only. The texts may hold anything; the stretches are trusted. */

enum lengths {
  GRAM = 8,           /* the shortest match, which must be a whole line, argument or value */
  SHORTEST_LOOSE = 16 /* the shortest that may begin and end anywhere */
};

/* A part of a text to be looked through. A match may reach out of it, but not past its walls. */
struct stretch {
  int64_t start, end, low_wall, high_wall, time;
};

struct text {
  const uint8_t *bytes;
  const struct stretch *stretches; /* in the order of their times */
  int64_t count;
};

enum firmness { FIRM_START = 1, FIRM_END = 2 }; /* a line or a text ends there, on either side */

struct match {
  int64_t output, input, size;
  int64_t strength; /* the size of the match that it is the body of, or else its own */
  int64_t time;     /* of the input */
  int64_t firmness;
};

struct matches {
  struct match *all; /* to be freed with `free_matches` */
  int64_t count, room;
  bool is_cut; /* a limit of work or memory was reached, so there may be more */
};

/* Matches each stretch of `output` with the inputs of earlier times, through a hash index of the
 * input's grams. With `sparse`, only one gram in sixteen is indexed, which finds long matches. */
void find_matches(struct text output, int64_t output_size, struct text input, bool sparse,
                  struct matches *found);
void free_matches(struct matches *found);

/* Gives each byte of the output to the first of `wanted` that has it. `won` gets the parts that are
 * worth keeping, each with its position in `wanted` as its `time`. */
void claim(const struct match *wanted, int64_t count, int64_t output_size, struct matches *won);

/* scanning.c */

enum kind { KIND_OTHER, KIND_DIGIT, KIND_BREAK }; /* of a byte, in a table of 256 */

/* The digits of each run of digits and breaks that has at least `shortest` digits, within walls.
 * Each piece between breaks is one of `found`: its `input`, its `size`, and FIRM_START if it is
 * the first of its run. `walls` rise from 0 to the text's size. */
void find_runs(const uint8_t *bytes, const int64_t *walls, int64_t wall_count, const uint8_t *kinds,
               int64_t shortest, struct matches *found);

/* Widens each of these rising places to all digits around it, between its walls. One that lies in
 * the run before it becomes empty. */
void widen(const uint8_t *bytes, const uint8_t *kinds, struct stretch *places, int64_t count);

/* Copies `count` pieces, which the caller has checked. */
void copy_pieces(const uint8_t *source, const int64_t *starts, const int64_t *sizes,
                 uint8_t *target, const int64_t *places, int64_t count);

void append_match(struct matches *matches, struct match match);
