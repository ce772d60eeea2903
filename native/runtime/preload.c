/* Starts the runtime in a new program, before any other library's constructor. */
#include "runtime.h"

#include <link.h>

/* Both are the glibc loader's. Under another loader they are absent, and so are the constructor's
 * arguments: the program then runs unrecorded, and its execve becomes a gap. */
extern void *__libc_stack_end __attribute__((weak));
#pragma weak _r_debug

static uint64_t *find_auxiliary(uint64_t *vector, uint64_t type) {
  for (; vector[0] != AT_NULL; vector += 2)
    if (vector[0] == type) return vector;
  return NULL;
}

/* The kernel and the loader opened these before we were there to see it. */
static void note_loaded(struct thread *thread, const char *path) {
  struct file_use file;
  snapshot_program(thread, ticket.exec_id, AT_FDCWD, path, &file);
  look(thread, ticket.exec_id, AT_FDCWD, path, file.stat.st_ino);
  if (!file.regular) return;
  log_note(thread, NOTE_LOADED, ticket.exec_id);
  log_part(thread, 0, 0, path, strlen(path));
  log_part(thread, PART_STAT, SIDE_TARGET, &file.stat, sizeof file.stat);
  log_commit(thread);
}

static bool is_same_file(const char *one, const char *other) {
  struct stat a = {0}, b = {0};
  return kernel(SYS_stat, one, &a) == 0 && kernel(SYS_stat, other, &b) == 0 &&
         a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static void note_image(struct thread *thread, const char *executed, const char *first_argument) {
  /* For a script, the kernel put the interpreter's path first. */
  if (first_argument && !is_same_file(executed, "/proc/self/exe") &&
      is_same_file(first_argument, "/proc/self/exe"))
    note_loaded(thread, first_argument);
  note_loaded(thread, "/etc/ld.so.cache");
  for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next)
    if (map->l_name[0] && map->l_ld != _DYNAMIC) note_loaded(thread, map->l_name);
}

/* The two freed slots become an ignored entry, so the auxiliary vector still follows the list. */
static void hide_variables(char **last_two) {
  memset(last_two[0], 0, strlen(last_two[0]));
  memset(last_two[1], 0, strlen(last_two[1]));
  last_two[0] = NULL;
  last_two[1] = (char *)AT_IGNORE;
}

__attribute__((constructor)) static void start(int argc, char **argv, char **env) {
  if (!&__libc_stack_end || !&_r_debug) return;
  size_t count = 0;
  while (env[count]) count++;
  const char *variable = count < 2 ? NULL : after_prefix(env[count - 1], RUNTIME_VARIABLE);
  if (!variable || !after_prefix(env[count - 2], PRELOAD_VARIABLE)) return;
  uint64_t *auxiliary = (uint64_t *)&env[count + 1];
  bool attached = attach(variable);
  hide_variables(&env[count - 2]);
  if (!attached) return;

  /* An unrecorded program in between may have passed on a ticket that was meant for itself. */
  const char *executed = (const char *)find_auxiliary(auxiliary, AT_EXECFN)[1];
  bool ours = ticket.pid == (uint64_t)kernel(SYS_getpid) &&
              (!ticket.path_hash || ticket.path_hash == hash_text(executed));
  struct thread *thread = first_thread(ours ? (int)ticket.slot : -1);
  if (!thread) return;

  uint64_t *vdso = find_auxiliary(auxiliary, AT_SYSINFO_EHDR);
  if (vdso) {
    hook_vdso(vdso[1], _r_debug.r_ldbase);
    vdso[0] = AT_IGNORE; /* a program that looks for the vDSO itself now asks the kernel */
  }
  signals_start(thread);
  arm_dispatch();
  if (ours) {
    note_image(thread, executed, argc ? argv[0] : NULL);
    thread->call.number = SYS_execve;
    log_result(thread, ticket.exec_id, 0);
  }
}
