/* Sends hot call sites straight to the runtime, which saves a signal for each call. Only ever one
 * instruction is replaced, by one of its own length and in one store, so other threads can run on
 * and no jump can land inside a patch. There are two ways:
 *
 * - `mov $number, %eax` right before `syscall` becomes a jump to the site's stub.
 * - `syscall` becomes a short jump into padding nearby, where that jump fits. In a long nop it
 * takes the place of the operand, and so the nop stays one. */
#include "hooks.h"

#include <sys/mman.h>

#define HOT 6 /* calls; a patch costs about as much as this many signals */
#define SITES 256
#define SITE_CHOICES 4
#define AREAS 32
#define AREA_STUBS 128
#define JUMP_BYTES 5
#define REACH (2000UL << 20)
#define AREA_STEP (1UL << 20)

enum { MOVE_TO_EAX = 0xb8, JUMP = 0xe9, SHORT_JUMP = 0xeb, BREAKPOINT = 0xcc, RETURN = 0xc3 };

static const uint8_t syscall_code[] = {0x0f, 0x05};
static const uint8_t two_byte_nop[] = {0x66, 0x90};
static const uint8_t five_byte_nop[] = {0x0f, 0x1f, 0x44, 0, 0};
static const uint8_t eight_byte_nop[] = {0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0};

struct stub {
  uint8_t code[STUB_CODE_BYTES];
  struct thread **table; /* entry.S reads these four */
  uint8_t *slow_way, *after;
  void (*entry)(void);
  uint8_t *patched, *hop; /* `patched` is NULL once the patch is taken back */
  uint8_t *undo;          /* where a thread that has not entered the runtime starts again */
  uint8_t original[JUMP_BYTES], size;
};

struct range {
  uint64_t start, end;
};

static struct range ranges[MAX_CODE_RANGES];
static struct {
  struct stub *stubs;
  uint32_t used;
} areas[AREAS];
static struct site {
  uint64_t address;
  uint32_t calls;
  bool tried;
} sites[SITES];
static uint32_t lock, range_count;

static void take_lock(void) {
  while (!REPLACE(lock, 0, 1)) kernel(SYS_sched_yield);
}

void patches_after_fork(void) { lock = 0; }

static struct range *range_of(uint64_t address) {
  for (uint32_t i = 0; i < range_count; i++)
    if (address >= ranges[i].start && address < ranges[i].end) return &ranges[i];
  return NULL;
}

/* Only code that came from a file and that nobody else writes to is patched. */
void allow_patches(uint64_t start, uint64_t end) {
  take_lock();
  if (range_count < COUNT(ranges)) ranges[range_count++] = (struct range){start, end};
  STORE(lock, 0);
}

static bool protect(const void *at, size_t size, int protection) {
  uint64_t start = (uint64_t)at & ~(PAGE - 1);
  return kernel(SYS_mprotect, start, (uint64_t)at + size - start, protection) == 0;
}

static bool unlock_code(const void *at, size_t size) {
  return protect(at, size, PROT_READ | PROT_WRITE | PROT_EXEC);
}

static bool fits_a_line(const uint8_t *at, size_t size) {
  return (uint64_t)at % CACHE_LINE + size <= CACHE_LINE;
}

static void store_at_once(uint8_t *at, const uint8_t *bytes, size_t size) {
  uint64_t line_end = ((uint64_t)at | (CACHE_LINE - 1)) + 1;
  uint64_t *word = (uint64_t *)MIN((uint64_t)at, line_end - sizeof *word), value = *word;
  memcpy((uint8_t *)&value + (at - (uint8_t *)word), bytes, size);
  __asm__ volatile("xchg %0, %1" : "+r"(value), "+m"(*word));
}

static void take_back(struct stub *stub) {
  if (!unlock_code(stub->patched, stub->size)) return;
  store_at_once(stub->patched, stub->original, stub->size);
  protect(stub->patched, stub->size, PROT_READ | PROT_EXEC);
  if (unlock_code(stub, sizeof *stub)) stub->patched = NULL;
  protect(stub, sizeof *stub, PROT_READ | PROT_EXEC);
}

/* The program is about to unmap this memory or to change its protection. */
void forbid_patches(uint64_t start, uint64_t end) {
  for (uint32_t i = 0; i < LOAD(range_count); i++) {
    if (start >= ranges[i].end || end <= ranges[i].start) continue;
    take_lock();
    for (size_t area = 0; area < AREAS; area++)
      for (uint32_t k = 0; k < areas[area].used; k++) {
        struct stub *stub = &areas[area].stubs[k];
        if (stub->patched && range_of((uint64_t)stub->patched) == &ranges[i]) take_back(stub);
      }
    ranges[i] = (struct range){0};
    STORE(lock, 0);
  }
}

static bool is_near(const void *one, const void *other) {
  return (uint64_t)one - (uint64_t)other + REACH < 2 * REACH;
}

/* Never above the code, where a program's heap grows. */
void *map_near(const void *site, uint64_t below, size_t size) {
  const int protection = PROT_READ | PROT_EXEC, flags = MAP_PRIVATE | MAP_ANONYMOUS;
  long area = kernel(SYS_mmap, 0, size, protection, flags, -1);
  if (failed(area) || is_near((void *)area, site)) return failed(area) ? NULL : (void *)area;
  kernel(SYS_munmap, area, size);
  for (uint64_t step = AREA_STEP; step < MIN(below, REACH); step += step / 2) {
    uint64_t wanted = (below - step) & ~(PAGE - 1);
    area = kernel(SYS_mmap, wanted, size, protection, flags | MAP_FIXED_NOREPLACE, -1);
    if (!failed(area)) return (void *)area;
  }
  return NULL;
}

static int area_for(const uint8_t *site, const struct range *range) {
  const size_t size = AREA_STUBS * sizeof(struct stub);
  for (int i = 0; i < AREAS; i++) {
    if (!areas[i].stubs && !(areas[i].stubs = map_near(site, range->start, size))) return -1;
    if (areas[i].used < AREA_STUBS && is_near(areas[i].stubs, site)) return i;
  }
  return -1;
}

/* The five bytes could also be the end of a longer instruction with the same constant. */
static bool follows_its_number(const uint8_t *site, long number) {
  const uint8_t *move = site - JUMP_BYTES, store_constant = 0xc7, arithmetic = 0x81;
  int32_t constant;
  memcpy(&constant, move + 1, sizeof constant);
  bool extended = (move[-1] & 0xf1) == 0x41;
  for (int back = 2; back <= 3; back++)
    extended |= (move[-back] == store_constant || move[-back] == arithmetic) &&
                (move[1 - back] & 0xc0) == 0x40;
  return move[0] == MOVE_TO_EAX && constant == number && !extended && fits_a_line(move, JUMP_BYTES);
}

/* Whether a jump can be put here without changing what any instruction does. */
static bool is_padding(const uint8_t *at) {
  const uint8_t *nop = at + JUMP_BYTES - sizeof eight_byte_nop;
  if (same_bytes(nop, eight_byte_nop, sizeof eight_byte_nop)) return true;
  /* Breakpoints from the end of a function up to the start of the next, as Go's linker leaves. */
  const uint8_t *end = at;
  while (*end == BREAKPOINT && end < at + CACHE_LINE) end++;
  size_t length = end - at;
  return (uint64_t)end % 16 == 0 && length >= JUMP_BYTES && at[-1] == RETURN;
}

static uint8_t *find_padding(uint8_t *site, const struct range *range) {
  uint8_t *after = site + SYSCALL_BYTES;
  for (int distance = 0; distance <= INT8_MAX; distance++)
    for (int sign = 1; sign >= -1; sign -= 2) {
      uint8_t *at = after + sign * distance;
      bool inside = (uint64_t)at >= range->start + 8 && (uint64_t)at + CACHE_LINE < range->end;
      if (inside && is_padding(at)) return at;
    }
  return NULL;
}

static void write_jump(uint8_t *code, const uint8_t *from, const void *to) {
  int32_t distance = (const uint8_t *)to - (from + JUMP_BYTES);
  code[0] = JUMP;
  memcpy(code + 1, &distance, sizeof distance);
}

static void fill_stub(struct stub *stub, uint8_t *site, uint8_t *hop) {
  memcpy(stub->code, stub_start, sizeof stub->code);
  stub->table = thread_of_base;
  stub->entry = enter_patched;
  stub->after = site + SYSCALL_BYTES;
  stub->hop = hop;
  stub->size = hop ? SYSCALL_BYTES : JUMP_BYTES;
  stub->patched = stub->undo = hop ? site : site - JUMP_BYTES;
  stub->slow_way = hop ? stub->after : site;
  memcpy(stub->original, stub->patched, stub->size);
  memcpy(stub->code, hop ? five_byte_nop : stub->original, JUMP_BYTES);
  if (!hop) memcpy(stub->code + (stub_slow - stub_start), two_byte_nop, SYSCALL_BYTES);
}

static void patch(uint8_t *site, long number) {
  const struct range *range = range_of((uint64_t)site);
  if (!range || (uint64_t)site < range->start + 8 || !same_bytes(site, syscall_code, SYSCALL_BYTES))
    return;
  uint8_t *hop = NULL, code[JUMP_BYTES];
  if (!follows_its_number(site, number)) {
    if (site[-JUMP_BYTES] == JUMP || !fits_a_line(site, SYSCALL_BYTES)) return;
    if (!(hop = find_padding(site, range))) return;
  }
  int area = area_for(site, range);
  struct stub *stub = area < 0 ? NULL : &areas[area].stubs[areas[area].used];
  if (!stub || !unlock_code(stub, sizeof *stub)) return;
  fill_stub(stub, site, hop);
  uint8_t *low = hop ? MIN(hop, site) : stub->patched;
  size_t size = MAX(hop + JUMP_BYTES, stub->after) - low;
  bool writable = unlock_code(low, size);
  protect(stub, sizeof *stub, PROT_READ | PROT_EXEC);
  if (!writable) return;
  INCREMENT(areas[area].used);
  if (hop) {
    write_jump(hop, hop, stub);
    code[0] = SHORT_JUMP;
    code[1] = hop - stub->after;
  } else {
    write_jump(code, stub->patched, stub);
  }
  store_at_once(stub->patched, code, stub->size);
  protect(low, size, PROT_READ | PROT_EXEC);
}

static struct site *site_at(uint64_t address) {
  struct site *first = &sites[hash_mix(0, address) % (SITES - SITE_CHOICES)], *coldest = first;
  for (struct site *site = first; site < first + SITE_CHOICES; site++) {
    if (site->address == address) return site;
    if (site->calls < coldest->calls) coldest = site;
  }
  *coldest = (struct site){.address = address};
  return coldest;
}

/* A call has come from this `syscall` instruction by a signal. A site is tried once. */
void consider_patch(uint64_t address, long number) {
  if (!thread_of_base) return;
  struct site *site = site_at(address);
  if (site->tried || ++site->calls < HOT || !REPLACE(lock, 0, 1)) return;
  site->tried = true;
  patch((uint8_t *)address, number);
  STORE(lock, 0);
}

/* A signal must find the thread where it would be without the patch. */
void leave_stub(greg_t *regs) {
  const uint8_t *at = (void *)regs[REG_RIP];
  for (size_t area = 0; area < AREAS && areas[area].stubs; area++) {
    const struct stub *first = areas[area].stubs, *end = first + LOAD(areas[area].used);
    if (within((uint64_t)at, first, end)) {
      const struct stub *stub = first + (at - first->code) / sizeof *stub;
      bool done = stub->hop && at - stub->code == stub_slow_done - stub_start;
      regs[REG_RIP] = (greg_t)(done ? stub->after : stub->undo);
      return;
    }
    for (const struct stub *stub = first; stub < end && is_near(first, at); stub++)
      if (stub->hop == at && stub->patched) regs[REG_RIP] = (greg_t)stub->undo;
  }
}
