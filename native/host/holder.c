/* Owns a sandbox's namespaces and is their first process, so that everything inside dies when it
 * does. It does when the supervisor's end of the control socket closes, for whatever reason.
 *
 * usage: c2sr-holder FD TMPFS_OPTIONS CLOCK_OFFSETS
 * app/c2sr/sandbox/holder.py is the other half of the conversation on FD. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* The stage is mounted over this folder, in the holder's mount namespace only. */
#define MOUNT_POINT "/tmp"
#define PRIVATE_FOLDER MOUNT_POINT "/.c2sr"
/* The root of the analyst's tools. It lies outside the stage, where the target can plant nothing.
 */
#define ANNEX "/sys"
#define MAX_FDS 200
#define MAX_WORDS 256

enum request_kind {
  REQUEST_SOCKET,
  REQUEST_NEXT_PID,
  REQUEST_SPAWN,
  REQUEST_MOUNT,
  REQUEST_KILL,
  REQUEST_ANNEX,
  REQUEST_VISIT
};
enum mount_kind { MOUNT_READ_ONLY, MOUNT_WRITABLE, MOUNT_MOVE };
enum reply_kind { REPLY_DONE, REPLY_ERROR, REPLY_EXITED, REPLY_EMPTY };

struct message {
  int32_t kind, values[3];
  char text[16384];
};

static int control;

static void reply(enum reply_kind kind, int value, const char *text, int fd) {
  struct message message = {.kind = kind, .values = {value}};
  size_t length = strlen(strcpy(message.text, text));
  struct iovec vector = {&message, sizeof message - sizeof message.text + length};
  _Alignas(struct cmsghdr) char space[CMSG_SPACE(sizeof fd)] = {0};
  struct msghdr header = {.msg_iov = &vector, .msg_iovlen = 1};
  if (fd >= 0) {
    header.msg_control = space;
    header.msg_controllen = sizeof space;
    struct cmsghdr *rights = CMSG_FIRSTHDR(&header);
    *rights = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  }
  if (sendmsg(control, &header, MSG_NOSIGNAL) < 0) _exit(1);
  if (fd >= 0) close(fd);
}

static int must(int result, const char *step) {
  if (result >= 0) return result;
  reply(REPLY_ERROR, errno, step, -1);
  _exit(1);
}

static int write_setting(const char *path, const char *value) {
  int fd = open(path, O_WRONLY | O_CLOEXEC);
  if (fd < 0) return -1;
  int written = write(fd, value, strlen(value));
  close(fd);
  return written;
}

/* The supervisor writes the id maps. Under root, id 0 in here is nobody outside. */
static void enter_user_namespace(void) {
  char go;
  if (geteuid() == 0) setgroups(0, NULL);
  must(unshare(CLONE_NEWUSER), "create a user namespace");
  reply(REPLY_DONE, 0, "", -1);
  if (read(control, &go, 1) != 1) _exit(1);
}

static void become_first_process(const char *clock_offsets) {
  must(unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID | CLONE_NEWIPC), "create namespaces");
  /* Not every kernel has time namespaces, and the runtime does without. */
  if (unshare(CLONE_NEWTIME) == 0) write_setting("/proc/self/timens_offsets", clock_offsets);
  pid_t first = must(fork(), "start the sandbox's first process");
  if (first == 0) return;
  close(control);
  waitpid(first, NULL, 0);
  _exit(0);
}

static void furnish(const char *tmpfs_options) {
  const int plain = MS_NOSUID | MS_NODEV;
  must(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "make mounts private");
  must(mount("proc", "/proc", "proc", plain | MS_NOEXEC, NULL), "mount /proc");
  must(setresgid(0, 0, 0), "change group");
  must(setresuid(0, 0, 0), "change user");
  /* bubblewrap takes the one that is left, so the target can make none and mount nothing. */
  must(write_setting("/proc/sys/user/max_user_namespaces", "1"), "limit user namespaces");
  must(write_setting("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0"), "open low ports");
  write_setting("/proc/sys/net/ipv6/ip_nonlocal_bind", "1");
  write_setting("/proc/sys/kernel/shmall", "262144");
  /* A relative source of a mount then lies in the host's folder, which the stage hides. */
  must(chdir(MOUNT_POINT), "prepare the stage");
  must(mount("stage", MOUNT_POINT, "tmpfs", plain, tmpfs_options), "mount the stage");
  must(mkdir(PRIVATE_FOLDER, 0755), "prepare the stage");
  must(mkdir(PRIVATE_FOLDER "/proc", 0755), "prepare the stage");
  must(mount("proc", PRIVATE_FOLDER "/proc", "proc", plain | MS_NOEXEC,
             "subset=pid,hidepid=ptraceable"),
       "mount the stage's /proc");
  reply(REPLY_DONE, 0, "", must(open(MOUNT_POINT, O_DIRECTORY | O_CLOEXEC), "open the stage"));
  reply(REPLY_DONE, 0, "", must(open("/proc", O_DIRECTORY | O_CLOEXEC), "open /proc"));
}

/* With this one, a debugger may attach under Yama, and the target may not look into the debugger.
 */
static bool keep_only_ptrace(void) {
  for (int number = 0; prctl(PR_CAPBSET_READ, number) >= 0; number++)
    if (number != CAP_SYS_PTRACE && prctl(PR_CAPBSET_DROP, number) < 0) return false;
  const uint32_t kept = 1 << CAP_SYS_PTRACE;
  struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  struct __user_cap_data_struct sets[2] = {{kept, kept, kept}};
  return syscall(SYS_capset, &header, sets) == 0 &&
         prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_SYS_PTRACE, 0, 0) == 0;
}

/* The host's files are out of reach before this process joins the target's user namespace. That is
 * why bubblewrap cannot do it: its first process would join, and keep the host's root. */
static bool become_visitor(pid_t target, int first_spare_fd) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/ns/user", target);
  if (syscall(SYS_close_range, first_spare_fd, ~0U, 0) < 0) return false;
  int space = open(path, O_RDONLY | O_CLOEXEC);
  return space >= 0 && unshare(CLONE_NEWNS) == 0 && chdir(ANNEX) == 0 &&
         syscall(SYS_pivot_root, ".", ".") == 0 && umount2(".", MNT_DETACH) == 0 &&
         chdir("/") == 0 && setns(space, CLONE_NEWUSER) == 0 && keep_only_ptrace();
}

/* Runs NUL-separated words, with the passed descriptors as 0, 1, 2 and so on, and nothing else.
 * With a `target`, they run in the annex, as a visitor to that process. */
static _Noreturn void execute(char *text, size_t length, int *fds, int count, pid_t target) {
  char *words[MAX_WORDS + 1] = {0}, *no_environment[] = {NULL};
  for (size_t at = 0, n = 0; at < length && n < MAX_WORDS; at += strlen(text + at) + 1)
    words[n++] = text + at;
  for (int i = 0; i < count; i++) fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, count);
  for (int i = 0; i < count; i++) dup2(fds[i], i);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
  setsid();
  bool ready = chdir("/") == 0 && (!target || become_visitor(target, count));
  if (ready && words[0]) execve(words[0], words, no_environment);
  perror(words[0]);
  _exit(127);
}

/* A remount would leave the mounts below the target writable. */
static int mount_as(enum mount_kind kind, const char *source, const char *target) {
  if (mount(source, target, NULL, kind == MOUNT_MOVE ? MS_MOVE : MS_BIND | MS_REC, NULL) < 0)
    return -1;
  struct mount_attr sealed = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID};
  if (kind != MOUNT_READ_ONLY) return 0;
  return mount_setattr(AT_FDCWD, target, AT_RECURSIVE, &sealed, sizeof sealed);
}

static pid_t command;

static void serve_request(void) {
  static struct message request;
  int fds[MAX_FDS], count = 0, result = 0;
  _Alignas(struct cmsghdr) char space[CMSG_SPACE(sizeof fds)];
  struct iovec vector = {&request, sizeof request - 1};
  struct msghdr header = {
      .msg_iov = &vector, .msg_iovlen = 1, .msg_control = space, .msg_controllen = sizeof space};
  ssize_t length = recvmsg(control, &header, MSG_CMSG_CLOEXEC);
  length -= sizeof request - sizeof request.text;
  if (length < 0) _exit(0);
  request.text[length] = 0;
  struct cmsghdr *rights = CMSG_FIRSTHDR(&header);
  if (rights) {
    count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof *fds;
    memcpy(fds, CMSG_DATA(rights), count * sizeof *fds);
  }
  switch (request.kind) {
  case REQUEST_SOCKET:
    result = socket(request.values[0], request.values[1] | SOCK_CLOEXEC, request.values[2]);
    break;
  case REQUEST_NEXT_PID:
    result = write_setting("/proc/sys/kernel/ns_last_pid", request.text);
    break;
  case REQUEST_SPAWN:
    result = command = fork();
    if (result == 0) execute(request.text, length, fds, count, 0);
    break;
  case REQUEST_ANNEX:
    result = mount("annex", ANNEX, "tmpfs", MS_NOSUID | MS_NODEV, request.text);
    if (result == 0) result = open(ANNEX, O_DIRECTORY | O_CLOEXEC);
    break;
  case REQUEST_VISIT:
    errno = ESRCH;
    result = request.values[0] > 1 ? fork() : -1;
    if (result == 0) execute(request.text, length, fds, count, request.values[0]);
    break;
  case REQUEST_MOUNT:
    result = mount_as(request.values[0], request.text, strchr(request.text, 0) + 1);
    break;
  case REQUEST_KILL: result = kill(request.values[0], request.values[1]); break;
  }
  bool is_descriptor = request.kind == REQUEST_SOCKET || request.kind == REQUEST_ANNEX;
  if (result < 0) reply(REPLY_ERROR, errno, "", -1);
  else reply(REPLY_DONE, 0, "", is_descriptor ? result : -1);
  while (count) close(fds[--count]);
}

static void reap(int signals) {
  struct signalfd_siginfo info;
  if (read(signals, &info, sizeof info) < 0) return;
  int status;
  pid_t child;
  while ((child = waitpid(-1, &status, WNOHANG | __WALL)) > 0)
    if (child == command) reply(REPLY_EXITED, status, "", -1);
  if (child < 0) reply(REPLY_EMPTY, 0, "", -1);
}

int main(int argc, char **argv) {
  if (argc != 4) return 2;
  control = atoi(argv[1]);
  fcntl(control, F_SETFD, FD_CLOEXEC);
  enter_user_namespace();
  become_first_process(argv[3]);
  furnish(argv[2]);

  sigset_t children;
  sigemptyset(&children);
  sigaddset(&children, SIGCHLD);
  sigprocmask(SIG_BLOCK, &children, NULL);
  int signals = must(signalfd(-1, &children, SFD_CLOEXEC), "watch for exits");
  struct pollfd waiting[] = {{.fd = control, .events = POLLIN}, {.fd = signals, .events = POLLIN}};
  while (poll(waiting, 2, -1) >= 0 || errno == EINTR) {
    if (waiting[0].revents) serve_request();
    if (waiting[1].revents) reap(signals);
  }
  return 1;
}
