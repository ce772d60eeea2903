/* The little of libc that the runtime needs. */
#include "runtime.h"

#include <sys/mman.h>

/* Below this, a loop is done before a string instruction has started. */
#define SHORT_BYTES 160

typedef uint64_t __attribute__((aligned(1))) word;

void *(memcpy)(void *to, const void *from, size_t size) {
  char *at = to;
  const char *source = from;
  if (size > SHORT_BYTES) {
    __asm__ volatile("rep movsb" : "+D"(at), "+S"(source), "+c"(size) : : "memory");
  } else if (size >= sizeof(word)) {
    for (size_t i = 0; i < size - sizeof(word); i += sizeof(word))
      *(word *)(at + i) = *(const word *)(source + i);
    *(word *)(at + size - sizeof(word)) = *(const word *)(source + size - sizeof(word));
  } else {
    while (size--) *at++ = *source++;
  }
  return to;
}

void *memset(void *to, int byte, size_t size) {
  void *start = to;
  __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(byte) : "memory");
  return start;
}

bool same_bytes(const void *one, const void *other, size_t size) {
  for (size_t i = 0; i < size; i++)
    if (((const char *)one)[i] != ((const char *)other)[i]) return false;
  return true;
}

/* Up to the NUL or the end of the page. Aligned words never reach into the next page. */
size_t length_in_page(const char *text) {
  const uint64_t ones = 0x0101010101010101, *at = (const uint64_t *)((uint64_t)text & ~7UL);
  uint64_t eight = *at | ((1ULL << (uint64_t)text % 8 * 8) - 1), zeros;
  while (!(zeros = (eight - ones) & ~eight & ones << 7) && (uint64_t)++at % PAGE) eight = *at;
  return (const char *)at + (zeros ? __builtin_ctzll(zeros) / 8 : 0) - text;
}

size_t strlen(const char *text) {
  size_t length = 0;
  while (text[length]) length += length_in_page(text + length);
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

uint64_t hash_text(const char *text) {
  size_t length = strlen(text), at = 0;
  uint64_t hash = length, rest = 0;
  for (; at + sizeof(word) < length; at += sizeof(word))
    hash = hash_mix(hash, *(const word *)(text + at));
  if (length >= sizeof(word)) return hash_mix(hash, *(const word *)(text + length - sizeof(word)));
  for (; at < length; at++) rest = rest << 8 | (unsigned char)text[at];
  return hash_mix(hash, rest);
}

void *allocate(size_t size) {
  long address = kernel(SYS_mmap, 0, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
  return failed(address) ? NULL : (void *)address;
}

/* The thread's buffer. It is kept for the next time: after vfork it is in the parent's memory. */
void *reserve(struct thread *thread, size_t size) {
  if (size > thread->buffer_bytes) {
    if (thread->buffer) kernel(SYS_munmap, thread->buffer, thread->buffer_bytes);
    thread->buffer = allocate(size);
    thread->buffer_bytes = thread->buffer ? size : 0;
  }
  return thread->buffer;
}

int open_to_read(int dirfd, const char *path) {
  return kernel(SYS_openat, dirfd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

/* Stores up to a page, without a NUL, and returns its length or an error. */
long link_of(int fd, char *path) {
  char link[48];
  append_number(append_text(link, "/proc/thread-self/fd/"), fd, 10);
  return kernel(SYS_readlink, link, path, PAGE - 1);
}
