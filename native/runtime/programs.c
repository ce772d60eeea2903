/* Works out, before an execve, how the runtime can get into the program that it will start. */
#include "runtime.h"

#include <elf.h>
#include <linux/prctl.h>
#include <unistd.h>

#define MAX_INTERPRETERS 5 /* the kernel's limit */
#define SCRIPT_LINE_BYTES 256
#define GLIBC_LOADER "ld-linux-x86-64.so.2"
#define SANITIZER "libasan.so"

static bool ends_with(const char *text, const char *end) {
  return strlen(text) >= strlen(end) && after_prefix(text + strlen(text) - strlen(end), end);
}

/* The loader ignores LD_PRELOAD in such a program, and a tracer would cost it its privileges. */
static bool gains_privileges(int fd, const struct stat *stat) {
  uint32_t user[3] = {0}, group[3] = {0};
  kernel(SYS_getresuid, &user[0], &user[1], &user[2]);
  kernel(SYS_getresgid, &group[0], &group[1], &group[2]);
  bool sets_user = stat->st_mode & S_ISUID;
  bool sets_group = (stat->st_mode & S_ISGID) && (stat->st_mode & S_IXGRP);
  bool capable = user[0] && kernel(SYS_fgetxattr, fd, "security.capability", 0, 0) > 0;
  if ((sets_user || sets_group || capable) && kernel(SYS_prctl, PR_GET_NO_NEW_PRIVS) == 1)
    sets_user = sets_group = capable = false;
  return capable || (sets_user ? stat->st_uid : user[1]) != user[0] ||
         (sets_group ? stat->st_gid : group[1]) != group[0];
}

static bool read_at(int fd, void *into, size_t size, uint64_t offset) {
  return kernel(SYS_pread64, fd, into, size, offset) == (long)size;
}

/* AddressSanitizer ends a program in which it is not the first library, as it names itself first.
 */
static bool must_load_first(int fd, const Elf64_Phdr *dynamic, const Elf64_Phdr *first,
                            char *space) {
  const Elf64_Dyn *entries = (void *)space;
  size_t count = MIN(dynamic->p_filesz, PAGE) / sizeof *entries;
  char name[sizeof SANITIZER] = {0};
  if (!read_at(fd, space, count * sizeof *entries, dynamic->p_offset)) return false;
  for (size_t i = 0; i < count && entries[0].d_tag == DT_NEEDED; i++)
    if (entries[i].d_tag == DT_STRTAB)
      read_at(fd, name, sizeof name - 1,
              entries[i].d_un.d_ptr - first->p_vaddr + first->p_offset + entries[0].d_un.d_val);
  return after_prefix(name, SANITIZER);
}

/* `head` is the file's first page, and has another after it. */
static bool takes_preload(int fd, char *head) {
  const Elf64_Ehdr *header = (void *)head;
  if (header->e_phoff > PAGE || header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > PAGE)
    return false;
  const Elf64_Phdr *segments = (void *)(head + header->e_phoff), *dynamic = NULL, *first = NULL;
  bool has_loader = false;
  for (const Elf64_Phdr *segment = segments; segment < segments + header->e_phnum; segment++) {
    if (segment->p_type == PT_DYNAMIC) dynamic = segment;
    if (segment->p_type == PT_LOAD && !first) first = segment;
    if (segment->p_type != PT_INTERP || segment->p_filesz >= PAGE) continue;
    head[PAGE + segment->p_filesz] = 0;
    has_loader = read_at(fd, head + PAGE, segment->p_filesz, segment->p_offset) &&
                 ends_with(head + PAGE, GLIBC_LOADER);
  }
  return has_loader && !(dynamic && first && must_load_first(fd, dynamic, first, head + PAGE));
}

static void find_interpreter(const char *head, char *path) {
  const char *at = head + 2, *end = head + SCRIPT_LINE_BYTES - 1;
  while (at < end && (*at == ' ' || *at == '\t')) at++;
  while (at < end && *at && *at != ' ' && *at != '\t' && *at != '\n') *path++ = *at++;
  *path = 0;
}

/* A loader that cannot open the runtime says so on the program's standard error. The new program
 * may have fewer rights than this one, which is what faccessat goes by. */
static bool can_load_runtime(void) {
  struct stat stat = {0};
  int fd = kernel(SYS_faccessat, AT_FDCWD, ring->runtime_path, R_OK) < 0
               ? -1
               : open_to_read(AT_FDCWD, ring->runtime_path);
  if (fd < 0) return false;
  kernel(SYS_fstat, fd, &stat);
  kernel(SYS_close, fd);
  return stat.st_size == ring->runtime_bytes;
}

/* Returns why the program cannot be followed, if so. Otherwise it takes LD_PRELOAD or an injection.
 */
enum reason inspect_program(struct thread *thread, int dirfd, const char *path, bool *preloads) {
  char *head = thread->scratch, next[SCRIPT_LINE_BYTES];
  enum reason reason = REASON_NONE;
  bool is_script = true;
  *preloads = true;
  if (!path[0]) {
    append_number(append_text(next, "/proc/thread-self/fd/"), dirfd, 10);
    path = next;
  }
  for (int depth = 0; is_script && depth <= MAX_INTERPRETERS; depth++) {
    struct stat stat = {0};
    if (kernel(SYS_newfstatat, dirfd, path, &stat, 0) < 0 || !S_ISREG(stat.st_mode)) break;
    int fd = open_to_read(dirfd, path);
    memset(head, 0, PAGE);
    kernel(SYS_pread64, fd, head, PAGE, 0);
    const Elf64_Ehdr *header = (void *)head;
    bool is_elf = same_bytes(head, ELFMAG, SELFMAG);
    is_script = after_prefix(head, "#!");
    if (is_script) find_interpreter(head, next);
    else if (gains_privileges(fd, &stat)) reason = REASON_PRIVILEGED;
    else if (is_elf && (head[EI_CLASS] != ELFCLASS64 || header->e_machine != EM_X86_64))
      reason = REASON_NOT_64_BIT;
    else if (is_elf) *preloads = takes_preload(fd, head);
    if (fd >= 0) kernel(SYS_close, fd);
    dirfd = AT_FDCWD;
    path = next;
  }
  *preloads = *preloads && can_load_runtime();
  return reason;
}
