/* The injector uses this file too, so it calls nothing else. */
#include "filters.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/futex.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define MAX_STEPS 100000
#define MAX_FORKS 64

/* From the mildest to the worst. */
enum outcome { ALLOWED, REFUSED, PUNISHED };

/* A call of ours, and the worst that may happen to it. `argument` counts from 1; the others vary.
 */
struct need {
  uint16_t number;
  uint8_t bearable, argument;
  uint32_t value;
};

#define MUST(name, ...) {SYS_##name, ALLOWED, __VA_ARGS__}
#define MAY(name, ...) {SYS_##name, REFUSED, __VA_ARGS__}

/* clang-format off */
static const struct need needs[] = {
    MUST(clock_gettime, 0, 0), MUST(close, 0, 0), MUST(fcntl, 2, F_GETFL), MUST(fstat, 0, 0),
    MUST(futex, 2, FUTEX_WAIT), MUST(futex, 2, FUTEX_WAKE), MUST(getpid, 0, 0), MUST(gettid, 0, 0),
    MUST(lseek, 0, 0), MUST(mmap, 3, PROT_READ | PROT_WRITE), MUST(munmap, 0, 0),
    MUST(newfstatat, 0, 0), MUST(prctl, 1, PR_SET_SYSCALL_USER_DISPATCH), MUST(pread64, 0, 0),
    MUST(rt_sigaction, 0, 0), MUST(rt_sigprocmask, 0, 0), MUST(rt_sigreturn, 0, 0),
    MUST(rt_tgsigqueueinfo, 0, 0),
    MAY(faccessat, 0, 0), MAY(fcntl, 0, 0), MAY(fgetxattr, 0, 0), MAY(getcwd, 0, 0),
    MAY(getdents64, 0, 0), MAY(getppid, 0, 0),
    MAY(getpeername, 0, 0), MAY(getresgid, 0, 0), MAY(getresuid, 0, 0), MAY(getsockname, 0, 0),
    MAY(getsockopt, 0, 0), MAY(ioctl, 0, 0), MAY(madvise, 0, 0), MAY(mmap, 0, 0), MAY(mprotect, 0, 0),
    MAY(nanosleep, 0, 0), MAY(openat, 0, 0), MAY(pipe2, 0, 0), MAY(ppoll, 0, 0),
    MAY(prctl, 1, PR_GET_NO_NEW_PRIVS), MAY(prctl, 1, PR_SET_PTRACER), MAY(prlimit64, 0, 0),
    MAY(rt_sigtimedwait, 0, 0), MAY(write, 0, 0),
    MAY(read, 0, 0), MAY(readlink, 0, 0), MAY(recvfrom, 0, 0), MAY(sched_yield, 0, 0),
    MAY(sigaltstack, 0, 0), MAY(tee, 0, 0), MAY(tgkill, 0, 0),
};
static const struct need socket_needs[] = {
    MAY(socket, 1, AF_UNIX), MAY(connect, 0, 0), MAY(sendto, 0, 0), MAY(recvmsg, 0, 0),
};
/* clang-format on */

/* A register of the filter, whose value may be unknown. */
struct value {
  uint32_t number;
  bool known;
};

struct trial {
  const struct sock_fprog *program;
  const struct need *need;
  int steps;
};

static struct value field_of(const struct need *need, uint32_t offset) {
  uint32_t given = offsetof(struct seccomp_data, args) + (need->argument - 1) * sizeof(uint64_t);
  if (offset == offsetof(struct seccomp_data, nr)) return (struct value){need->number, true};
  if (offset == offsetof(struct seccomp_data, arch)) return (struct value){AUDIT_ARCH_X86_64, true};
  return (struct value){offset == given ? need->value : 0,
                        need->argument && offset / 8 == given / 8};
}

static enum outcome outcome_of(uint32_t verdict) {
  uint32_t action = verdict & SECCOMP_RET_ACTION_FULL;
  if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG) return ALLOWED;
  return action == SECCOMP_RET_ERRNO && (verdict & SECCOMP_RET_DATA) ? REFUSED : PUNISHED;
}

static enum outcome worse(enum outcome one, enum outcome other) {
  return one > other ? one : other;
}

static bool holds(uint16_t test, uint32_t left, uint32_t right) {
  if (test == BPF_JEQ) return left == right;
  if (test == BPF_JGT) return left > right;
  return test == BPF_JGE ? left >= right : left & right;
}

/* The worst that the filter can do from this rule on. It follows what filters are usually made of;
 * the result of anything else is unknown, and a test of that is followed both ways. */
static enum outcome try_from(struct trial *trial, uint32_t at, struct value a, int forks) {
  enum outcome worst = ALLOWED;
  for (; at < trial->program->len && ++trial->steps < MAX_STEPS && forks < MAX_FORKS; at++) {
    const struct sock_filter rule = trial->program->filter[at];
    if (rule.code == (BPF_RET | BPF_K)) return worse(worst, outcome_of(rule.k));
    if (BPF_CLASS(rule.code) == BPF_RET) break;
    if (rule.code == (BPF_LD | BPF_W | BPF_ABS)) {
      a = field_of(trial->need, rule.k);
    } else if (rule.code == (BPF_ALU | BPF_AND | BPF_K)) {
      a.number &= rule.k;
    } else if (rule.code == (BPF_JMP | BPF_JA)) {
      at += rule.k % BPF_MAXINSNS;
    } else if (BPF_CLASS(rule.code) != BPF_JMP) {
      a.known &= BPF_CLASS(rule.code) == BPF_ST;
    } else if (a.known && BPF_SRC(rule.code) == BPF_K) {
      at += holds(BPF_OP(rule.code), a.number, rule.k) ? rule.jt : rule.jf;
    } else {
      worst = worse(worst, try_from(trial, at + 1 + rule.jt, a, forks + 1));
      at += rule.jf;
    }
  }
  return PUNISHED;
}

static bool is_bearable(const struct sock_fprog *program, const struct need *list, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (try_from(&(struct trial){program, &list[i], 0}, 0, (struct value){0, true}, 0) >
        list[i].bearable)
      return false;
  return true;
}

/* The program's calls are made from our code, which such a filter would take for another caller. */
static bool asks_who_calls(const struct sock_fprog *program) {
  for (uint32_t at = 0; at < program->len; at++)
    if (program->filter[at].code == (BPF_LD | BPF_W | BPF_ABS) &&
        program->filter[at].k / 8 == offsetof(struct seccomp_data, instruction_pointer) / 8)
      return true;
  return false;
}

bool filter_bears_runtime(const struct sock_fprog *program) {
  return is_bearable(program, needs, sizeof needs / sizeof *needs) && !asks_who_calls(program);
}

bool filter_bears_sockets(const struct sock_fprog *program) {
  return is_bearable(program, socket_needs, sizeof socket_needs / sizeof *socket_needs);
}
