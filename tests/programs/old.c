/* A 32-bit program that needs no library: it writes a line and exits with 3. */
void _start(void) {
  __asm__ volatile("int $0x80" : : "a"(4), "b"(1), "c"("32 bits\n"), "d"(8) : "memory");
  __asm__ volatile("mov $1, %eax; mov $3, %ebx; int $0x80");
}
