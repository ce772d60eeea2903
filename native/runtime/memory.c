/* The program's memory: which of it can be read, and the calls that change that. */
#include "runtime.h"

#include <sys/mman.h>

#define PAGE_BITS 12
#define REMEMBERED 256
#define GENERATION_SHIFT 44 /* above any page's number */

/* Page numbers, each with the generation in which it was found readable. */
static uint64_t pages[REMEMBERED], generation, heap_end;

void forget_readable(void) {
  if (INCREMENT(generation) << GENERATION_SHIFT == 0) memset(pages, 0, sizeof pages);
}

/* The kernel copies the set before it looks at `how`, so that call tests a page and does nothing.
 */
static bool page_readable(uint64_t address) {
  uint64_t page = address >> PAGE_BITS, mark = page | LOAD(generation) << GENERATION_SHIFT;
  if (!page || page >> GENERATION_SHIFT) return false;
  uint64_t *ways = &pages[page * 2 % REMEMBERED];
  if (ways[0] == mark || ways[1] == mark) return true;
  if (kernel(SYS_rt_sigprocmask, -1, page << PAGE_BITS, 0, MASK_BYTES) == -EFAULT) return false;
  ways[1] = ways[0];
  ways[0] = mark;
  return true;
}

bool readable(uint64_t address, size_t size) {
  if (address + size < address) return false;
  for (uint64_t at = address; at < address + size; at = (at | (PAGE - 1)) + 1)
    if (!page_readable(at)) return false;
  return true;
}

/* A string's length, or -1 if it cannot be read or does not end within `limit` bytes. */
long readable_length(uint64_t address, size_t limit) {
  for (size_t length = 0; length < limit && page_readable(address + length);) {
    length += length_in_page((const char *)address + length);
    if ((address + length) % PAGE ||
        (page_readable(address + length) && !*(const char *)(address + length)))
      return length < limit ? (long)length : -1;
  }
  return -1;
}

static uint64_t end_of(uint64_t start, uint64_t size) {
  return start + size < start ? UINT64_MAX : (start + size + PAGE - 1) & ~(PAGE - 1);
}

static void before_unmapping(struct thread *thread, uint64_t start, uint64_t size) {
  if (start % PAGE) return;
  forbid_patches(start, end_of(start, size));
  mappings_report(thread, start, end_of(start, size), MOMENT_UNMAPPED);
  mappings_forget(start, end_of(start, size));
}

/* If a signal puts the call off, we have acted on it early, which does no harm. */
static long run_now(struct thread *thread) {
  long result = run_as_given(thread);
  forget_readable();
  return result;
}

long run_memory_call(struct thread *thread) {
  const uint64_t *args = thread->call.args;
  uint64_t start = args[0], end = end_of(start, args[1]);
  long result;
  switch (thread->call.number) {
  case SYS_mmap:
    if (args[3] & MAP_FIXED) before_unmapping(thread, start, args[1]);
    result = args[3] & MAP_FIXED ? run_now(thread) : run_as_given(thread);
    bool is_code = args[2] == (PROT_READ | PROT_EXEC) && !(args[3] & (MAP_ANONYMOUS | MAP_SHARED));
    if (is_code && !failed(result)) allow_patches(result, result + args[1]);
    return result;
  case SYS_munmap: before_unmapping(thread, start, args[1]); return run_now(thread);
  case SYS_mremap:
    forbid_patches(start, end);
    if (args[3] & MREMAP_FIXED) before_unmapping(thread, args[4], args[2]);
    result = run_now(thread);
    if (!failed(result)) mappings_moved(thread, start, result, end_of(0, args[2]));
    return result;
  case SYS_mprotect:
  case SYS_pkey_mprotect:
    forbid_patches(start, end);
    result = run_now(thread);
    if (!result && (args[2] & PROT_WRITE)) mappings_protected(thread, start, end);
    return result;
  case SYS_msync: mappings_report(thread, start, end, MOMENT_SYNCED); return run_as_given(thread);
  case SYS_brk:
    result = run_as_given(thread);
    if ((uint64_t)result < heap_end || !heap_end) forget_readable();
    if (result != RESTART) heap_end = result;
    return result;
  case SYS_madvise: return (int)args[2] < MADV_HWPOISON ? run_as_given(thread) : run_now(thread);
  default: return run_now(thread);
  }
}

/* Locking all of the ring would fill it, so pages are locked as they are touched. */
long run_lock_all(struct thread *thread) {
  if (thread->call.args[0] & MCL_CURRENT) thread->call.args[0] |= MCL_ONFAULT;
  return run_as_given(thread);
}
