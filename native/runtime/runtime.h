/* The runtime lives inside the target. Its rules:
 *
 * - No libc, no TLS, no vector registers, and no descriptor left open.
 * - No policy. It reports calls and, on a stage, does what the supervisor answers.
 * - The program's signal handlers never run while a thread is in here (see signals.c), so nothing
 *   needs to be re-entrant and a finished call is logged before a handler can jump away.
 * - A pointer from the program is probed with readable(), unless the kernel has just accepted it.
 */
#pragma once
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>

#include "layout.h"
#include "ring.h"
#include "syscall_table.h"

#pragma GCC visibility push(hidden)

#define PAGE 4096UL
#define SECOND 1000000000L
#define MILLISECOND 1000000L
#define SIGNAL_COUNT 64
#define SIGNAL_BIT(number) (1ULL << ((number) - 1))
#define MASK_BYTES 8
#define SCRATCH_BYTES (4 * PAGE)
#define RUNTIME_VARIABLE "C2SR_RUNTIME="
#define PRELOAD_VARIABLE "LD_PRELOAD="
#define MIN(a, b) ((a) < (b) ? (a) : (b))

struct kernel_sigaction {
  void *handler;
  uint64_t flags;
  void (*restorer)(void);
  uint64_t mask;
};

struct handlers {
  struct kernel_sigaction of[SIGNAL_COUNT + 1];
};

/* A regular file that a call reads or writes. */
struct file_use {
  int fd;
  bool regular, changed;
  int64_t offset;
  struct stat stat;
};

struct call {
  struct record record; /* keeps the arguments as the program gave them */
  uint64_t args[6];     /* as the kernel gets them */
  long number;
  const struct syscall_row *row;
  uint32_t room;    /* the length that the program allowed for an address or option */
  int64_t range[2]; /* on a stage: the offset and length that a read asks for */
  bool on_file;
  uint32_t *lock;
  struct file_use files[SIDE_BEFORE + 1];
  uint64_t mask, mask_argument[2], deadline[4], address[4]; /* copies that `args` may point to */
};

struct thread {
  greg_t regs[NGREG];     /* the program's, at its call */
  volatile uint32_t busy; /* inside the runtime */
  volatile uint32_t held; /* all signals are blocked until the runtime is left */
  uint64_t resume_mask;
  uint64_t frame_mask; /* what a handler returns to, after it interrupted sigsuspend or the like */
  bool has_frame_mask, sigsys_blocked, sigsys_pending;
  siginfo_t sigsys_info;
  struct handlers *handlers, own_handlers;
  int pid, tid, slot;
  struct call call;
  struct record draft;
  int64_t clock_shift[2]; /* the program's clocks minus the kernel's: CLOCK_REALTIME, _MONOTONIC */
  void *exec_space;
  size_t exec_space_bytes;
  char scratch[SCRATCH_BYTES];
};

/* How a new program image finds the collector, and which execve it completes. */
struct ticket {
  uint64_t socket, token, slot, pid, exec_id, path_hash;
};

extern struct ring *ring;
extern bool on_stage;
extern struct ticket ticket;

static inline long kernel6(long number, long a, long b, long c, long d, long e, long f) {
  register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
}
#define KERNEL(number, a, b, c, d, e, f, ...)                                                      \
  kernel6(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define kernel(...) KERNEL(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

static inline bool failed(long result) { return result < 0 && result > -4096; }

/* entry.S */
extern char gate_check[], gate_done[], gate_restart[], leave_end[];
void enter_runtime(void);
_Noreturn void leave_runtime(struct thread *thread);
long gate(struct thread *thread, long number, const uint64_t args[6]);
long clone_gate(struct thread *child, long number, const uint64_t args[6]);
_Noreturn void exit_gate(long number, long status, uint64_t *owner);
void return_from_signal(void);

/* support.c */
void *memcpy(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
size_t strlen(const char *text);
const char *after_prefix(const char *text, const char *prefix);
char *append_text(char *to, const char *text);
char *append_number(char *to, uint64_t number, unsigned base);
uint64_t parse_hex(const char **text);
uint64_t hash_text(const char *text);
bool readable(uint64_t address, size_t size);
long readable_length(uint64_t address, size_t limit);
void *allocate(size_t size);

/* attach.c */
bool attach(const char *variable);
char *append_ticket(char *to, const struct ticket *next);

/* threads.c */
struct thread *first_thread(int slot);
struct thread *current_thread(void);
void arm_dispatch(void);
long run_clone(struct thread *thread);
_Noreturn void start_child(struct thread *child);
_Noreturn void run_exit(struct thread *thread);

/* signals.c */
void signals_start(struct thread *thread);
void signals_reset(struct thread *thread);
void signals_hold(struct thread *thread);
void signals_release(struct thread *thread);
void signals_before_exec(struct thread *thread);
void signals_after_failed_exec(struct thread *thread);
long run_sigaction(struct thread *thread);
long run_sigprocmask(struct thread *thread);
long run_with_mask(struct thread *thread);

/* log.c */
uint64_t take_id(void);
void log_begin(struct thread *thread, const struct record *record);
void log_note(struct thread *thread, enum note note, uint64_t id);
void log_part(struct thread *thread, int tag, int index, const void *data, size_t size);
void log_commit(struct thread *thread);
void log_result(struct thread *thread, uint64_t id, long result);
bool await_change(uint32_t *word, uint32_t seen);

/* capture.c */
int find_argument(const struct call *call, enum capture capture);
void capture_room(struct call *call);
void capture_inputs(struct thread *thread, bool with_strings);
void capture_outputs(struct thread *thread);

/* paths.c */
void look(struct thread *thread, uint64_t id, int dirfd, const char *path, uint64_t outcome);
void look_at_paths(struct thread *thread);
void look_before_change(struct thread *thread);
void ask_snapshot(struct thread *thread, uint64_t id, int dirfd, const char *path,
                  const struct file_use *file, uint64_t length);
void await_looks(void);
int dirfd_of(const struct call *call, int path_argument);

/* versions.c */
bool is_stream_file(const struct stat *stat);
bool same_content(const struct stat *stat);
bool same_version(const struct stat *stat);
bool has_snapshot(const struct stat *stat);
void set_version(const struct stat *stat, bool snapshot);
void lock_file(struct thread *thread, const struct stat *stat);
void unlock_file(struct thread *thread);

/* files.c */
void files_before(struct thread *thread);
void files_after(struct thread *thread);
void files_log(struct thread *thread);
int64_t offset_of(const struct call *call, enum side side, int64_t moved);
bool snapshot_program(struct thread *thread, uint64_t id, int dirfd, const char *path,
                      struct file_use *file);

/* dispatch.c */
_Noreturn void dispatch(struct thread *thread);
long call_from_function(long number, long a, long b, long c, uint16_t flags);
void log_call(struct thread *thread);
void log_intent(struct thread *thread);

/* exec.c */
long run_exec(struct thread *thread);

/* stage.c */
bool stage_before(struct thread *thread);
void stage_amend(struct thread *thread);
void stage_commit(struct thread *thread, long number);
void stage_shift_deadline(struct thread *thread);

/* clock.c */
extern int (*vdso_clock_gettime)(clockid_t clock, struct timespec *time);
int64_t read_clock(clockid_t clock);

/* vdso.c */
void hook_vdso(uintptr_t vdso, uintptr_t loader);

#pragma GCC visibility pop
