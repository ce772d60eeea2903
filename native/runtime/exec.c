/* Carries the runtime across execve, whatever environment the program passes on. Two variables go
 * at its end, and preload.c takes them off again before the new program can see them. Where no
 * loader would heed them, the collector's injector holds the thread as the new program starts. */
#include "runtime.h"

#include <linux/limits.h>
#include <linux/prctl.h>
#include <sys/socket.h>

#define TICKET_BYTES (sizeof RUNTIME_VARIABLE + sizeof(struct ticket) / 8 * 17)
#define MAX_VARIABLE_BYTES (32 * PAGE)

struct survey {
  long count; /* -1 on a bad pointer, for which the kernel then gives the proper error */
  const char *preload;
  bool has_ticket;
};

static struct survey survey(char *const *env) {
  struct survey found = {0, "", false};
  for (; env; found.count++) {
    char *const *variable = &env[found.count];
    if (!readable((uint64_t)variable, sizeof *env)) return (struct survey){-1, "", false};
    if (!*variable) break;
    if (readable_length((uint64_t)*variable, MAX_VARIABLE_BYTES) < 0)
      return (struct survey){-1, "", false};
    const char *value = after_prefix(*variable, PRELOAD_VARIABLE);
    if (value) found.preload = value;
    found.has_ticket = after_prefix(*variable, RUNTIME_VARIABLE);
  }
  return found;
}

static char *const *with_variables(struct thread *thread, char *const *env,
                                   const struct survey *found, const struct ticket *next) {
  size_t list_bytes = (found->count + 3) * sizeof *env;
  size_t text_bytes = RING_PATH_BYTES + strlen(found->preload) + 2 * TICKET_BYTES;
  char **list = reserve(thread, list_bytes + text_bytes);
  if (!list) return env;
  memcpy(list, env, found->count * sizeof *env);

  /* The loader heeds the last LD_PRELOAD, so the program's own can stay where it is. */
  char *text = list[found->count] = (char *)list + list_bytes;
  text = append_text(append_text(text, PRELOAD_VARIABLE), ring->runtime_path);
  text = append_text(append_text(text, ":"), found->preload) + 1;
  append_ticket(append_text(list[found->count + 1] = text, RUNTIME_VARIABLE), next);
  list[found->count + 2] = NULL;
  return list;
}

static bool hears_from(int socket) {
  char byte;
  long got;
  do got = kernel(SYS_read, socket, &byte, 1);
  while (got == -EINTR);
  return got == 1;
}

/* Returns the connection to an injector that holds this thread, or -1. */
static int call_injector(const struct ticket *next) {
  struct exec_request request = {kernel(SYS_gettid), *next};
  int socket = call_collector(next, ERRAND_INJECTION);
  if (socket < 0) return -1;
  /* Where Yama restricts ptrace, this allows the collector's children. */
  if (next->collector && !next->space) kernel(SYS_prctl, PR_SET_PTRACER, next->collector);
  if (kernel(SYS_sendto, socket, &request, sizeof request, MSG_NOSIGNAL) > 0 && hears_from(socket))
    return socket;
  kernel(SYS_close, socket);
  return -1;
}

static void dismiss_injector(int socket) {
  kernel(SYS_sendto, socket, "", 1, MSG_NOSIGNAL);
  hears_from(socket);
  kernel(SYS_close, socket);
}

/* Returns the connection to an injector, if one is needed. */
static int arrange(struct thread *thread, int dirfd, int position) {
  struct call *call = &thread->call;
  const char *path = (const char *)call->args[position];
  uint64_t *env = &call->args[position + 2];
  struct survey found = survey((char *const *)*env);
  bool preloads = false;
  call->reason =
      found.has_ticket ? REASON_OTHER_RECORDER : inspect_program(thread, dirfd, path, &preloads);
  if (call->reason || found.count < 0) return -1;
  struct ticket next = thread->process->ticket;
  next.slot = thread->slot;
  next.pid = kernel(SYS_getpid);
  next.exec_id = call->record.id;
  next.path_hash = call->number == SYS_execve ? hash_text(path) : 0;
  if (preloads) {
    *env = (uint64_t)with_variables(thread, (char *const *)*env, &found, &next);
    return -1;
  }
  int injector = call_injector(&next);
  if (injector < 0) call->reason = REASON_NOT_INJECTED;
  return injector;
}

long run_exec(struct thread *thread) {
  struct call *call = &thread->call;
  struct file_use *program = &call->files[SIDE_TARGET];
  struct stat stat = {0};
  int position = find_argument(call, CAPTURE_PATH), dirfd = dirfd_of(call, position), injector = -1;
  const char *path = (const char *)call->args[position];
  bool has_path = readable_length((uint64_t)path, PATH_MAX) >= 0;
  /* A search of PATH makes many calls that cannot work. */
  bool may_work = has_path && kernel(SYS_newfstatat, dirfd, path, &stat, AT_EMPTY_PATH) == 0;
  if (may_work) mappings_report(thread, 0, UINT64_MAX, MOMENT_UNMAPPED);
  call->record.id = take_id();
  call->record.time = read_clock(CLOCK_REALTIME);
  bool fresh = may_work && snapshot_program(thread, call->record.id, dirfd, path, program);
  if (has_path) look(thread, call->record.id, dirfd, path, stat.st_ino);
  program->changed = program->regular;
  if (program->regular) injector = arrange(thread, dirfd, position);
  /* A program that we cannot follow would not wait for us before it deletes itself. */
  if (fresh) await_looks();
  log_unfinished(thread);
  signals_before_exec(thread);
  long result = gate(thread, call->number, call->args);
  signals_after_failed_exec(thread);
  if (injector >= 0) dismiss_injector(injector);
  log_result(thread, call->record.id, result);
  if (may_work) mappings_report(thread, 0, UINT64_MAX, MOMENT_MAPPED);
  return result;
}
