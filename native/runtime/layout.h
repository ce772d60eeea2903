/* What entry.S knows about struct thread. threads.c checks these against the C. */
#pragma once

#define THREAD_BUSY 184
#define THREAD_HELD 188
#define THREAD_RESUME_MASK 192
#define THREAD_BASE 200
#define THREAD_ALTERNATE_START 208
#define THREAD_ALTERNATE_BYTES 216

#define STUB_CODE_BYTES 96

/* The kernel's own code for "run this call again"; no program ever sees it. */
#define RESTART (-512)
