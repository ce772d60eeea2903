/* Closes the ways out that namespaces leave open. docs/sandbox.md gives the whole policy. */
#include "runtime.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <sys/socket.h>

#include "confine.h"

#define X32_CALLS 0x40000000
#define FETCH(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(verdict) BPF_STMT(BPF_RET | BPF_K, verdict)
#define WHEN(value, verdict) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), RETURN(verdict)
#define UNLESS(value, verdict) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0), RETURN(verdict)
#define ERROR(number) (SECCOMP_RET_ERRNO | (number))

static const struct sock_filter rules[] = {
    FETCH(arch),
    UNLESS(AUDIT_ARCH_X86_64, ERROR(ENOSYS)),
    FETCH(nr),
    BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, X32_CALLS, 0, 1),
    RETURN(ERROR(ENOSYS)),
    /* The analyst's keyrings and the kernel's log belong to no namespace of ours. */
    WHEN(SYS_add_key, ERROR(ENOSYS)),
    WHEN(SYS_request_key, ERROR(ENOSYS)),
    WHEN(SYS_keyctl, ERROR(ENOSYS)),
    WHEN(SYS_syslog, ERROR(EPERM)),
    /* Large kernel interfaces that no reconstruction needs. io_uring can also make sockets. */
    WHEN(SYS_bpf, ERROR(EPERM)),
    WHEN(SYS_perf_event_open, ERROR(EPERM)),
    WHEN(SYS_userfaultfd, ERROR(EPERM)),
    WHEN(SYS_io_uring_setup, ERROR(ENOSYS)),
    /* Other families, such as vsock, reach past a network namespace. */
    UNLESS(SYS_socket, SECCOMP_RET_ALLOW),
    FETCH(args[0]),
    WHEN(AF_UNIX, SECCOMP_RET_ALLOW),
    WHEN(AF_INET, SECCOMP_RET_ALLOW),
    WHEN(AF_INET6, SECCOMP_RET_ALLOW),
    WHEN(AF_NETLINK, SECCOMP_RET_ALLOW),
    RETURN(ERROR(EAFNOSUPPORT)),
};

long confine(void) {
  struct sock_fprog program = {sizeof rules / sizeof *rules, (struct sock_filter *)rules};
  long result = kernel(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  return result < 0 ? result : kernel(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program);
}
