/* The runtime's file, as the injector puts it into another process. `memory` is its /proc/PID/mem.
 */
#pragma once
#include "tracee.h"

bool image_open(const char *path);
/* Both of these return the address of the entry point, or 0. */
uint64_t image_load(struct tracee *tracee, int memory, uint64_t vdso, uint64_t pass);
uint64_t image_at(int memory, uint64_t start);
bool image_is_active(int memory, uint64_t entry);
