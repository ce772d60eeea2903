/* How a runtime finds its collector, and what the injector and an injected runtime say to each
 * other. */
#pragma once
#include <stdint.h>
#include <sys/user.h>

#define MAX_CODE_RANGES 128
#define MEETING_SIGN 0x6332737200696e6aULL

/* What has become of a process, which the programs that it starts have to know. */
enum mark {
  MARK_OWN_ROOT = 1 << 0,   /* a path may not mean to it what it means to the collector */
  MARK_FILTERED = 1 << 1,   /* it has a seccomp filter */
  MARK_NO_SOCKETS = 1 << 2, /* and that filter punishes making one */
  MARK_NEXT_SPACE = 1 << 3, /* its children start in another pid namespace */
  MARK_LIMITED = 1 << 4,    /* it has limited its address space */
};

/* As text it is these numbers in hex, each followed by a colon. The collector gives the first ones
 * (app/c2sr/record/ring.py), and missing ones are 0. */
struct ticket {
  uint64_t socket, token;
  uint64_t pass;                                     /* see runtime/seccomp.c */
  uint64_t collector, ring_fd, store_fd, ring_inode; /* to fetch the ring through /proc */
  uint64_t space;                                    /* the number of its pid namespace */
  uint64_t marks;
  uint64_t root;                          /* differs after each chroot */
  uint64_t limit[2];                      /* of its address space, as it believes */
  uint64_t slot, pid, exec_id, path_hash; /* the execve that a new program completes */
};

/* What a runtime calls the collector's socket for. It sends the token, then this in 4 bytes, then
 * 4 more: for an introduction, its pid as the trace has it. */
enum errand { ERRAND_RING = 'r', ERRAND_INJECTION = 'i', ERRAND_INTRODUCTION = 'p' };

/* Follows ERRAND_INJECTION. The injector answers with one byte once it holds the thread. */
struct exec_request {
  uint64_t tid;
  struct ticket ticket;
};

enum injection_task {
  INJECT_PROGRAM, /* at its first instruction; the runtime starts it by itself */
  INJECT_PROCESS,
  INJECT_THREAD, /* each further thread of that process */
  INJECT_RELEASE,
};

enum injection_result {
  INJECTED,
  INJECTION_OURS,
  INJECTION_TAKEN,
  INJECTION_BUSY,
  INJECTION_FAILED
};

/* The runtime's entry point calls getpid with the address of this and MEETING_SIGN, once to have it
 * filled in and once when it is done. */
struct injection {
  uint64_t task, result;
  struct ticket ticket;
  struct user_regs_struct regs; /* what the thread goes on with */
  uint64_t mask;
  uint64_t in_call; /* `regs` will repeat a call that the stop interrupted */
  uint64_t host_pid, vdso, loader, capabilities; /* the last three from its auxiliary vector */
  uint64_t descriptors;                          /* none has a number as high as this */
  uint64_t ranges, range[MAX_CODE_RANGES][2];    /* mapped code */
};

/* Reads lower-case hex digits and the separator after them. */
static inline uint64_t parse_hex(const char **text) {
  uint64_t number = 0;
  for (; **text && **text != ':'; ++*text)
    number = number * 16 + (**text <= '9' ? **text - '0' : **text - 'a' + 10);
  if (**text) ++*text;
  return number;
}

union ticket_words {
  struct ticket ticket;
  uint64_t words[sizeof(struct ticket) / sizeof(uint64_t)];
};

static inline struct ticket parse_ticket(const char *text) {
  union ticket_words parsed;
  for (unsigned i = 0; i < sizeof parsed / sizeof *parsed.words; i++)
    parsed.words[i] = parse_hex(&text);
  return parsed.ticket;
}
