/* The way in through LD_PRELOAD, before any other library's constructor. */
#include "runtime.h"

#include <link.h>

#define EXPORTED __attribute__((visibility("default")))

/* Both are the glibc loader's. Under another loader they are absent, and so are the constructor's
 * arguments: the program then runs unrecorded, and its execve becomes a gap. */
extern void *__libc_stack_end __attribute__((weak));
#pragma weak _r_debug

/* The loader binds these two straight to the vDSO, so the runtime exports its own. */
EXPORTED time_t time(time_t *now) { return hooked_time(now); }
EXPORTED int gettimeofday(void *now, void *zone) { return hooked_gettimeofday(now, zone); }
EXPORTED int __gettimeofday(void *now, void *zone) __attribute__((alias("gettimeofday")));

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
  main_process.ticket = parse_ticket(variable);
  hide_variables(&env[count - 2]);
  struct thread *thread = start_program((uint64_t *)&env[count + 1], argc ? argv[0] : NULL, true);
  if (!thread) return;
  hook_vdso(_r_debug.r_ldbase, true);
  note_loaded(thread, "/etc/ld.so.cache");
  for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
    if (!map->l_name[0] || map->l_ld == _DYNAMIC || after_prefix(map->l_name, "linux-vdso"))
      continue;
    note_loaded(thread, map->l_name);
    allow_patches_in(map->l_addr);
  }
  finish_start(thread);
}
