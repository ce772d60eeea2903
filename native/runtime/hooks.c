/* Sends an exported function to a handler of ours, however it is called: through the loader,
 * through dlsym, or from within its own program. Its first instructions move into a stub, and a
 * jump takes their place. Only the plain instructions that functions begin with are moved; a
 * function that begins otherwise is left alone. */
#include "hooks.h"

#include <sys/mman.h>

#define JUMP_BYTES 5
#define LONGEST_START 32 /* that is read to find the instructions to move */

enum { JUMP = 0xe9, TWO_BYTES = 0x0f, NEAR_BRANCH = 0x80, SHORT_BRANCH = 0x70, WIDE = 0x48 };

static const uint8_t branch_target[] = {0xf3, 0x0f, 0x1e, 0xfa};

struct __attribute__((packed)) entry_code {
  uint8_t push[2];
  int32_t to_hook;
  uint8_t jump[2];
  int32_t to_entry;
};

struct hook_stub {
  struct entry_code code;
  const struct hook *own_hook;
  void (*entry)(void);
  struct hook hook;
  uint8_t moved[2 * LONGEST_START];
};

/* The loader may have added the shift already. */
static const void *table_of(const struct object *object, int64_t tag) {
  for (const Elf64_Dyn *entry = object->dynamic;
       readable((uint64_t)entry, sizeof *entry) && entry->d_tag; entry++)
    if (entry->d_tag == tag)
      return (void *)(entry->d_un.d_ptr + (entry->d_un.d_ptr < object->shift ? object->shift : 0));
  return NULL;
}

static const Elf64_Sym *find_symbol(const struct object *object, const char *name) {
  const struct {
    uint32_t buckets, first, filter_words, filter_shift;
    uint64_t filter[];
  } *table = table_of(object, DT_GNU_HASH);
  if (!readable((uint64_t)table, sizeof *table) || !table->buckets) return NULL;
  uint32_t hash = 5381;
  for (const char *at = name; *at; at++) hash = hash * 33 + (uint8_t)*at;
  const uint32_t *buckets = (void *)&table->filter[table->filter_words];
  const uint32_t *bucket = &buckets[hash % table->buckets], *hashes = &buckets[table->buckets];
  if (!readable((uint64_t)bucket, sizeof *bucket) || !*bucket) return NULL;
  for (uint32_t i = *bucket;; i++) {
    const uint32_t *listed = &hashes[i - table->first];
    if (!readable((uint64_t)listed, sizeof *listed)) return NULL;
    if ((*listed | 1) == (hash | 1)) {
      const Elf64_Sym *symbol = (const Elf64_Sym *)table_of(object, DT_SYMTAB) + i;
      if (!readable((uint64_t)symbol, sizeof *symbol)) return NULL;
      const char *own = (const char *)table_of(object, DT_STRTAB) + symbol->st_name;
      size_t size = strlen(name) + 1;
      if (readable((uint64_t)own, size) && same_bytes(own, name, size)) return symbol;
    }
    if (*listed & 1) return NULL;
  }
}

const Elf64_Phdr *code_segment(const struct object *object, uint64_t address) {
  for (const Elf64_Phdr *at = object->segments; at < object->segments + object->count; at++)
    if (at->p_type == PT_LOAD && at->p_flags == (PF_R | PF_X) &&
        address - object->shift - at->p_vaddr < at->p_filesz)
      return at;
  return NULL;
}

void *find_export(const struct object *object, const char *name) {
  const Elf64_Sym *symbol = find_symbol(object, name);
  if (!symbol || !symbol->st_shndx || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC) return NULL;
  uint64_t start = object->shift + symbol->st_value;
  return code_segment(object, start) && readable(start, LONGEST_START) ? (void *)start : NULL;
}

struct instruction {
  int size;     /* 0 if it cannot be moved */
  int distance; /* where it holds one of 32 bits, from its own end */
};

static struct instruction with_operand(const uint8_t *code, int at, int constant_bytes) {
  int mode = code[at] >> 6, base = code[at] & 7, size = at + 1;
  if (mode == 0 && base == 5) return (struct instruction){size + 4 + constant_bytes, size};
  if (mode != 3 && base == 4) base = code[size++] & 7;
  size += mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
  return (struct instruction){size + constant_bytes, 0};
}

static struct instruction decode(const uint8_t *code) {
  int at = (code[0] & 0xf0) == 0x40; /* past a REX prefix */
  switch (code[at]) {
  case 0x50 ... 0x57: return (struct instruction){at + 1, 0}; /* push */
  case 0xb8 ... 0xbf: return (struct instruction){at + ((code[0] & 0xf8) == WIDE ? 9 : 5), 0};
  case 0x31: /* xor, cmp, test, mov and lea */
  case 0x39:
  case 0x85:
  case 0x89:
  case 0x8b:
  case 0x8d: return with_operand(code, at + 1, 0);
  case 0x83: return with_operand(code, at + 1, 1); /* arithmetic with a constant */
  case 0x81: return with_operand(code, at + 1, 4);
  case TWO_BYTES:
    return (struct instruction){(code[at + 1] & 0xf0) == NEAR_BRANCH ? at + 6 : 0, at + 2};
  case JUMP: return (struct instruction){at + JUMP_BYTES, at + 1};
  default: return (struct instruction){0, 0};
  }
}

static uint8_t *put_distance(uint8_t *at, const void *to) {
  int32_t distance = (const uint8_t *)to - (at + sizeof distance);
  memcpy(at, &distance, sizeof distance);
  return at + sizeof distance;
}

/* Copies enough instructions to make room for a jump, and continues with the rest. */
static bool move_start(const uint8_t *start, uint8_t *to) {
  const uint8_t *from = start;
  while (from < start + JUMP_BYTES) {
    if ((*from & 0xf0) == SHORT_BRANCH) {
      *to++ = TWO_BYTES;
      *to++ = NEAR_BRANCH | (*from & 0x0f);
      to = put_distance(to, from + 2 + (int8_t)from[1]);
      from += 2;
      continue;
    }
    struct instruction next = decode(from);
    if (!next.size) return false;
    memcpy(to, from, next.size);
    if (next.distance) {
      int32_t distance;
      memcpy(&distance, from + next.distance, sizeof distance);
      put_distance(to + next.distance, from + next.distance + sizeof distance + distance);
    }
    from += next.size;
    to += next.size;
  }
  *to = JUMP;
  put_distance(to + 1, from);
  return true;
}

static bool set_writable(const void *at, size_t size, bool writable) {
  uint64_t start = (uint64_t)at & ~(PAGE - 1);
  int protection = PROT_READ | PROT_EXEC | (writable ? PROT_WRITE : 0);
  return kernel(SYS_mprotect, start, (uint64_t)at + size - start, protection) == 0;
}

static bool fill_stub(struct hook_stub *stub, const uint8_t *start, struct hook hook) {
  if (!set_writable(stub, sizeof *stub, true)) return false;
  const char *base = (char *)stub, *after_push = (char *)stub->code.jump;
  stub->code = (struct entry_code){{0xff, 0x35},
                                   (char *)&stub->own_hook - after_push,
                                   {0xff, 0x25},
                                   (char *)&stub->entry - (base + sizeof stub->code)};
  stub->own_hook = &stub->hook;
  stub->entry = enter_hook;
  stub->hook = hook;
  stub->hook.original = (any_function *)stub->moved;
  bool moved = move_start(start, stub->moved);
  return set_writable(stub, sizeof *stub, false) && moved;
}

any_function *hook_export(struct object *object, const char *name, struct hook hook) {
  uint8_t *start = find_export(object, name);
  if (!start) return NULL;
  if (same_bytes(start, branch_target, sizeof branch_target)) start += sizeof branch_target;
  /* An object's tables lie at its start. */
  if (!object->next_stub)
    object->next_stub = map_near(start, (uint64_t)table_of(object, DT_GNU_HASH), PAGE);
  struct hook_stub *stub = object->next_stub;
  if (!stub || (uint64_t)stub % PAGE + 2 * sizeof *stub > PAGE) return NULL;
  if (!fill_stub(stub, start, hook) || !set_writable(start, JUMP_BYTES, true)) return NULL;
  object->next_stub++;
  start[0] = JUMP;
  put_distance(start + 1, stub);
  set_writable(start, JUMP_BYTES, false);
  return stub->hook.original;
}

uint64_t call_original(const struct hook *hook, const struct hooked_call *call) {
  const uint64_t *args = call->args;
  return hook->original(args[0], args[1], args[2], args[3], args[4], args[5]);
}
