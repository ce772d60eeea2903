/* The real clocks, for the runtime's own use. */
#include "runtime.h"

int (*vdso_clock_gettime)(clockid_t clock, struct timespec *time);

int64_t read_clock(clockid_t clock) {
  struct timespec now = {0};
  if (vdso_clock_gettime) vdso_clock_gettime(clock, &now);
  else kernel(SYS_clock_gettime, clock, &now);
  return now.tv_sec * SECOND + now.tv_nsec;
}
