/* Clocks and randomness that never enter the kernel. glibc's loader keeps pointers to the vDSO's
 * functions, which we replace. It binds time and gettimeofday straight to the vDSO, so for those
 * two the runtime exports its own. */
#include "runtime.h"

#include <elf.h>
#include <sys/mman.h>

#define EXPORTED __attribute__((visibility("default")))

static int hooked_clock_gettime(clockid_t clock, struct timespec *now) {
  return call_from_function(SYS_clock_gettime, clock, (long)now, 0, FLAG_VDSO);
}

static long hooked_getrandom(void *buffer, size_t size, unsigned flags, void *state, size_t room) {
  (void)state;
  if (room == SIZE_MAX) return -ENOSYS; /* asks how to set up the vDSO's own generator */
  return call_from_function(SYS_getrandom, (long)buffer, size, flags, FLAG_VDSO);
}

EXPORTED time_t time(time_t *now) {
  return call_from_function(SYS_time, (long)now, 0, 0, FLAG_VDSO);
}

EXPORTED int gettimeofday(void *now, void *zone) {
  return call_from_function(SYS_gettimeofday, (long)now, (long)zone, 0, FLAG_VDSO);
}

EXPORTED int __gettimeofday(void *now, void *zone) __attribute__((alias("gettimeofday")));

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

void hook_vdso(uintptr_t vdso, uintptr_t loader) {
  vdso_clock_gettime = find_symbol(vdso, "__vdso_clock_gettime");
  void *vdso_getrandom = find_symbol(vdso, "__vdso_getrandom");
  const Elf64_Phdr *sealed = find_segment(loader, PT_GNU_RELRO);
  if (!sealed) return;
  uintptr_t start = loader + sealed->p_vaddr, end = start + sealed->p_memsz;
  uintptr_t first_page = start & ~(PAGE - 1), length = (end & ~(PAGE - 1)) - first_page;
  if (kernel(SYS_mprotect, first_page, length, PROT_READ | PROT_WRITE) < 0) return;
  for (void **word = (void **)(start & ~7UL); (uintptr_t)(word + 1) <= end; word++) {
    if (*word && *word == (void *)vdso_clock_gettime) *word = hooked_clock_gettime;
    if (*word && *word == vdso_getrandom) *word = hooked_getrandom;
  }
  kernel(SYS_mprotect, first_page, length, PROT_READ);
}
