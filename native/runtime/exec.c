/* Carries the runtime across execve, whatever environment the program passes on. Two variables go
 * at its end, and preload.c takes them off again before the new program can see them. */
#include "runtime.h"

#include <linux/limits.h>

#define TICKET_BYTES 160
#define MAX_VARIABLE_BYTES (32 * PAGE)

/* The space is kept for the next time: after vfork it is the parent's, and we cannot free it. */
static void *reserve(struct thread *thread, size_t size) {
  if (size > thread->exec_space_bytes) {
    if (thread->exec_space) kernel(SYS_munmap, thread->exec_space, thread->exec_space_bytes);
    thread->exec_space = allocate(size);
    thread->exec_space_bytes = thread->exec_space ? size : 0;
  }
  return thread->exec_space;
}

/* Counts the variables and finds the program's own preload. Returns -1 on a bad pointer. */
static long survey(char *const *env, const char **preload) {
  for (long count = 0; env; count++) {
    if (!readable((uint64_t)&env[count], sizeof *env)) return -1;
    if (!env[count]) return count;
    if (readable_length((uint64_t)env[count], MAX_VARIABLE_BYTES) < 0) return -1;
    const char *value = after_prefix(env[count], PRELOAD_VARIABLE);
    if (value) *preload = value;
  }
  return 0;
}

/* Returns `env` itself if it is unusable: the kernel then gives the proper error. */
static char *const *inject(struct thread *thread, char *const *env, const char *path) {
  const char *preload = "";
  long count = survey(env, &preload);
  if (count < 0 || LOAD(ring->closed)) return env;
  size_t list_bytes = (count + 3) * sizeof *env;
  char **list = reserve(thread, list_bytes + RING_PATH_BYTES + strlen(preload) + 2 * TICKET_BYTES);
  if (!list) return env;
  memcpy(list, env, count * sizeof *env);

  /* The loader heeds the last LD_PRELOAD, so the program's own can stay where it is. */
  char *text = list[count] = (char *)list + list_bytes;
  text = append_text(append_text(text, PRELOAD_VARIABLE), ring->runtime_path);
  text = append_text(append_text(text, ":"), preload) + 1;

  struct ticket next = ticket;
  next.slot = thread->slot;
  next.pid = thread->pid;
  next.exec_id = thread->call.record.id;
  next.path_hash = thread->call.number == SYS_execve ? hash_text(path) : 0;
  append_ticket(append_text(list[count + 1] = text, RUNTIME_VARIABLE), &next);
  list[count + 2] = NULL;
  return list;
}

long run_exec(struct thread *thread) {
  struct call *call = &thread->call;
  int position = find_argument(call, CAPTURE_PATH), dirfd = dirfd_of(call, position);
  const char *path = (const char *)call->args[position];
  if (readable_length((uint64_t)path, PATH_MAX) >= 0) {
    struct file_use *program = &call->files[SIDE_TARGET];
    bool fresh = snapshot_program(thread, call->record.id, dirfd, path, program);
    look(thread, call->record.id, dirfd, path, program->stat.st_ino);
    program->changed = program->regular;
    /* A program that we cannot follow would not wait for us before it deletes itself. */
    if (fresh) await_looks();
    uint64_t *env = &call->args[position + 2];
    *env = (uint64_t)inject(thread, (char *const *)*env, path);
  }
  log_intent(thread);
  signals_before_exec(thread);
  long result = gate(thread, call->number, call->args);
  signals_after_failed_exec(thread);
  log_result(thread, call->record.id, result);
  return result;
}
