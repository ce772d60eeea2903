/* The secrets of TLS, taken through each library's own key log, and sent to the collector.
 *
 * - OpenSSL and GnuTLS call a function with each secret. One of our relays stands in for the
 *   program's function, calls it in turn, and is hidden when the program asks which is set.
 * - NSS only writes to the file that SSLKEYLOGFILE names. If the program has none, NSS alone is
 *   told a name, and gets a descriptor that the kernel never sees. */
#include "hooks.h"

#include <sys/mman.h>

#define RANDOM_BYTES 32
#define MAX_LABEL_BYTES 64
#define MAX_SECRET_BYTES 64
#define MAX_LINE_BYTES (MAX_LABEL_BYTES + 2 * (RANDOM_BYTES + MAX_SECRET_BYTES) + 3)
#define UNSEEN_FD INT32_MAX /* above the kernel's highest limit */

static void log_lines(struct thread *thread, const char *lines, size_t size) {
  begin_look(thread, 0, LOOK_AT_KEYS);
  log_part(thread, 0, 0, lines, size);
  log_commit(thread);
}

/* From the program's own code. */
static void send_line(const char *line, size_t size) {
  struct thread *thread = LOAD(main_process.released) ? NULL : current_thread();
  if (!thread || thread->busy) return;
  thread->busy = 1;
  if (!LOAD(thread->process->released)) log_lines(thread, line, size);
  signals_release(thread);
}

/* OpenSSL and GnuTLS */

struct datum {
  const uint8_t *data;
  unsigned size;
};

typedef int key_callback(void *session, const char *text, const struct datum *secret);
typedef void random_getter(void *session, struct datum *client, struct datum *server);
typedef key_callback *callback_getter(void *owner);
typedef void callback_setter(void *owner, key_callback *callback);

enum given { GIVEN_RANDOM, GIVEN_GETTER, GIVEN_SETTER };

static char *append_hex(char *to, const struct datum *bytes) {
  *to++ = ' ';
  for (unsigned i = 0; i < 2 * bytes->size; i++)
    *to++ = "0123456789abcdef"[bytes->data[i / 2] >> (i % 2 ? 0 : 4) & 15];
  return to;
}

static void send_secret(const char *label, const struct datum *random, const struct datum *secret) {
  char line[MAX_LINE_BYTES];
  if (strlen(label) > MAX_LABEL_BYTES || random->size != RANDOM_BYTES ||
      secret->size > MAX_SECRET_BYTES)
    return;
  send_line(line, append_hex(append_hex(append_text(line, label), random), secret) - line);
}

/* A callback is told nothing but its session, so each of the program's has a relay of its own. */
#define FOR_EACH_RELAY(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7)
#define DECLARE_RELAY(number) static key_callback relay_##number;
#define NAME_RELAY(number) {.ours = relay_##number},
#define DEFINE_RELAY(number)                                                                       \
  static int relay_##number(void *session, const char *text, const struct datum *secret) {         \
    return pass_on(&relays[number], session, text, secret);                                        \
  }

FOR_EACH_RELAY(DECLARE_RELAY)
static struct relay {
  key_callback *ours, *theirs;
  random_getter *get_random; /* of GnuTLS. OpenSSL gives whole lines */
  uint32_t taken, ready;
} relays[] = {FOR_EACH_RELAY(NAME_RELAY)};

static int pass_on(const struct relay *relay, void *session, const char *text,
                   const struct datum *secret) {
  if (relay->get_random) {
    struct datum client = {0}, server;
    relay->get_random(session, &client, &server);
    send_secret(text, &client, secret);
  } else {
    send_line(text, strlen(text));
  }
  return relay->theirs ? relay->theirs(session, text, secret) : 0;
}
FOR_EACH_RELAY(DEFINE_RELAY)

static key_callback *unrelayed(key_callback *callback) {
  for (const struct relay *relay = relays; relay < relays + COUNT(relays); relay++)
    if (callback == relay->ours) return relay->theirs;
  return callback;
}

/* With no relay left, the program's callback is set as it is. */
static key_callback *relayed(const struct hook *hook, key_callback *callback) {
  random_getter *get_random = hook->given[GIVEN_RANDOM];
  callback = unrelayed(callback);
  for (struct relay *relay = relays; relay < relays + COUNT(relays); relay++) {
    if (!LOAD(relay->taken) && REPLACE(relay->taken, 0, 1)) {
      relay->theirs = callback;
      relay->get_random = get_random;
      STORE(relay->ready, true);
    }
    if (LOAD(relay->ready) && relay->theirs == callback && relay->get_random == get_random)
      return relay->ours;
  }
  return callback;
}

static void on_get(const struct hook *hook, struct hooked_call *call) {
  call->result = (uint64_t)unrelayed((key_callback *)call_original(hook, call));
}

static void on_set(const struct hook *hook, struct hooked_call *call) {
  callback_setter *set = (void *)hook->original;
  set((void *)call->args[0], relayed(hook, (key_callback *)call->args[1]));
}

static void set_relay(const struct hook *hook, void *owner) {
  callback_getter *get = hook->given[GIVEN_GETTER];
  callback_setter *set = hook->given[GIVEN_SETTER];
  set(owner, relayed(hook, get(owner)));
}

static void on_new_context(const struct hook *hook, struct hooked_call *call) {
  if ((call->result = call_original(hook, call))) set_relay(hook, (void *)call->result);
}

static void on_new_session(const struct hook *hook, struct hooked_call *call) {
  if ((int)(call->result = call_original(hook, call)) == 0)
    set_relay(hook, *(void **)call->args[0]);
}

static bool hook_accessors(struct object *object, const char *getter, const char *setter,
                           struct hook *hook) {
  hook->handler = on_get;
  if (!(hook->given[GIVEN_GETTER] = hook_export(object, getter, *hook))) return false;
  hook->handler = on_set;
  return (hook->given[GIVEN_SETTER] = hook_export(object, setter, *hook));
}

static void hook_openssl(struct object *object) {
  struct hook hook = {0};
  if (!hook_accessors(object, "SSL_CTX_get_keylog_callback", "SSL_CTX_set_keylog_callback", &hook))
    return;
  hook.handler = on_new_context;
  hook_export(object, "SSL_CTX_new", hook);
  hook_export(object, "SSL_CTX_new_ex", hook);
}

static void hook_gnutls(struct object *object) {
  struct hook hook = {.given[GIVEN_RANDOM] = find_export(object, "gnutls_session_get_random")};
  if (!hook.given[GIVEN_RANDOM] || !hook_accessors(object, "gnutls_session_get_keylog_function",
                                                   "gnutls_session_set_keylog_function", &hook))
    return;
  hook.handler = on_new_session;
  hook_export(object, "gnutls_init", hook);
}

/* NSS */

/* Should the runtime let go before this is opened, no harm is done. */
static const char unseen_file[] = "/dev/null";
static struct {
  uint64_t code, code_bytes;
  const char *file; /* known by its address */
  int fd;
} nss = {.fd = -1};

static void on_variable(const struct hook *hook, struct hooked_call *call) {
  const char *value = (char *)(call->result = call_original(hook, call));
  const char *rest = after_prefix((const char *)call->args[0], "SSLKEYLOGFILE");
  if (!rest || *rest || call->caller - nss.code >= nss.code_bytes || LOAD(main_process.released))
    return;
  nss.file = value && *value ? value : unseen_file;
  call->result = (uint64_t)nss.file;
}

static bool opens(const struct call *call, const char *file) {
  return file && call->number == SYS_openat && call->args[1] == (uint64_t)file;
}

/* Returns whether the call is on the unseen file. It then has its result, and is no event. */
bool keys_divert(struct thread *thread) {
  struct call *call = &thread->call;
  if (nss.file != unseen_file) return false;
  if (opens(call, unseen_file)) {
    call->record.result = UNSEEN_FD;
    return true;
  }
  if (call->args[0] != UNSEEN_FD) return false;
  switch (call->number) {
  case SYS_write:
    if (readable(call->args[1], call->args[2]))
      log_lines(thread, (const char *)call->args[1], call->args[2]);
    call->record.result = call->args[2];
    return true;
  case SYS_lseek:
  case SYS_close: return true;
  case SYS_fstat:
  case SYS_newfstatat: call->record.result = -EBADF; return true;
  default: return false;
  }
}

/* Libraries */

/* Of a program or a library that no thread has entered yet. */
void keys_hook(const Elf64_Phdr *segments, size_t count, uint64_t shift) {
  if (!ring->wants_keys) return;
  struct object object = {.shift = shift, .segments = segments, .count = count};
  for (size_t i = 0; i < count; i++)
    if (segments[i].p_type == PT_DYNAMIC) object.dynamic = (void *)(shift + segments[i].p_vaddr);
  hook_openssl(&object);
  hook_gnutls(&object);
  hook_export(&object, "PR_GetEnvSecure", (struct hook){.handler = on_variable});
  const Elf64_Phdr *code = code_segment(&object, (uint64_t)find_export(&object, "SSL_ImportFD"));
  if (!code) return;
  nss.code = shift + code->p_vaddr;
  nss.code_bytes = code->p_filesz;
}

/* The library that glibc's loader is mapping, which it does for one at a time. It is whole when
 * its descriptor is closed, and nothing of it has run. */
static struct {
  int fd;
  uint64_t image;
} loading;

/* `image` is where a shared object's header is mapped. */
static void hook_image(uint64_t image) {
  const Elf64_Ehdr *header = (void *)image;
  if (readable(image, PAGE) && same_bytes(header, ELFMAG, SELFMAG) && header->e_type == ET_DYN &&
      header->e_phoff < PAGE && header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) <= PAGE)
    keys_hook((void *)(image + header->e_phoff), header->e_phnum, image);
}

void keys_after(struct thread *thread) {
  const struct call *call = &thread->call;
  long result = call->record.result;
  int fd = call->args[0];
  switch (call->number) {
  case SYS_mmap:
    if (!(call->args[3] & MAP_DENYWRITE) || call->args[5] || failed(result) || loading.image) break;
    loading.fd = call->args[4];
    loading.image = result;
    break;
  case SYS_close:
    if (fd == nss.fd) nss.fd = -1;
    if (!loading.image || fd != loading.fd) break;
    hook_image(loading.image);
    loading.image = 0;
    break;
  case SYS_openat:
    if (opens(call, nss.file)) nss.fd = result;
    break;
  case SYS_write:
    if (fd == nss.fd && result > 0) log_lines(thread, (const char *)call->args[1], result);
  }
}
