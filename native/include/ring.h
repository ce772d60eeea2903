/* The memory that recorded programs share with the collector.
 *
 * Each thread owns one channel and is its only writer, so a thread that is killed mid-record harms
 * nobody: the record was never published. The target can write to all of this. Host code must copy
 * a value out before it checks it, and check it before it uses it.
 *
 * struct record and its parts are also the trace's format: see app/c2sr/trace/events.py. */
#pragma once
#include <stdint.h>

#define RING_CHANNELS 1024
#define CHANNEL_BYTES (256 * 1024)
#define RECORD_MAX_PAYLOAD (48 * 1024)
#define ANSWER_BYTES (32 * 1024)
#define RING_FILES (1 << 18)
#define RING_PATHS (1 << 16)
#define RING_LOCKS 1024
#define RING_GUARDED (1 << 20)
#define RING_WATCHED 512
#define RING_STREAMS 3
#define RING_PATH_BYTES 4096
#define SNAPSHOT_WHOLE_BYTES (64 << 20)

/* A record whose number is one of these is no call. It adds to the call with the same id. */
enum note {
  NOTE_PARTS = 0x4000, /* payload that did not fit into the call's own record */
  NOTE_RESULT,         /* the result of a call that was logged before it ran */
  NOTE_LOADED,         /* a file that the kernel or the loader mapped during execve */
  NOTE_LOOK,           /* asks the collector to look at a path; never stored */
  NOTE_NEXT,           /* asks for the next piece of an answer; never stored */
};

enum record_flag {
  FLAG_UNFINISHED = 1 << 0,
  FLAG_FRESH = 1 << 1,    /* the file is not as a recorded process last saw or left it */
  FLAG_CREATED = 1 << 2,  /* the open made the file */
  FLAG_REFERS = 1 << 3,   /* the bytes read are in the file's snapshot, not in the record */
  FLAG_VDSO = 1 << 4,     /* the program called the vDSO, not the kernel */
  FLAG_ANSWERED = 1 << 5, /* the supervisor gave the result */
  FLAG_REFUSED = 1 << 6,  /* the supervisor had no recorded result to give */
  FLAG_WAITS = 1 << 8,    /* the thread waits for an answer to this record */
  FLAG_BEFORE = 1 << 9,   /* a question about a call that has not run; never stored */
  FLAG_AMEND = 1 << 10, /* a question about a result that the program has not seen; never stored */
};

struct record {
  uint64_t id;
  int64_t time, duration;
  uint64_t args[6];
  int64_t result;
  uint32_t pid, tid;
  uint16_t number, flags;
  uint32_t size; /* of the parts that follow */
};

/* Tags 0 to 5 hold what that argument points to. Parts with equal tag and index are one value. */
enum part_tag {
  PART_DATA = 6, /* the index counts messages, here and for the next two */
  PART_ADDRESS,
  PART_CONTROL,
  PART_LOCAL, /* the socket's own address */
  PART_STAT,  /* the index is an enum side, here and for the next */
  PART_OFFSET,
};

enum side { SIDE_TARGET, SIDE_SOURCE, SIDE_BEFORE };

struct part {
  uint32_t size;
  uint16_t tag, index;
};

/* The arguments of a NOTE_LOOK. Its parts are the absolute path (tag 0) and the file's stat. */
enum look_argument { LOOK_SNAPSHOT, LOOK_FD, LOOK_OFFSET, LOOK_LENGTH };

enum watch { WATCH_BEFORE = 1, WATCH_AMEND = 2, WATCH_AFTER = 4, WATCH_AFTER_STREAM = 8 };

enum answer_action {
  ANSWER_PROCEED,
  ANSWER_RESULT, /* store the data, then return `result` in place of the kernel's */
  ANSWER_REFUSE,
  ANSWER_PIECE, /* store the data and ask for more */
};

struct answer {
  int64_t result;
  uint64_t offset; /* where the data goes, within what `argument` points to */
  uint32_t action, argument, size;
  uint8_t data[ANSWER_BYTES];
};

struct channel {
  _Alignas(64) uint64_t owner; /* pid << 32 | tid, or 0 when free */
  uint64_t head;
  _Alignas(64) uint64_t tail;
  uint32_t drained, answered; /* futexes */
};

struct file_identity {
  uint64_t device, inode;
};

struct ring {
  _Alignas(64) uint64_t next_id;
  _Alignas(64) uint32_t bell; /* the collector's futex */
  uint32_t collector_sleeps;
  uint32_t looks_asked, looks_served;
  _Alignas(64) uint32_t closed;
  uint32_t collector_pid; /* 0 on a stage, which dies with its supervisor */
  uint32_t on_stage;
  uint32_t channels_used;
  uint32_t threads_lost; /* found no free channel */
  uint32_t guarded_count;
  uint64_t proc_device;                       /* of the stage's real /proc */
  struct file_identity streams[RING_STREAMS]; /* files behind stdin, stdout and stderr */
  char runtime_path[RING_PATH_BYTES];
  uint8_t watched[RING_WATCHED]; /* enum watch, by call number */
  uint32_t locks[RING_LOCKS];
  struct channel channels[RING_CHANNELS];
  uint64_t paths[RING_PATHS];     /* hashes of paths that the collector has looked at */
  uint64_t files[RING_FILES];     /* see runtime/versions.c */
  uint64_t guarded[RING_GUARDED]; /* sorted inodes of staged files with unknown ranges */
  struct answer answers[RING_CHANNELS];
  _Alignas(4096) uint8_t data[RING_CHANNELS][CHANNEL_BYTES];
};

#define FILE_HAS_SNAPSHOT 1ULL

static inline uint64_t hash_mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
  return hash ^ (hash >> 29);
}

static inline uint64_t file_hash(uint64_t device, uint64_t inode) {
  return hash_mix(hash_mix(1, device), inode);
}

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define STORE(place, value) __atomic_store_n(&(place), (value), __ATOMIC_SEQ_CST)
#define INCREMENT(place) __atomic_add_fetch(&(place), 1, __ATOMIC_SEQ_CST)
#define REPLACE(place, old, new) __sync_bool_compare_and_swap(&(place), (old), (new))
