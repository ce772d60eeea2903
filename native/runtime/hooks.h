/* Hooks on a library's exported functions (hooks.c), and the secrets of TLS that they fetch. */
#pragma once
#include "runtime.h"

#include <elf.h>

#pragma GCC visibility push(hidden)

/* A program or a library that is mapped, and that no thread has entered yet. */
struct object {
  uint64_t shift;
  const Elf64_Dyn *dynamic;
  const Elf64_Phdr *segments;
  size_t count;
  struct hook_stub *next_stub; /* in a page near the code */
};

/* The registers that a function may change. A handler's caller gets them back, with `result`. */
struct hooked_call {
  uint64_t result, args[6], scratch[2];
  const uint64_t frame, hook, caller;
};

typedef uint64_t any_function(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);

struct hook;
typedef void hook_handler(const struct hook *hook, struct hooked_call *call);

struct hook {
  hook_handler *handler;  /* hook_entry.S reads this */
  any_function *original; /* the function as it was */
  const void *given[3];   /* for the handler */
};

const Elf64_Phdr *code_segment(const struct object *object, uint64_t address);
void *find_export(const struct object *object, const char *name);
/* Returns the function as it was, or NULL if there is none or it cannot be hooked. */
any_function *hook_export(struct object *object, const char *name, struct hook hook);
uint64_t call_original(const struct hook *hook, const struct hooked_call *call);
void enter_hook(void);

/* patch.c */
void *map_near(const void *site, uint64_t below, size_t size);

/* keys.c */
void keys_hook(const Elf64_Phdr *segments, size_t count, uint64_t shift);
bool keys_divert(struct thread *thread);
void keys_after(struct thread *thread);

#pragma GCC visibility pop
