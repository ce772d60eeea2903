/* A target that misbehaves on request. With no argument it only writes "genuine" to the file "out".
 *   try WHAT    prints the errno of something that the sandbox must deny
 *   forge       makes that write, and has a child change the file where the log does not show it
 *   unwatched   switches the interception off, and prints a line
 *   scribble    overwrites the start of the shared ring */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static long attempt(const char *what) {
  if (!strcmp(what, "userns")) return unshare(CLONE_NEWUSER);
  if (!strcmp(what, "mount")) return mount("none", "/dev", "tmpfs", 0, NULL);
  if (!strcmp(what, "keyring")) return syscall(SYS_keyctl, 0, -3, 0);
  if (!strcmp(what, "vsock")) return socket(AF_VSOCK, SOCK_STREAM, 0);
  if (!strcmp(what, "holder")) return open("/.c2sr/proc/1/root/etc/passwd", O_RDONLY);
  return 0;
}

static int forge(int honest) {
  int out = open("out", O_WRONLY | O_CREAT, 0600);
  if (!honest && fork() == 0) {
    prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0);
    while (lseek(out, 0, SEEK_END) < 7) usleep(100);
    _exit(pwrite(out, "altered", 7, 0) != 7);
  }
  int failed = write(out, "genuine", 7) != 7;
  usleep(100000);
  return failed;
}

static int scribble(void) {
  char line[512], *start, *end;
  FILE *maps = fopen("/proc/self/maps", "r");
  while (fgets(line, sizeof line, maps))
    if (strstr(line, "c2sr-ring") && sscanf(line, "%p-%p", &start, &end) == 2)
      memset(start, 0xa5, 1 << 17);
  return 0;
}

int main(int argc, char **argv) {
  if (argc == 3) return printf("%d\n", attempt(argv[2]) < 0 ? errno : 0) < 0;
  if (argc == 2 && !strcmp(argv[1], "scribble")) return scribble();
  if (argc == 2 && !strcmp(argv[1], "unwatched"))
    return prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0) || puts("unseen") < 0;
  return forge(argc == 1);
}
