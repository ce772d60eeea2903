/* One thread under ptrace. */
#pragma once
#include <stdbool.h>
#include <sys/types.h>

#include "injection.h"

struct tracee {
  pid_t tid;
  struct user_regs_struct regs; /* what it goes on with */
  uint64_t mask;
  bool in_call; /* `regs` will repeat a call that the stop interrupted */
  bool was_told_to_stop;
};

bool tracee_seize(pid_t tid);
/* Returns the wait status of its next stop that is not for a signal, or -1 if it is gone. */
int tracee_await(pid_t tid);
/* Of a thread that has stopped: keeps its registers and mask, and blocks its signals. */
bool tracee_hold(struct tracee *tracee);
/* Has it make a call from the `syscall` instruction at `site`. */
long tracee_call(struct tracee *tracee, uint64_t site, long number, const uint64_t args[6]);
/* Runs the runtime's entry point. Except for INJECT_PROGRAM, `request` comes back changed. */
bool tracee_inject(struct tracee *tracee, int memory, uint64_t entry, struct injection *request);
void tracee_release(struct tracee *tracee);
