/* Finds a thread by the base of its %fs, which takes no system call. The stubs in entry.S do the
 * same. A thread that is not in the table is found by its id, and its calls take the slow way. */
#include "runtime.h"

#include <sys/mman.h>

#define BASES (1 << 16)
#define TABLE_BYTES (BASES * sizeof(struct thread *))

/* NULL where the processor or the kernel cannot read the base. */
struct thread **thread_of_base;
static bool wiped_by_fork;

static uint64_t read_base(void) {
  uint64_t base;
  __asm__ volatile("rdfsbase %0" : "=r"(base));
  return base;
}

static struct thread **place_of(uint64_t base) {
  uint64_t hash = 0;
  __asm__("crc32 %1, %0" : "+r"(hash) : "r"(base));
  return &thread_of_base[hash % BASES];
}

void bases_start(void) {
  thread_of_base = allocate(TABLE_BYTES);
  wiped_by_fork = kernel(SYS_madvise, thread_of_base, TABLE_BYTES, MADV_WIPEONFORK) == 0;
}

void bases_after_fork(void) {
  if (thread_of_base && !wiped_by_fork) memset(thread_of_base, 0, TABLE_BYTES);
}

void forget_base(struct thread *thread) {
  if (thread_of_base) REPLACE(*place_of(thread->base), thread, NULL);
}

/* Two threads with one base cannot be told apart, unless one `displaces` the other, which then
 * does not run: that is how vfork is. */
void note_base(struct thread *thread, bool displaces) {
  if (!thread_of_base) return;
  forget_base(thread);
  thread->base = read_base();
  struct thread **place = place_of(thread->base), *other = LOAD(*place);
  if (other && (uint32_t)other->base == (uint32_t)thread->base) {
    if (!displaces) thread->shares_base = other->shares_base = true;
    REPLACE(*place, other, NULL);
  }
  if (!thread->shares_base && thread->slot >= 0) REPLACE(*place, NULL, thread);
}

struct thread *thread_by_base(void) {
  if (!thread_of_base) return NULL;
  uint64_t base = read_base();
  struct thread *thread = LOAD(*place_of(base));
  return thread && thread->base == base ? thread : NULL;
}
