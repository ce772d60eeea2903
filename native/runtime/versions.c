/* What all recorded processes together know about each regular file, in one word per file:
 *
 *   high half  a hash of its identity, size and mtime: the content as last seen or left
 *   low half   a hash of its ctime, and whether that exact version has a snapshot
 *
 * A file that loses its word to another merely looks changed, which costs a snapshot. */
#include "runtime.h"

#define LOCK_PATIENCE (100 * MILLISECOND)

static uint64_t *word_of(const struct stat *stat) {
  return &ring->files[file_hash(stat->st_dev, stat->st_ino) % RING_FILES];
}

static uint64_t hash_time(uint64_t hash, struct timespec time) {
  return hash_mix(hash_mix(hash, time.tv_sec), time.tv_nsec);
}

static uint64_t version_of(const struct stat *stat) {
  uint64_t content = hash_mix(file_hash(stat->st_dev, stat->st_ino), stat->st_size);
  uint32_t status = hash_time(1, stat->st_ctim);
  return (hash_time(content, stat->st_mtim) << 32 | status) & ~FILE_HAS_SNAPSHOT;
}

bool same_content(const struct stat *stat) {
  return LOAD(*word_of(stat)) >> 32 == version_of(stat) >> 32;
}

bool same_version(const struct stat *stat) {
  return (LOAD(*word_of(stat)) & ~FILE_HAS_SNAPSHOT) == version_of(stat);
}

bool has_snapshot(const struct stat *stat) {
  return LOAD(*word_of(stat)) == (version_of(stat) | FILE_HAS_SNAPSHOT);
}

void set_version(const struct stat *stat, bool snapshot) {
  STORE(*word_of(stat), version_of(stat) | (snapshot ? FILE_HAS_SNAPSHOT : 0));
}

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
  uint32_t *lock = &ring->locks[file_hash(stat->st_dev, stat->st_ino) % RING_LOCKS];
  uint32_t holder = 0;
  int64_t since = 0;
  while (!REPLACE(*lock, 0, thread->tid)) {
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
