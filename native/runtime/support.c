/* The little of libc that the runtime needs. */
#include "runtime.h"

#include <sys/mman.h>

void *memcpy(void *to, const void *from, size_t size) {
  void *start = to;
  __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
  return start;
}

void *memset(void *to, int byte, size_t size) {
  void *start = to;
  __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(byte) : "memory");
  return start;
}

size_t strlen(const char *text) {
  size_t length = 0;
  while (text[length]) length++;
  return length;
}

/* What follows `prefix` in `text`, or NULL if the text starts otherwise. */
const char *after_prefix(const char *text, const char *prefix) {
  while (*prefix)
    if (*text++ != *prefix++) return NULL;
  return text;
}

/* Both appenders end the text, and return where its NUL is. */
char *append_text(char *to, const char *text) {
  while ((*to = *text++)) to++;
  return to;
}

char *append_number(char *to, uint64_t number, unsigned base) {
  char digits[24], *first = digits + sizeof digits - 1;
  *first = 0;
  do *--first = "0123456789abcdef"[number % base];
  while (number /= base);
  return append_text(to, first);
}

/* Reads lower-case hex digits and the separator after them. */
uint64_t parse_hex(const char **text) {
  uint64_t number = 0;
  for (; **text && **text != ':'; ++*text)
    number = number * 16 + (**text <= '9' ? **text - '0' : **text - 'a' + 10);
  if (**text) ++*text;
  return number;
}

uint64_t hash_text(const char *text) {
  uint64_t hash = 1;
  while (*text) hash = hash_mix(hash, (unsigned char)*text++);
  return hash;
}

/* The kernel copies the set before it looks at `how`, so this call tests a page and does nothing.
 */
static bool page_readable(uint64_t address) {
  uint64_t page = address & ~(PAGE - 1);
  return page && kernel(SYS_rt_sigprocmask, -1, page, 0, MASK_BYTES) != -EFAULT;
}

bool readable(uint64_t address, size_t size) {
  if (address + size < address) return false;
  for (uint64_t at = address; at < address + size; at = (at | (PAGE - 1)) + 1)
    if (!page_readable(at)) return false;
  return true;
}

/* A string's length, or -1 if it cannot be read or does not end within `limit` bytes. */
long readable_length(uint64_t address, size_t limit) {
  for (size_t length = 0; length < limit; length++) {
    uint64_t at = address + length;
    if ((length == 0 || at % PAGE == 0) && !page_readable(at)) return -1;
    if (!*(const char *)at) return length;
  }
  return -1;
}

void *allocate(size_t size) {
  long address = kernel(SYS_mmap, 0, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return failed(address) ? NULL : (void *)address;
}
