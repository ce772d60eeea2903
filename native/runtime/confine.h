#pragma once

/* Installs the stage's seccomp filter. Returns 0 or a negative errno. */
long confine(void);
