/* The runtime lives inside the target. Its rules:
 *
 * - No libc, no TLS, no vector registers, and no descriptor left open.
 * - No policy. It reports calls and, on a stage, does what the supervisor answers.
 * - The program's signal handlers never run while a thread is in here (see signals.c), so nothing
 *   needs to be re-entrant and a finished call is logged before a handler can jump away.
 * - A pointer from the program is probed with readable(), unless the kernel has just accepted it.
 * - filters.c lists every system call that the runtime makes for itself.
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
#include <sys/un.h> /* which declares memcpy, and so must come before our macro */
#include <time.h>
#include <ucontext.h>

#include "injection.h"
#include "layout.h"
#include "ring.h"
#include "syscall_table.h"

#pragma GCC visibility push(hidden)

#define PAGE 4096UL
#define CACHE_LINE 64
#define SECOND 1000000000L
#define MILLISECOND 1000000L
#define SIGNAL_COUNT 64
#define SIGNAL_BIT(number) (1ULL << ((number) - 1))
#define SIGSYS_BIT SIGNAL_BIT(SIGSYS)
#define MASK_BYTES 8
#define SYSCALL_BYTES 2
#define RED_ZONE 128
#define MAX_FRESH 4096
#define SCRATCH_BYTES (4 * PAGE)
#define RUNTIME_VARIABLE "C2SR_RUNTIME="
#define PRELOAD_VARIABLE "LD_PRELOAD="
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define FOR_EACH_BIT(i, bits)                                                                      \
  for (int left = (bits), i; left && (i = __builtin_ctz(left), true); left &= left - 1)
/* After a system call the processor has forgotten where returns lead, so each one is dear. */
#define INLINED inline __attribute__((always_inline))
#define COUNT(array) (sizeof(array) / sizeof *(array))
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

/* What is remembered of a descriptor, to spare asking the kernel at every call. */
struct descriptor {
  uint32_t mode;         /* 0 while nothing is known */
  uint32_t stamp;        /* differs from that of whatever had the number before */
  uint32_t alone;        /* see descriptors.c */
  uint32_t flag_changes; /* the ring's count when `appends` was noted, plus one */
  bool appends;
  bool has_blocks;
  bool timely; /* writes set the file's time by our clock */
  struct file_identity identity;
  int64_t position;
};

/* A file that a call reads or writes. Unless it was examined, `stat` has only type and identity. */
struct file_use {
  int fd;
  bool regular, changed, examined, appends;
  int64_t offset;
  struct descriptor *known;
  struct stat stat;
};

struct call {
  struct record record; /* keeps the arguments as the program gave them */
  uint64_t args[6];     /* as the kernel gets them */
  long number;
  const struct syscall_row *row;
  uint32_t room;      /* the length that the program allowed for an address or option */
  uint32_t space;     /* of a child in another pid namespace */
  enum reason reason; /* why an execve is not followed */
  int64_t range[2];   /* on a stage: the offset and length that a read asks for */
  size_t peeked;      /* bytes in the thread's buffer, that a transfer is about to move */
  bool on_file, intended;
  uint32_t *lock;
  struct file_use files[SIDE_BEFORE + 1];
  uint64_t mask, mask_argument[2], deadline[4], address[4]; /* copies that `args` may point to */
};

/* What threads share. A vfork child has its own, within its parent's memory. */
struct process {
  volatile char selector; /* tells the kernel whether to intercept */
  bool borrows_memory, lends_memory, remembers_descriptors;
  bool was_forked, believes_it_is_traced; /* since its last execve */
  uint32_t released, threads;
  struct ticket ticket;
  struct handlers handlers;
};

struct thread {
  greg_t regs[NGREG];     /* the program's, at its call */
  volatile uint32_t busy; /* inside the runtime */
  volatile uint32_t held; /* all signals are blocked until the runtime is left */
  uint64_t resume_mask;
  uint64_t base;                             /* of its %fs, if it can be found by that */
  uint64_t alternate_start, alternate_bytes; /* the signal stack that the kernel has */
  stack_t alternate_wanted;                  /* and the program's, where ours stands in for it */
  void *alternate_spare;
  uint64_t frame_mask; /* what a handler returns to, after it interrupted sigsuspend or the like */
  bool has_frame_mask, sigsys_blocked, sigsys_pending;
  bool shares_base, came_by_signal, writes_intent;
  volatile bool in_kernel, trapped;
  int postponed; /* the signal that waits for the runtime to be left */
  siginfo_t sigsys_info;
  struct process *process;
  int own_tid;        /* as the kernel tells it, until another thread gets that */
  int pid, tid, slot; /* the ids as the trace has them */
  struct call call;
  struct record draft;
  int64_t clock_shift[2]; /* the program's clocks minus virtual time: CLOCK_REALTIME, _MONOTONIC */
  void *buffer;
  size_t buffer_bytes;
  struct {
    uint32_t stamp, renames;
    size_t length;
    char path[PAGE];
  } folder; /* the last that a path was relative to */
  uint64_t fresh[MAX_FRESH / 64];
  _Alignas(8) char scratch[SCRATCH_BYTES];
  siginfo_t queued[64];
  struct process own_process;
};

extern struct ring *ring;
extern struct store *store;
extern uint32_t store_number;
extern bool on_stage, is_active; /* from attaching until letting go; the injector reads it */
extern struct process main_process;
extern uint64_t seccomp_pass;

static inline long kernel6(long number, long a, long b, long c, long d, long e, long f) {
  register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
}
/* The runtime's own calls. Their sixth argument is the pass that seccomp.c tells of. */
#define KERNEL(number, a, b, c, d, e, ...)                                                         \
  kernel6(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), seccomp_pass)
#define kernel(...) KERNEL(__VA_ARGS__, 0, 0, 0, 0, 0, 0)

static inline bool failed(long result) { return result < 0 && result > -4096; }
static inline bool recording_is_over(void) { return LOAD(ring->collector) & COLLECTOR_GONE; }
static inline bool has_mark(const struct thread *thread, enum mark mark) {
  return thread->process->ticket.marks & mark;
}
static inline bool within(uint64_t address, const void *start, const void *end) {
  return address >= (uint64_t)start && address < (uint64_t)end;
}
static inline int64_t nanoseconds(struct timespec time) {
  return time.tv_sec * SECOND + time.tv_nsec;
}

/* The position of the first argument of this kind, or -1. */
static inline int find_argument(const struct call *call, enum capture capture) {
  return call->row->position[capture] - 1;
}

static inline int transfer_size_argument(const struct call *call) {
  return call->number == SYS_tee ? 2 : call->number == SYS_sendfile ? 3 : 4;
}

/* entry.S */
extern char gate_check[], gate_done[], gate_restart[], clone_done[], leave_end[];
extern char stub_start[], stub_slow[], stub_slow_done[], stub_fast[], stub_data[];
void enter_runtime(void);
void enter_patched(void);
_Noreturn void leave_runtime(struct thread *thread);
long gate(struct thread *thread, long number, const uint64_t args[6]);
long clone_gate(struct thread *child, long number, const uint64_t args[6]);
_Noreturn void exit_gate(long number, long status, uint64_t *owner);
void return_from_signal(void);

/* support.c */
void *memcpy(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
#define memcpy(to, from, size)                                                                     \
  (__builtin_constant_p(size) ? __builtin_memcpy(to, from, size) : (memcpy)(to, from, size))
bool same_bytes(const void *one, const void *other, size_t size);
size_t strlen(const char *text);
size_t length_in_page(const char *text);
const char *after_prefix(const char *text, const char *prefix);
char *append_text(char *to, const char *text);
char *append_number(char *to, uint64_t number, unsigned base);
uint64_t hash_text(const char *text);
void *allocate(size_t size);
void *reserve(struct thread *thread, size_t size);
int open_to_read(int dirfd, const char *path);
long link_of(int fd, char *path);

/* memory.c */
bool readable(uint64_t address, size_t size);
long readable_length(uint64_t address, size_t limit);
void forget_readable(void);
long run_memory_call(struct thread *thread);
long run_lock_all(struct thread *thread);

/* attach.c */
char *append_ticket(char *to, const struct ticket *next);
int call_collector(const struct ticket *ticket, enum errand errand);
bool attach(void);
void tell_host_pid(const struct thread *thread);
void change_store(struct thread *thread);
void forget_ring(bool is_unused);

/* threads.c */
struct thread *first_thread(int slot);
struct thread *another_thread(void);
struct thread *current_thread(void);
struct thread *thread_in(int slot, const struct thread *sibling);
void take_channel(struct thread *thread);
void salvage_process(struct thread *thread, int pid);
void arm_dispatch(struct thread *thread);
long run_clone(struct thread *thread);
_Noreturn void start_child(struct thread *child);
_Noreturn void run_exit(struct thread *thread);

/* bases.c */
extern struct thread **thread_of_base;
void bases_start(void);
void bases_after_fork(void);
void note_base(struct thread *thread, bool displaces);
void forget_base(struct thread *thread);
struct thread *thread_by_base(void);

/* patch.c */
void allow_patches(uint64_t start, uint64_t end);
void forbid_patches(uint64_t start, uint64_t end);
void consider_patch(uint64_t site, long number);
void leave_stub(greg_t *regs);
void patches_after_fork(void);

/* signals.c */
long queue_again(int number, siginfo_t *info);
void signals_start(struct thread *thread);
void signals_adopt(struct thread *thread);
uint64_t signals_take_mask(struct thread *thread, uint64_t mask);
void signals_reset(struct thread *thread);
bool signals_hold(struct thread *thread);
void signals_release(struct thread *thread);
void signals_hand_back(struct thread *thread);
void signals_before_exec(struct thread *thread);
void signals_after_failed_exec(struct thread *thread);
long run_sigaction(struct thread *thread);

/* masks.c */
void set_sigsys_blocked(struct thread *thread, bool blocked);
void note_alternate_stack(struct thread *thread);
void adopt_frame(struct thread *thread, ucontext_t *frame);
long run_sigaltstack(struct thread *thread);
long run_sigprocmask(struct thread *thread);
long run_with_mask(struct thread *thread);

/* log.c */
uint64_t take_id(void);
void log_begin(struct thread *thread, const struct record *record);
void log_note(struct thread *thread, int number, uint64_t id);
void log_part(struct thread *thread, int tag, int index, const void *data, size_t size);
void log_commit(struct thread *thread);
void log_result(struct thread *thread, uint64_t id, long result);
bool await_drained(struct channel *channel, uint64_t end, uint64_t kept);
bool await_change(uint32_t *word, uint32_t seen);

/* capture.c */
void capture_room(struct call *call);
void capture_inputs(struct thread *thread, bool with_strings);
void capture_outputs(struct thread *thread);
size_t capture_offered(struct thread *thread, size_t limit);

/* descriptors.c */
struct descriptor *descriptor_of(struct thread *thread, int fd);
bool examine(struct thread *thread, struct file_use *file, int fd);
bool identify(struct thread *thread, struct file_use *file, int fd);
bool knows_position(const struct descriptor *known);
void track_position(struct thread *thread, struct descriptor *known);
void descriptors_shared(void);
void descriptors_follow(struct thread *thread, bool done);
uint32_t folder_stamp(struct thread *thread, int dirfd);

/* free.c */
bool runs_free(const struct call *call);
bool after_free_call(struct thread *thread);

/* passing.c */
void meet_descriptor(struct thread *thread, uint64_t id, int fd);
void describe(struct thread *thread, int fd, int index, bool is_program);
int passed(struct thread *thread, int **fds);
void passing_before_log(struct thread *thread);
void passing_log(struct thread *thread);

/* paths.c */
char *absolute(struct thread *thread, int dirfd, const char *path);
void begin_look(struct thread *thread, uint64_t id, enum look_kind kind);
void finish_look(struct thread *thread, const char *full);
void look(struct thread *thread, uint64_t id, int dirfd, const char *path, uint64_t outcome);
void look_at_paths(struct thread *thread);
void look_before_change(struct thread *thread, int argument, const struct stat *found);
void ask_snapshot(struct thread *thread, uint64_t id, int dirfd, const char *path,
                  const struct file_use *file, uint64_t length);
void await_looks(void);
int dirfd_of(const struct call *call, int path_argument);

/* versions.c */
bool is_stream_file(const struct stat *stat);
bool is_known(const struct stat *stat);
bool same_content(const struct stat *stat);
bool same_version(const struct stat *stat);
bool has_snapshot(const struct stat *stat);
void set_version(const struct stat *stat, bool snapshot);
void set_written(const struct stat *stat, int64_t size, int64_t now);
bool was_just_written(struct stat *stat);
void set_mapped(const struct stat *stat);
bool is_mapped(const struct stat *stat);
void lock_file(struct thread *thread, const struct stat *stat);
void unlock_file(struct thread *thread);

/* files.c */
uint64_t open_flags(const struct call *call);
void files_before(struct thread *thread);
void files_after(struct thread *thread);
void files_log(struct thread *thread);
bool meet_file(struct thread *thread, uint64_t id, int dirfd, const char *path,
               struct file_use *file);
bool snapshot_program(struct thread *thread, uint64_t id, int dirfd, const char *path,
                      struct file_use *file);

/* moves.c */
int64_t offset_of(const struct call *call, enum side side, int64_t moved);
void before_read(struct thread *thread, enum side side);
void after_read(struct thread *thread, enum side side);
void before_write(struct thread *thread);
void after_write(struct thread *thread);
void moves_log(struct thread *thread);

/* splice.c */
long peek_at_source(struct thread *thread);
long run_sendfile(struct thread *thread);

/* mappings.c */
void mapping_made(struct thread *thread, const struct file_use *file);
void mappings_protected(struct thread *thread, uint64_t start, uint64_t end);
void mappings_moved(struct thread *thread, uint64_t old, uint64_t start, uint64_t size);
void mappings_report(struct thread *thread, uint64_t start, uint64_t end, enum moment moment);
void mappings_forget(uint64_t start, uint64_t end);
void mappings_after_fork(struct thread *thread);

/* dispatch.c */
_Noreturn void dispatch(struct thread *thread);
long call_from_function(long number, long a, long b, long c, uint16_t flags);
long call_kernel(struct thread *thread, long number, const uint64_t args[6]);
long run_as_given(struct thread *thread);
void log_call(struct thread *thread);
void log_unfinished(struct thread *thread);

/* programs.c */
enum reason inspect_program(struct thread *thread, int dirfd, const char *path, bool *preloads);

/* exec.c */
long run_exec(struct thread *thread);

/* start.c */
uint64_t *find_auxiliary(uint64_t *vector, uint64_t type);
void note_loaded(struct thread *thread, const char *path);
void allow_patches_in(uint64_t image);
struct thread *start_program(uint64_t *auxiliary, const char *first_argument, bool preloaded);
void finish_start(struct thread *thread);

/* surroundings.c */
void note_namespaces(struct thread *thread, uint64_t flags);
void surroundings_after(struct thread *thread);
long run_trace_me(struct thread *thread);
long run_limit(struct thread *thread);

/* seccomp.c */
long run_seccomp(struct thread *thread, unsigned mode, int argument);

/* release.c */
bool is_anybody_logging(const struct thread *thread, bool but_itself);
void let_go(struct thread *thread, enum reason reason);

/* stage.c */
bool reads_guarded(const struct call *call);
bool stage_before(struct thread *thread);
void stage_amend(struct thread *thread);
void stage_commit(struct thread *thread, long number);
void stage_shift_deadline(struct thread *thread);

/* waits.c */
int64_t time_ahead(void);
long run_in_virtual_time(struct thread *thread, bool masked);

/* vdso.c */
int64_t read_clock(clockid_t clock);
bool call_vdso(long number, uint64_t a, uint64_t b, long *result);
void find_vdso(uintptr_t vdso);
uintptr_t copy_vdso(uintptr_t vdso);
time_t hooked_time(time_t *now);
int hooked_gettimeofday(void *now, void *zone);
void hook_vdso(uintptr_t loader, bool is_done);
void unhook_vdso(void);

#pragma GCC visibility pop
