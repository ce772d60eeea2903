/* Clocks and randomness that never enter the kernel. glibc's loader keeps pointers to the vDSO's
 * functions, which we replace. A program that looks for them itself finds a copy of the vDSO's
 * tables, whose symbols lead to us. */
#include "runtime.h"

#include <elf.h>
#include <linux/futex.h>
#include <sys/mman.h>

#define MAX_VDSO_BYTES (4 * PAGE)

static int (*vdso_clock_gettime)(clockid_t clock, struct timespec *time);
static int (*vdso_gettimeofday)(void *time, void *zone);
static time_t (*vdso_time)(time_t *time);
static void *vdso_getrandom;
static uintptr_t hooked_loader;
static bool has_started; /* the loader is known to be done */

/* The real clocks, for the runtime's own use. */
int64_t read_clock(clockid_t clock) {
  struct timespec now = {0};
  if (vdso_clock_gettime) vdso_clock_gettime(clock, &now);
  else kernel(SYS_clock_gettime, clock, &now);
  return nanoseconds(now);
}

/* For other clocks the vDSO makes a system call, which must not come from outside the runtime. */
static bool is_vdso_clock(clockid_t clock) {
  return clock >= 0 && clock <= CLOCK_BOOTTIME && clock != CLOCK_PROCESS_CPUTIME_ID &&
         clock != CLOCK_THREAD_CPUTIME_ID;
}

/* Returns whether the vDSO has this call. */
bool call_vdso(long number, uint64_t a, uint64_t b, long *result) {
  if (number == SYS_clock_gettime && vdso_clock_gettime && is_vdso_clock(a))
    *result = vdso_clock_gettime(a, (void *)b);
  else if (number == SYS_gettimeofday && vdso_gettimeofday)
    *result = vdso_gettimeofday((void *)a, (void *)b);
  else if (number == SYS_time && vdso_time) *result = vdso_time((void *)a);
  else return false;
  return true;
}

static int hooked_clock_gettime(clockid_t clock, struct timespec *now) {
  return call_from_function(SYS_clock_gettime, clock, (long)now, 0, FLAG_VDSO);
}

static long hooked_getrandom(void *buffer, size_t size, unsigned flags, void *state, size_t room) {
  (void)state;
  if (room == SIZE_MAX) return -ENOSYS; /* asks how to set up the vDSO's own generator */
  return call_from_function(SYS_getrandom, (long)buffer, size, flags, FLAG_VDSO);
}

time_t hooked_time(time_t *now) { return call_from_function(SYS_time, (long)now, 0, 0, FLAG_VDSO); }

int hooked_gettimeofday(void *now, void *zone) {
  return call_from_function(SYS_gettimeofday, (long)now, (long)zone, 0, FLAG_VDSO);
}

static const Elf64_Phdr *find_segment(uintptr_t base, uint32_t type) {
  const Elf64_Ehdr *header = (void *)base;
  const Elf64_Phdr *segments = (void *)(base + header->e_phoff);
  for (int i = 0; i < header->e_phnum; i++)
    if (segments[i].p_type == type) return &segments[i];
  return NULL;
}

static uintptr_t find_dynamic(uintptr_t base, int64_t tag) {
  const Elf64_Phdr *segment = find_segment(base, PT_DYNAMIC);
  if (!segment) return 0;
  for (const Elf64_Dyn *entry = (void *)(base + segment->p_vaddr); entry->d_tag; entry++)
    if (entry->d_tag == tag) return base + entry->d_un.d_ptr;
  return 0;
}

static void *find_symbol(uintptr_t vdso, const char *name) {
  const Elf64_Sym *symbols = (void *)find_dynamic(vdso, DT_SYMTAB);
  const char *names = (void *)find_dynamic(vdso, DT_STRTAB);
  const uint32_t *hash = (void *)find_dynamic(vdso, DT_HASH);
  for (uint32_t i = 0; symbols && names && hash && i < hash[1]; i++) {
    const char *rest = after_prefix(names + symbols[i].st_name, name);
    if (rest && !*rest) return (void *)(vdso + symbols[i].st_value);
  }
  return NULL;
}

void find_vdso(uintptr_t vdso) {
  vdso_clock_gettime = find_symbol(vdso, "__vdso_clock_gettime");
  vdso_gettimeofday = find_symbol(vdso, "__vdso_gettimeofday");
  vdso_time = find_symbol(vdso, "__vdso_time");
  vdso_getrandom = find_symbol(vdso, "__vdso_getrandom");
}

static uintptr_t hook_for(uintptr_t function) {
  if (function == (uintptr_t)vdso_clock_gettime) return (uintptr_t)hooked_clock_gettime;
  if (function == (uintptr_t)vdso_gettimeofday) return (uintptr_t)hooked_gettimeofday;
  if (function == (uintptr_t)vdso_time) return (uintptr_t)hooked_time;
  return function == (uintptr_t)vdso_getrandom ? (uintptr_t)hooked_getrandom : function;
}

/* Returns the copy, or 0. None of its code is ever run. */
uintptr_t copy_vdso(uintptr_t vdso) {
  static _Alignas(PAGE) char copy[MAX_VDSO_BYTES];
  const Elf64_Phdr *whole = find_segment(vdso, PT_LOAD);
  const uint32_t *hash = (void *)find_dynamic(vdso, DT_HASH);
  if (!whole || !hash || whole->p_filesz > sizeof copy) return 0;
  memcpy(copy, (void *)vdso, whole->p_filesz);
  Elf64_Sym *symbols = (void *)find_dynamic((uintptr_t)copy, DT_SYMTAB);
  for (uint32_t i = 0; symbols && i < hash[1]; i++)
    if (ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC)
      symbols[i].st_value = hook_for(vdso + symbols[i].st_value) - (uintptr_t)copy;
  return (uintptr_t)copy;
}

/* Replaces each pointer of `old` in the loader's read-only data with its partner in `new`. */
static void replace(uintptr_t loader, void *const old[2], void *const new[2]) {
  const Elf64_Phdr *sealed = find_segment(loader, PT_GNU_RELRO);
  if (!sealed) return;
  uintptr_t start = loader + sealed->p_vaddr, end = start + sealed->p_memsz;
  uintptr_t first_page = start & ~(PAGE - 1), length = (end & ~(PAGE - 1)) - first_page;
  /* The loader may not have sealed it yet. Adding 0 to a word tells, and changes nothing. */
  uint32_t unused = 0, add_nothing = FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_LT, 0);
  bool is_sealed = has_started || kernel6(SYS_futex, (long)&unused, FUTEX_WAKE_OP_PRIVATE, 0, 0,
                                          first_page, add_nothing) < 0;
  if (is_sealed && kernel(SYS_mprotect, first_page, length, PROT_READ | PROT_WRITE) < 0) return;
  for (void **word = (void **)(start & ~7UL); (uintptr_t)(word + 1) <= end; word++)
    for (int i = 0; i < 2; i++)
      if (*word && *word == old[i]) *word = new[i];
  if (is_sealed) kernel(SYS_mprotect, first_page, length, PROT_READ);
}

void hook_vdso(uintptr_t loader, bool is_done) {
  has_started = is_done;
  hooked_loader = loader;
  replace(loader, (void *[]){vdso_clock_gettime, vdso_getrandom},
          (void *[]){hooked_clock_gettime, hooked_getrandom});
}

/* glibc set its generator up by what the hook told it, so getrandom has to stay with the hook. */
void unhook_vdso(void) {
  if (hooked_loader)
    replace(hooked_loader, (void *[]){hooked_clock_gettime, NULL},
            (void *[]){vdso_clock_gettime, NULL});
}
