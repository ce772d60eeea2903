/* Puts the runtime into a process that no loader brings it to, and is gone again at once: nothing
 * is recorded through ptrace. It prints why it failed or else the children of the process, and
 * exits with an enum injection_result.
 *
 * usage: c2sr-injector exec RUNTIME PID        standard input is a connection from that process
 *        c2sr-injector attach RUNTIME PID      standard input has the ticket
 *        c2sr-injector release RUNTIME PID */
#define _GNU_SOURCE
#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "filters.h"
#include "image.h"

#define MAX_THREADS 1000
#define MAX_IMAGES 64
#define PATIENCE_SECONDS 10
#define GET_DISPATCH 0x4211 /* PTRACE_GET_SYSCALL_USER_DISPATCH_CONFIG */
#define CODE_64_BIT 0x33    /* the segment that such a thread runs in */

static pid_t pid;
static int memory;
static struct injection request;
static struct tracee threads[MAX_THREADS];
static size_t thread_count;

static int open_in_proc(const char *name, int flags) {
  char path[96];
  snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
  return open(path, flags);
}

static enum injection_result fail(const char *why) {
  puts(why);
  return INJECTION_FAILED;
}

static void read_auxiliary(void) {
  uint64_t entry[2];
  FILE *vector = fdopen(open_in_proc("auxv", O_RDONLY), "r");
  while (vector && fread(entry, sizeof entry, 1, vector) == 1) {
    if (entry[0] == AT_SYSINFO_EHDR) request.vdso = entry[1];
    if (entry[0] == AT_BASE) request.loader = entry[1];
    if (entry[0] == AT_HWCAP2) request.capabilities = entry[1];
  }
}

/* Calls `visit` with each thread's id until it returns true, and returns that id or 0. */
static pid_t find_thread(bool (*visit)(pid_t, pid_t), pid_t wanted) {
  DIR *tasks = fdopendir(open_in_proc("task", O_DIRECTORY));
  pid_t found = 0;
  for (struct dirent *task; tasks && !found && (task = readdir(tasks));)
    if (atoi(task->d_name) && visit(atoi(task->d_name), wanted)) found = atoi(task->d_name);
  if (tasks) closedir(tasks);
  return found;
}

/* The last number on that line of a status file, or 0. It closes the file. */
static int status_field(int fd, const char *name) {
  char line[512];
  FILE *status = fdopen(fd, "r");
  int value = 0;
  while (status && fgets(line, sizeof line, status))
    if (strncmp(line, name, strlen(name)) == 0) value = atoi(strrchr(line, '\t'));
  if (status) fclose(status);
  return value;
}

static int thread_field(pid_t tid, const char *name) {
  char path[48];
  snprintf(path, sizeof path, "task/%d/status", tid);
  return status_field(open_in_proc(path, O_RDONLY), name);
}

/* In its own pid namespace. */
static bool knows_itself_as(pid_t tid, pid_t wanted) {
  return thread_field(tid, "NSpid:") == wanted;
}

/* Returns true once the thread has stopped in its new program, and false if its execve failed. */
static bool await_exec(pid_t tid) {
  sigset_t child;
  sigemptyset(&child);
  sigaddset(&child, SIGCHLD);
  sigprocmask(SIG_BLOCK, &child, NULL);
  struct pollfd waiting[] = {{signalfd(-1, &child, 0), POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
  struct signalfd_siginfo info;
  char byte = 0;
  if (!tracee_seize(tid) || send(STDIN_FILENO, &byte, 1, MSG_NOSIGNAL) != 1) return false;
  while (poll(waiting, 2, -1) > 0) {
    if (waiting[0].revents && read(waiting[0].fd, &info, sizeof info) < 0) break;
    int status;
    for (pid_t which; (which = waitpid(-1, &status, WNOHANG | __WALL));) {
      if (which < 0) return false;
      if (status >> 16 == PTRACE_EVENT_EXEC) return true;
      if (status >> 16 == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP)
        ptrace(PTRACE_LISTEN, which, 0, 0);
      else ptrace(PTRACE_CONT, which, 0, status >> 16 ? 0 : WSTOPSIG(status));
    }
    /* An execve that works closes the connection, a moment before the stop. */
    if (waiting[1].revents && read(STDIN_FILENO, &byte, 1) == 1) break;
    if (waiting[1].revents) waiting[1].fd = -1;
  }
  if (ptrace(PTRACE_INTERRUPT, tid, 0, 0) == 0 && tracee_await(tid) >= 0)
    ptrace(PTRACE_DETACH, tid, 0, 0);
  return false;
}

static enum injection_result inject_program(void) {
  struct exec_request asked;
  struct tracee tracee = {.tid = pid};
  alarm(PATIENCE_SECONDS);
  if (recv(STDIN_FILENO, &asked, sizeof asked, MSG_WAITALL) != sizeof asked)
    return INJECTION_FAILED;
  alarm(0);
  pid_t tid = find_thread(knows_itself_as, asked.tid);
  if (!tid || !await_exec(tid)) return INJECTION_FAILED;
  /* Out of the execve, whose result would overwrite a register of ours. */
  if (ptrace(PTRACE_SYSCALL, pid, 0, 0) < 0 || tracee_await(pid) < 0 || !tracee_hold(&tracee))
    return INJECTION_FAILED;
  read_auxiliary();
  request.task = INJECT_PROGRAM;
  request.ticket = asked.ticket;
  memory = tracee.regs.cs == CODE_64_BIT ? open_in_proc("mem", O_RDWR) : -1;
  uint64_t entry = image_load(&tracee, memory, request.vdso, asked.ticket.pass);
  bool done = entry && tracee_inject(&tracee, memory, entry, &request);
  tracee_release(&tracee);
  return done ? INJECTED : INJECTION_FAILED;
}

static int refusal;

/* Returns true to end the search. A leader that has ended before its threads cannot be seized. */
static bool stop_thread(pid_t tid, pid_t unused) {
  (void)unused;
  for (size_t i = 0; i < thread_count; i++)
    if (threads[i].tid == tid) return false;
  if (thread_count == MAX_THREADS) return (refusal = E2BIG);
  if (!tracee_seize(tid)) {
    if (errno != ESRCH) refusal = errno;
    return refusal && tid != pid;
  }
  threads[thread_count] = (struct tracee){.tid = tid};
  alarm(PATIENCE_SECONDS);
  errno = 0;
  int status = ptrace(PTRACE_INTERRUPT, tid, 0, 0) == 0 ? tracee_await(tid) : -1;
  alarm(0);
  if (errno == EINTR || status >> 16 == PTRACE_EVENT_EXEC) return (refusal = EBUSY);
  if (status >= 0 && tracee_hold(&threads[thread_count])) thread_count++;
  return false;
}

/* Until no thread is left that could start another. */
static bool stop_process(void) {
  for (size_t before = -1; before != thread_count;) {
    before = thread_count;
    if (find_thread(stop_thread, 0)) return false;
  }
  return thread_count;
}

/* Notes the mapped code for patching, and returns how many runtimes are at work in the process. */
static size_t survey_memory(uint64_t entries[MAX_IMAGES]) {
  FILE *maps = fdopen(open_in_proc("maps", O_RDONLY), "r");
  char *line = NULL, rights[5];
  size_t room = 0, count = 0;
  uint64_t start, end, offset, inode;
  while (maps && getline(&line, &room, maps) > 0) {
    if (sscanf(line, "%lx-%lx %4s %lx %*s %lu", &start, &end, rights, &offset, &inode) != 5)
      continue;
    bool fixed = rights[0] == 'r' && rights[1] == '-' && rights[3] == 'p';
    if (fixed && !offset && count < MAX_IMAGES && (entries[count] = image_at(memory, start)))
      count += image_is_active(memory, entries[count]);
    if (fixed && rights[2] == 'x' && inode && request.ranges < MAX_CODE_RANGES)
      memcpy(request.range[request.ranges++], (uint64_t[]){start, end}, sizeof *request.range);
  }
  return count;
}

/* A runtime whose recording is over only notices that at the process's next call. */
static enum injection_result release_runtimes(void) {
  uint64_t entries[MAX_IMAGES];
  request.task = INJECT_RELEASE;
  for (size_t count = survey_memory(entries); count--;)
    for (size_t i = 0; i < thread_count; i++) {
      if (!tracee_inject(&threads[i], memory, entries[count], &request)) return fail("it ended");
      if (request.result != INJECTED) return request.result;
    }
  return INJECTED;
}

/* Returns why a thread's seccomp filters keep us out, or NULL. Those that we run under ourselves,
 * as in a container, are known to be harmless. */
static const char *check_filters(pid_t tid) {
  static struct sock_filter rules[BPF_MAXINSNS];
  int ours = status_field(open("/proc/self/status", O_RDONLY), "Seccomp_filters:");
  int theirs = thread_field(tid, "Seccomp_filters:");
  if (thread_field(tid, "Seccomp:") == SECCOMP_MODE_STRICT) return "it is in seccomp's strict mode";
  if (theirs) request.ticket.marks |= MARK_FILTERED;
  for (long i = 0; i < theirs && theirs != ours; i++) {
    long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, i, rules);
    if (length < 0) return "it has a seccomp filter, which only root can check";
    struct sock_fprog program = {length, rules};
    if (!filter_bears_runtime(&program))
      return "its seccomp filter forbids the recorder's own calls";
    if (!filter_bears_sockets(&program)) request.ticket.marks |= MARK_NO_SOCKETS;
  }
  return NULL;
}

/* Our own calls would be sent to the program's handler. Kernels before 6.4 do not tell. */
static bool has_own_dispatch(pid_t tid) {
  uint64_t configuration[4] = {0}; /* mode, selector, start, length */
  ptrace(GET_DISPATCH, tid, sizeof configuration, configuration);
  return configuration[0] && !image_at(memory, configuration[2]);
}

/* While the process is stopped, since the children that it has later are recorded from their birth.
 */
static void print_children(void) {
  DIR *all = opendir("/proc");
  char path[sizeof(struct dirent) + 16];
  for (struct dirent *entry; all && (entry = readdir(all));) {
    snprintf(path, sizeof path, "/proc/%s/status", entry->d_name);
    if (atoi(entry->d_name) && status_field(open(path, O_RDONLY), "PPid:") == (int)request.host_pid)
      printf("%s ", entry->d_name);
  }
}

static enum injection_result take_process(bool stays) {
  if (!stop_process()) {
    if (refusal == E2BIG) return fail("it has too many threads");
    if (refusal == EBUSY) return fail("it does not stop");
    return fail(refusal ? strerror(refusal) : "it ended");
  }
  if (threads[0].regs.cs != CODE_64_BIT) return fail("it is a 32-bit program");
  for (size_t i = 0; i < thread_count; i++) {
    const char *obstacle = check_filters(threads[i].tid);
    if (obstacle) return fail(obstacle);
  }
  request.host_pid = pid;
  pid = threads[0].tid;
  if ((memory = open_in_proc("mem", O_RDWR)) < 0) return fail(strerror(errno));
  for (size_t i = 0; i < thread_count; i++)
    if (has_own_dispatch(threads[i].tid)) return fail("it intercepts its own calls");
  enum injection_result result = release_runtimes();
  if (result != INJECTED || !stays) return result;
  read_auxiliary();
  request.descriptors = thread_field(pid, "FDSize:");
  uint64_t entry = image_load(&threads[0], memory, request.vdso, request.ticket.pass);
  if (!entry) return fail("the runtime cannot be mapped into it");
  for (size_t i = 0; i < thread_count; i++) {
    request.task = i ? INJECT_THREAD : INJECT_PROCESS;
    if (!tracee_inject(&threads[i], memory, entry, &request)) return fail("it ended");
    if (request.result != INJECTED) return fail("the collector is out of its reach");
  }
  print_children();
  return INJECTED;
}

static void interrupt(int number) { (void)number; }

int main(int argc, char **argv) {
  if (argc < 4 || !image_open(argv[2])) return fail("the runtime's file cannot be read");
  pid = atoi(argv[3]);
  /* A process that is left half way would crash. */
  const int ending[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGTSTP};
  for (size_t i = 0; i < sizeof ending / sizeof *ending; i++) signal(ending[i], SIG_IGN);
  signal(SIGCHLD, SIG_DFL);
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL);
  if (strcmp(argv[1], "exec") == 0) return inject_program();
  char ticket[512] = "";
  if (!fgets(ticket, sizeof ticket, stdin)) return fail("it was given no ticket");
  request.ticket = parse_ticket(ticket);
  enum injection_result result = take_process(strcmp(argv[1], "attach") == 0);
  for (size_t i = 0; i < thread_count; i++) tracee_release(&threads[i]);
  return result;
}
