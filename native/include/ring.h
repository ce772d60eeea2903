/* The memory that recorded programs share with the collector.
 *
 * Each thread owns one channel and is its only writer, so a thread that is killed mid-record harms
 * nobody: the record was never published. The target can write to all of this. Host code must copy
 * a value out before it checks it, and check it before it uses it.
 *
 * struct record and its parts are also the trace's format: see app/c2sr/trace/records.py. */
#pragma once
#include <stdint.h>

#define RING_CHANNELS 1024
#define CHANNEL_BYTES (512 * 1024)
#define RECORD_MAX_PAYLOAD (48 * 1024)
#define ANSWER_BYTES (32 * 1024)
#define RING_STORES 8
#define RING_FILES (1 << 18)
#define RING_PATHS (1 << 17)
#define RING_WAYS 4 /* the places in either table that an entry can have */
#define RING_MAPPED (1 << 16)
#define RING_WRITTEN 1024
#define RING_LOCKS 1024
#define RING_GUARDED (1 << 20)
#define RING_WATCHED 512
#define RING_INNER (1 << 16)
#define RING_STREAMS 3
#define RING_PATH_BYTES 4096
#define SNAPSHOT_WHOLE_BYTES (64 << 20)
#define FOR_EVER INT64_MAX
#define PID_BITS 22               /* in a record, the bits above them count nested pid namespaces */
#define COLLECTOR_GONE 0x40000000 /* what the kernel stores in a robust futex whose owner died */

/* Events that are no calls. app/c2sr/syscalls/table.txt names their arguments. */
enum notice_number { NOTICE_ATTACH = 0x3f00, NOTICE_DETACH, NOTICE_STORES };

/* Why a program is not followed. */
enum reason {
  REASON_NONE,
  REASON_PRIVILEGED,
  REASON_NOT_64_BIT,
  REASON_NOT_INJECTED,
  REASON_OTHER_RECORDER,
  REASON_SECCOMP,
  REASON_STRICT_SECCOMP,
  REASON_SWITCHED_OFF,
  REASON_DEBUGGED,
};

enum moment { MOMENT_MAPPED, MOMENT_SYNCED, MOMENT_UNMAPPED };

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
  FLAG_INTENT = 1 << 7,   /* its thread was killed in it; the result counts the bytes offered */
  FLAG_WAITS = 1 << 8,    /* the thread waits for an answer to this record */
  FLAG_BEFORE = 1 << 9,   /* a question about a call that has not run; never stored */
  FLAG_AMEND = 1 << 10,  /* a question about a result that the program has not seen; never stored */
  FLAG_INWARD = 1 << 11, /* a vmsplice that read */
  FLAG_TRAPPED = 1 << 12, /* the program's seccomp filter raised SIGSYS in its place */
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
  PART_OPEN_FILE, /* a struct open_file and its path; the index counts them */
  PART_REASON,
  PART_SPACE, /* the number of the pid namespace that a child starts in */
};

enum side { SIDE_TARGET, SIDE_SOURCE, SIDE_BEFORE };

struct part {
  uint32_t size;
  uint16_t tag, index;
};

/* A descriptor that its process did not open in our sight. */
struct open_file {
  int32_t fd;
  uint32_t flags, domain, type;
  uint8_t close_on_exec, listening, fresh;
  uint16_t local_size, peer_size;
  int64_t offset;
  uint8_t stat[144], local[128], peer[128];
};

/* The arguments of a NOTE_LOOK. Its parts are the absolute path (tag 0) and the file's stat. */
enum look_argument { LOOK_KIND, LOOK_FD, LOOK_OFFSET, LOOK_LENGTH, LOOK_OWN_ROOT, LOOK_MOMENT };

#define KEEP_MAPPED_FILE (-2) /* as LOOK_FD */

enum look_kind {
  LOOK_AT_PATH,
  LOOK_AT_CONTENT,
  LOOK_AT_MAPPING, /* a shared one, at that moment */
  LOOK_AT_INTENT,  /* that a dead thread left in the channel which LOOK_FD names */
  LOOK_OPEN_DOOR,  /* asks for a socket with a path, since the abstract one goes out of reach */
  LOOK_AT_KEYS,    /* lines of a TLS key log, in place of the path */
};

enum watch {
  WATCH_BEFORE = 1,
  WATCH_AMEND = 2,
  WATCH_AFTER = 4,
  WATCH_AFTER_STREAM = 8,
  WATCH_NEVER = 16,      /* not even logged. For this and the next, see runtime/free.c */
  WATCH_OUTER_ONLY = 32, /* not logged on a descriptor that the target made for itself */
};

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

/* The call that a thread is about to make. If it is killed, nothing else tells of that call. */
struct intent {
  struct record record;
  uint8_t payload[ANSWER_BYTES];
};

#define INTENT_BYTES sizeof(struct intent)

struct channel {
  _Alignas(64) uint64_t owner; /* pid << 32 | tid, or 0 when free */
  uint64_t head;
  uint32_t store; /* the one that holds its bytes */
  uint32_t has_intent;
  uint32_t waits;   /* for `drained` */
  uint32_t calls;   /* on a stage: counts those that might wait */
  int64_t deadline; /* of the wait that it is in, in virtual time; 0 if none or not known */
  _Alignas(64) uint64_t tail;
  uint32_t drained, answered; /* futexes */
};

/* The channels' bytes. Whoever maps a store can read all of it, so each user gets their own. */
struct store {
  union {
    struct answer answer; /* on a stage */
    struct intent intent;
  } desks[RING_CHANNELS];
  _Alignas(4096) uint8_t data[RING_CHANNELS][CHANNEL_BYTES];
};

/* See runtime/versions.c. */
struct file_state {
  uint64_t hash, version;
  int64_t size, written;
};

/* Where the collector finds a file that was being written when its writer was killed. */
struct written_file {
  uint64_t hash;
  char path[248];
};

struct file_identity {
  uint64_t device, inode;
};

struct ring {
  _Alignas(64) uint64_t next_id;
  _Alignas(64) uint32_t bell; /* the collector's futex */
  uint32_t collector_sleeps;
  uint32_t looks_asked, looks_awaited, looks_served;
  _Alignas(64) uint32_t collector; /* a robust futex: its thread's id, then COLLECTOR_GONE */
  uint32_t on_stage;
  uint32_t wants_keys; /* of TLS */
  uint32_t channels_used;
  uint32_t threads_lost; /* found no free channel */
  uint32_t guarded_count;
  uint32_t spaces;                /* nested pid namespaces so far */
  uint32_t renames, flag_changes; /* what makes a process forget a folder's path, or O_APPEND */
  int64_t runtime_bytes;
  uint64_t proc_device;                       /* of the stage's real /proc */
  struct file_identity streams[RING_STREAMS]; /* files behind stdin, stdout and stderr */
  char runtime_path[RING_PATH_BYTES];
  uint8_t watched[RING_WATCHED]; /* enum watch, by call number */
  /* Virtual time is CLOCK_REALTIME plus `ahead`, but stops at `lease`. With no lease, there is
   * none. */
  int64_t ahead, lease;
  int64_t realtime_shift; /* of a free-running stage, and 0 on any other */
  uint32_t locks[RING_LOCKS];
  struct channel channels[RING_CHANNELS];
  _Alignas(128) uint64_t paths[RING_PATHS]; /* hashes of paths that the collector has looked at */
  uint8_t mapped[RING_MAPPED];              /* by hash: files that can change without a call */
  struct written_file written[RING_WRITTEN];
  _Alignas(128) struct file_state files[RING_FILES];
  uint64_t inner[RING_INNER]; /* hashes of the pipes and memfds that a free-running target made */
  uint64_t guarded[RING_GUARDED]; /* sorted inodes of staged files with unknown ranges */
};

#define FILE_HAS_SNAPSHOT 1ULL
#define FILE_WAS_WRITTEN 2ULL

static inline uint64_t hash_mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
  return hash ^ (hash >> 29);
}

static inline uint64_t file_hash(uint64_t device, uint64_t inode) {
  return hash_mix(hash_mix(1, device), inode);
}

/* The file's place, or else the one that it would take. */
static inline struct file_state *file_state(struct ring *ring, uint64_t hash) {
  struct file_state *ways = &ring->files[hash % (RING_FILES / RING_WAYS) * RING_WAYS];
  for (struct file_state *way = ways; way < ways + RING_WAYS; way++)
    if (way->hash == hash || !way->hash) return way;
  return &ways[(hash >> 32) % RING_WAYS];
}

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define STORE(place, value) __atomic_store_n(&(place), (value), __ATOMIC_SEQ_CST)
#define PUBLISH(place, value) __atomic_store_n(&(place), (value), __ATOMIC_RELEASE)
#define INCREMENT(place) __atomic_add_fetch(&(place), 1, __ATOMIC_SEQ_CST)
#define REPLACE(place, old, new) __sync_bool_compare_and_swap(&(place), (old), (new))
