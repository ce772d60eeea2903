/* usage: cipher MODE FILE... It reads every file, and writes what MODE makes of the first ones. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <x86intrin.h>

static unsigned char files[8][8192];
static size_t sizes[8];

static unsigned digest(const unsigned char *bytes, size_t size) {
  unsigned sum = 7;
  while (size--) sum = sum * 31 + *bytes++;
  return sum;
}

int main(int count, char **words) {
  for (int i = 2; i < count; i++) {
    FILE *file = strcmp(words[i], "-") ? fopen(words[i], "rb") : stdin;
    sizes[i - 2] = fread(files[i - 2], 1, sizeof *files - 1, file);
  }
  unsigned char *text = files[0], *line = (unsigned char *)strstr((char *)text, "\n\n");
  switch (words[1][0]) {
  case 'x':
    for (size_t i = 0; i < sizes[0]; i++) putchar(text[i] * 5 + files[1][i % sizes[1]] + i);
    break;
  case 'h': printf("%08x\n", digest(line + 2, strcspn((char *)line + 2, "\n"))); break;
  case 'b': puts(text[0] == 'y' ? "granted" : "refused"); break;
  case 'c':
    if (digest(text, sizes[0]) != strtoul((char *)files[1], NULL, 10)) abort();
    printf("%x-%x\n", 0xfeed * count, 0xbeef * count);
    break;
  case 'N': /* a refusal that is as long as the answer */
    puts(memcmp(text, "yes", 3) ? "invalid" : "welcome");
    return !!memcmp(text, "yes", 3);
  case 'W':
    for (int i = 0; i < 1 + (text[0] != 'y'); i++) getentropy(files[7], 8);
    printf("%08x\n", digest(files[7], 8));
    break;
  case 'r': printf("%llu\n", __rdtsc() + text[0]);
  }
}
