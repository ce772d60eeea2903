/* Stands in for libFuzzer: runs a harness on each file that is named. */
#include <assert.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int main(int count, char **paths) {
  for (int i = 1; i < count; i++) {
    FILE *file = fopen(paths[i], "rb");
    assert(file && fseek(file, 0, SEEK_END) == 0);
    size_t size = ftell(file);
    uint8_t *data = malloc(size);
    rewind(file);
    assert(fread(data, 1, size, file) == size);
    fclose(file);
    LLVMFuzzerTestOneInput(data, size);
    free(data);
  }
  printf("%d\n", count - 1);
  return 0;
}
