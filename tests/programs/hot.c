/* Calls from sites that become patched, under a storm of signals and from several threads. It
 * checks that registers, flags and a small alternate stack come through, and prints what it
 * counted. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#define SET_MDWE 65

extern const unsigned char after_number[], before_padding[], __executable_start[], __etext[];
static _Atomic int strangers, wrong;
static _Atomic long rounds = 4000;
static int null;

/* Each returns how many of the things that a call must leave alone have changed. */
#define SITE(function, label, before, after)                                                       \
  static __attribute__((noinline)) int function(void) {                                            \
    register long r8 __asm__("r8") = 8, r9 __asm__("r9") = 9, r10 __asm__("r10") = 10;             \
    long result = SYS_getuid, rdx = 3, rsi = 2, rdi = 1;                                           \
    char carry, overflow;                                                                          \
    double kept = 1.5;                                                                             \
    __asm__ volatile(".balign 64\n mov $0x80, %%cl\n add %%cl, %%cl\n" #label ":" before           \
                     "\n syscall\n" after "\n setc %1\n seto %2"                                   \
                     : "+a"(result), "=q"(carry), "=q"(overflow), "+d"(rdx), "+S"(rsi), "+D"(rdi), \
                       "+r"(r8), "+r"(r9), "+r"(r10), "+x"(kept)::"rcx", "r11");                   \
    return !carry + !overflow + (rdi != 1) + (rsi != 2) + (rdx != 3) + (r8 != 8) + (r9 != 9) +     \
           (r10 != 10) + (kept != 1.5) + (result != geteuid());                                    \
  }

SITE(first_kind, after_number, "mov $102, %%eax", "")
SITE(second_kind, before_padding, "", ".byte 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0")

/* Where the signal found the thread must be code that the program knows. */
static void on_tick(int number, siginfo_t *info, void *frame) {
  const unsigned char *at = (void *)((ucontext_t *)frame)->uc_mcontext.gregs[REG_RIP];
  long from_libc = labs(at - (const unsigned char *)geteuid);
  strangers += (at < __executable_start || at >= __etext) && from_libc > 1 << 20 && number && info;
  wrong += write(null, "", 1) != 1;
}

static void *work(void *unused) {
  size_t size = getauxval(AT_MINSIGSTKSZ) + 2048;
  char *memory =
      mmap(NULL, 4096 + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  stack_t small = {memory + 4096, 0, size < 5000 ? 5000 : size}, seen;
  wrong +=
      mprotect(memory, 4096, PROT_NONE) || sigaltstack(&small, NULL) || sigaltstack(NULL, &seen);
  wrong += seen.ss_sp != small.ss_sp || seen.ss_size != small.ss_size;
  sigset_t tick;
  sigemptyset(&tick);
  sigaddset(&tick, SIGALRM);
  pthread_sigmask(SIG_UNBLOCK, &tick, NULL);
  for (long i = 0; i < rounds; i++) wrong += first_kind() + second_kind();
  pthread_sigmask(SIG_BLOCK, &tick, NULL);
  return unused;
}

int main(int argc, char **argv) {
  if (argc > 1 && !strcmp(argv[1], "mdwe") && prctl(SET_MDWE, 1, 0, 0, 0)) return 77;
  int until_told = argc > 1 && !strcmp(argv[1], "until-eof");
  pthread_t threads[3];
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, NULL);
  null = open("/dev/null", O_WRONLY);
  struct sigaction action = {.sa_sigaction = on_tick,
                             .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
  sigaction(SIGALRM, &action, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
  if (until_told) rounds = 1L << 62;
  for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, work, NULL);
  if (until_told) rounds = write(1, "\n", 1) != 1 || getchar() != EOF;
  for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);

  /* A page that was readable a moment ago. */
  char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  wrong += access(strcpy(page, "/missing"), F_OK) == 0 || munmap(page, 4096);
  wrong += access(page, F_OK) == 0 || errno != EFAULT || write(null, page, 9) != 9;
  printf("wrong %d, strangers %d, patched %d %d\n", wrong, strangers, after_number[0] != 0xb8,
         before_padding[0] != 0x0f);
  return 0;
}
