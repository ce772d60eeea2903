/* Starts the runtime in a new program, whether the loader brought it or the injector. */
#include "hooks.h"

#include <asm/hwcap2.h>
#include <elf.h>

uint64_t *find_auxiliary(uint64_t *vector, uint64_t type) {
  for (; vector[0] != AT_NULL; vector += 2)
    if (vector[0] == type) return vector;
  return NULL;
}

static uint64_t auxiliary_value(uint64_t *vector, uint64_t type) {
  const uint64_t *entry = find_auxiliary(vector, type);
  return entry ? entry[1] : 0;
}

/* The kernel and the loader opened these before we were there to see it. */
void note_loaded(struct thread *thread, const char *path) {
  uint64_t id = main_process.ticket.exec_id;
  struct file_use file;
  if (!id) return;
  snapshot_program(thread, id, AT_FDCWD, path, &file);
  look(thread, id, AT_FDCWD, path, file.stat.st_ino);
  if (!file.regular) return;
  log_note(thread, NOTE_LOADED, id);
  log_part(thread, 0, 0, path, strlen(path));
  log_part(thread, PART_STAT, SIDE_TARGET, &file.stat, sizeof file.stat);
  log_commit(thread);
}

static bool is_same_file(const char *path, const struct stat *other) {
  struct stat stat = {0};
  return kernel(SYS_newfstatat, AT_FDCWD, path, &stat, 0) == 0 && stat.st_dev == other->st_dev &&
         stat.st_ino == other->st_ino;
}

/* For a script, the kernel put the interpreter's path first. */
static void note_interpreter(struct thread *thread, const char *executed, const char *first) {
  struct stat running = {0};
  if (!first || same_bytes(first, executed, strlen(executed) + 1)) return;
  kernel(SYS_newfstatat, AT_FDCWD, "/proc/self/exe", &running, 0);
  if (!is_same_file(executed, &running) && is_same_file(first, &running))
    note_loaded(thread, first);
}

static void allow_segments(const Elf64_Phdr *segments, size_t count, uint64_t shift) {
  for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++)
    if (segment->p_type == PT_LOAD && segment->p_flags == (PF_R | PF_X))
      allow_patches(shift + segment->p_vaddr, shift + segment->p_vaddr + segment->p_filesz);
  keys_hook(segments, count, shift);
}

/* `image` is where a shared object's header is mapped. */
void allow_patches_in(uint64_t image) {
  const Elf64_Ehdr *header = (void *)image;
  if (readable(image, PAGE) && same_bytes(header, ELFMAG, SELFMAG) &&
      header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) <= PAGE)
    allow_segments((void *)(image + header->e_phoff), header->e_phnum, image);
}

/* Returns the path of the program's loader, if it has one. */
static const char *allow_patches_in_program(uint64_t *auxiliary) {
  const Elf64_Phdr *segments = (void *)auxiliary_value(auxiliary, AT_PHDR);
  size_t count = auxiliary_value(auxiliary, AT_PHNUM);
  const Elf64_Ehdr *header = (void *)((uint64_t)segments & ~(PAGE - 1));
  if (!readable((uint64_t)segments, count * sizeof *segments + 1)) return NULL;
  if (!same_bytes(header, ELFMAG, SELFMAG)) return NULL;
  uint64_t shift = auxiliary_value(auxiliary, AT_ENTRY) - header->e_entry, loader = 0;
  allow_segments(segments, count, shift);
  for (size_t i = 0; i < count; i++)
    if (segments[i].p_type == PT_INTERP) loader = shift + segments[i].p_vaddr;
  return readable_length(loader, PAGE) > 0 ? (const char *)loader : NULL;
}

/* With the ticket of `main_process`. Returns NULL if the program has to run unrecorded. */
struct thread *start_program(uint64_t *auxiliary, const char *first_argument, bool preloaded) {
  struct ticket *ticket = &main_process.ticket;
  uint64_t *vdso = find_auxiliary(auxiliary, AT_SYSINFO_EHDR);
  if (vdso) find_vdso(vdso[1]);
  if (!attach()) return NULL;
  /* An unrecorded program in between may have passed on a ticket that was meant for itself. */
  const char *executed = (const char *)auxiliary_value(auxiliary, AT_EXECFN);
  bool ours = ticket->pid == (uint64_t)kernel(SYS_getpid) &&
              (!ticket->path_hash || ticket->path_hash == hash_text(executed));
  if (!ours) ticket->exec_id = 0;
  if (auxiliary_value(auxiliary, AT_HWCAP2) & HWCAP2_FSGSBASE) bases_start();
  struct thread *thread = first_thread(ours ? (int)ticket->slot : -1);
  if (!thread) return NULL;
  if (vdso && !(vdso[1] = copy_vdso(vdso[1]))) vdso[0] = AT_IGNORE;
  signals_start(thread);
  arm_dispatch(thread);
  note_interpreter(thread, executed, first_argument);
  const char *loader = allow_patches_in_program(auxiliary);
  if (loader && !preloaded) {
    note_loaded(thread, loader);
    allow_patches_in(auxiliary_value(auxiliary, AT_BASE));
  }
  return thread;
}

void finish_start(struct thread *thread) {
  thread->call.number = SYS_execve;
  if (main_process.ticket.exec_id) log_result(thread, main_process.ticket.exec_id, 0);
}
