/* What all recorded processes together know about each regular file. Its `version` has
 *
 *   high half  a hash of its identity, size and mtime: the content as last seen or left
 *   low half   a hash of its ctime, and whether that exact version has a snapshot
 *
 * Asking for a file's times makes the kernel journal its next write, which doubles the cost of
 * that. So after a write, `version` may only name the file, and `size` and `written` say what to
 * expect.
 *
 * A file that loses its place to another merely looks changed, which costs a snapshot. */
#include "runtime.h"

#define LOCK_PATIENCE (100 * MILLISECOND)
#define LOCK_SPINS 200 /* about as long as a write takes */
#define VERSION_FLAGS (FILE_HAS_SNAPSHOT | FILE_WAS_WRITTEN)
/* Shorter than the tick within which most kernels cannot tell two changes apart anyway. */
#define JUST_NOW MILLISECOND

static uint64_t hash_of(const struct stat *stat) { return file_hash(stat->st_dev, stat->st_ino); }

static struct file_state *state_of(const struct stat *stat) {
  return file_state(ring, hash_of(stat));
}

static uint64_t version_of(const struct stat *stat) {
  uint64_t content = hash_mix(hash_mix(hash_of(stat), stat->st_size), nanoseconds(stat->st_mtim));
  uint32_t status = hash_mix(1, nanoseconds(stat->st_ctim));
  return (content << 32 | status) & ~VERSION_FLAGS;
}

static uint64_t written_version(const struct stat *stat) {
  return (hash_of(stat) & ~VERSION_FLAGS) | FILE_WAS_WRITTEN;
}

static bool is_as_written(const struct stat *stat, struct timespec time) {
  const struct file_state *state = state_of(stat);
  return LOAD(state->version) == written_version(stat) && state->size == stat->st_size &&
         (uint64_t)(state->written - nanoseconds(time)) < SECOND;
}

/* Whether a recorded process has met it. */
bool is_known(const struct stat *stat) { return LOAD(state_of(stat)->hash) == hash_of(stat); }

bool same_content(const struct stat *stat) {
  return LOAD(state_of(stat)->version) >> 32 == version_of(stat) >> 32 ||
         is_as_written(stat, stat->st_mtim);
}

bool same_version(const struct stat *stat) {
  return (LOAD(state_of(stat)->version) & ~FILE_HAS_SNAPSHOT) == version_of(stat) ||
         is_as_written(stat, stat->st_ctim);
}

bool has_snapshot(const struct stat *stat) {
  return LOAD(state_of(stat)->version) == (version_of(stat) | FILE_HAS_SNAPSHOT);
}

void set_version(const struct stat *stat, bool snapshot) {
  struct file_state *state = state_of(stat);
  state->hash = hash_of(stat);
  PUBLISH(state->version, version_of(stat) | (snapshot ? FILE_HAS_SNAPSHOT : 0));
}

void set_written(const struct stat *stat, int64_t size, int64_t now) {
  struct file_state *state = state_of(stat);
  state->hash = hash_of(stat);
  state->size = size;
  state->written = now;
  PUBLISH(state->version, written_version(stat));
}

/* If so, fills in the size that the write left. */
bool was_just_written(struct stat *stat) {
  const struct file_state *state = state_of(stat);
  if (LOAD(state->version) != written_version(stat)) return false;
  if ((uint64_t)(read_clock(CLOCK_REALTIME) - state->written) > JUST_NOW) return false;
  stat->st_size = state->size;
  return true;
}

/* Stores through a mapping need not move a file's times, so no read of it can refer to a snapshot.
 */
void set_mapped(const struct stat *stat) { STORE(ring->mapped[hash_of(stat) % RING_MAPPED], true); }

bool is_mapped(const struct stat *stat) { return LOAD(ring->mapped[hash_of(stat) % RING_MAPPED]); }

/* The standard streams are logged whole, even where they are files. */
bool is_stream_file(const struct stat *stat) {
  for (int i = 0; i < RING_STREAMS; i++)
    if (ring->streams[i].inode == stat->st_ino && ring->streams[i].device == stat->st_dev)
      return true;
  return false;
}

/* Makes a call, its offset and its id one step, so that concurrent writers are logged in the order
 * in which they wrote. The holder may have been killed or stopped: nobody waits for long. */
void lock_file(struct thread *thread, const struct stat *stat) {
  uint32_t *lock = &ring->locks[hash_of(stat) % RING_LOCKS];
  if (thread->call.lock == lock) return;
  unlock_file(thread);
  uint32_t holder = 0;
  int64_t since = 0;
  while (!REPLACE(*lock, 0, thread->tid)) {
    for (int spins = 0; spins < LOCK_SPINS && LOAD(*lock); spins++) __asm__ volatile("pause");
    if (!LOAD(*lock)) continue;
    int64_t now = read_clock(CLOCK_MONOTONIC);
    if (LOAD(*lock) != holder) {
      holder = LOAD(*lock);
      since = now;
    } else if (now - since > LOCK_PATIENCE && REPLACE(*lock, holder, thread->tid)) {
      break;
    }
    kernel(SYS_sched_yield);
  }
  thread->call.lock = lock;
}

void unlock_file(struct thread *thread) {
  if (thread->call.lock) REPLACE(*thread->call.lock, thread->tid, 0);
  thread->call.lock = NULL;
}
