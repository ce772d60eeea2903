/* Record heads as a trace stores them. cffi reads this file too, so it holds declarations only. */

/* The most that pack_heads writes for this many heads. */
size_t packed_bound(size_t count);
/* Returns the bytes written. */
size_t pack_heads(const void *heads, size_t count, uint8_t *packed);
/* `heads` has room for `count`. Returns the bytes used, or -1 if they are not `count` heads. */
int64_t unpack_heads(const uint8_t *packed, size_t size, size_t count, void *heads);
