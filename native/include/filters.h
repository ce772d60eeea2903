/* What a seccomp filter would say to the calls that the runtime makes for itself. */
#pragma once
#include <linux/filter.h>
#include <stdbool.h>

bool filter_bears_runtime(const struct sock_fprog *program);
/* The ring can be had without these calls. */
bool filter_bears_sockets(const struct sock_fprog *program);
