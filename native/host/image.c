#define _GNU_SOURCE
#include "image.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE 4096UL
#define VDSO_BYTES (2 * PAGE)
#define TELLING_BYTES 1024 /* the headers and the build's id */

static const char *file;
static const Elf64_Ehdr *header;
static const Elf64_Phdr *segments, *segments_end;

bool image_open(const char *path) {
  struct stat stat;
  int fd = open(path, O_RDONLY);
  if (fd < 0 || fstat(fd, &stat) < 0) return false;
  file = mmap(NULL, stat.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
  if (file == MAP_FAILED) return false;
  header = (const void *)file;
  segments = (const void *)(file + header->e_phoff);
  segments_end = segments + header->e_phnum;
  return true;
}

uint64_t image_at(int memory, uint64_t start) {
  char found[TELLING_BYTES];
  bool same = pread(memory, found, sizeof found, start) == sizeof found &&
              memcmp(found, file, sizeof found) == 0;
  return same ? start + header->e_entry : 0;
}

bool image_is_active(int memory, uint64_t entry) {
  int32_t distance;
  char active = 0;
  return pread(memory, &distance, sizeof distance, entry - sizeof distance) == sizeof distance &&
         pread(memory, &active, 1, entry + distance) == 1 && active;
}

/* The vDSO has one, for the clocks that it cannot read. */
static uint64_t find_syscall(int memory, uint64_t vdso) {
  char code[VDSO_BYTES];
  ssize_t size = pread(memory, code, sizeof code, vdso);
  const char *found = size > 0 ? memmem(code, size, "\x0f\x05", 2) : NULL;
  return found ? vdso + (found - code) : 0;
}

/* The runtime needs no symbol from anywhere else. */
static bool relocate(int memory, uint64_t base) {
  const Elf64_Shdr *sections = (const void *)(file + header->e_shoff);
  for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
    const Elf64_Rela *entries = (const void *)(file + section->sh_offset);
    for (size_t i = 0; section->sh_type == SHT_RELA && i < section->sh_size / sizeof *entries;
         i++) {
      uint64_t value = base + entries[i].r_addend;
      if (ELF64_R_TYPE(entries[i].r_info) == R_X86_64_RELATIVE &&
          pwrite(memory, &value, sizeof value, base + entries[i].r_offset) != sizeof value)
        return false;
    }
  }
  return true;
}

/* Code is mapped executable from the start, since a process may have forbidden making it so. */
uint64_t image_load(struct tracee *tracee, int memory, uint64_t vdso, uint64_t pass) {
  const uint64_t anonymous = MAP_PRIVATE | MAP_ANONYMOUS, site = find_syscall(memory, vdso);
  uint64_t size = 0, code_size = 0;
  for (const Elf64_Phdr *segment = segments; segment < segments_end; segment++) {
    if (segment->p_type == PT_LOAD) size = segment->p_vaddr + segment->p_memsz;
    if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W)) code_size = size;
  }
  if (!site) return 0;
  long base = tracee_call(tracee, site, SYS_mmap,
                          (uint64_t[6]){0, size, PROT_READ | PROT_WRITE, anonymous, -1, pass});
  uint64_t code[6] = {base, code_size, PROT_READ | PROT_EXEC, anonymous | MAP_FIXED, -1, pass};
  if (base < 0 || tracee_call(tracee, site, SYS_mmap, code) != base) return 0;
  for (const Elf64_Phdr *segment = segments; segment < segments_end; segment++)
    if (segment->p_type == PT_LOAD && pwrite(memory, file + segment->p_offset, segment->p_filesz,
                                             base + segment->p_vaddr) != (ssize_t)segment->p_filesz)
      return 0;
  return relocate(memory, base) ? base + header->e_entry : 0;
}
