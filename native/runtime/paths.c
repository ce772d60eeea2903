/* Asks the collector to look at paths (the folders and links on the way) and to snapshot files.
 * It does so in its own time; a call that would change what it sees waits for it first. */
#include "runtime.h"

#include <linux/limits.h>
#include <sys/socket.h>
#include <sys/un.h>

int dirfd_of(const struct call *call, int path_argument) {
  bool has = path_argument > 0 && call->row->capture[path_argument - 1] == CAPTURE_DIRFD;
  return has ? (int)call->args[path_argument - 1] : AT_FDCWD;
}

/* Builds the absolute path in the thread's scratch space; it is empty if that cannot be done. */
static char *absolute(struct thread *thread, int dirfd, const char *path) {
  char *full = thread->scratch, link[48];
  long length = 0;
  full[0] = 0;
  if (!path) return full;
  if (path[0] != '/') {
    append_number(append_text(link, "/proc/self/fd/"), dirfd, 10);
    length = dirfd == AT_FDCWD ? kernel(SYS_getcwd, full, PATH_MAX) - 1
                               : kernel(SYS_readlink, link, full, PATH_MAX);
    if (length <= 0 || full[0] != '/') {
      full[0] = 0;
      return full;
    }
    full[length++] = '/';
  }
  append_text(full + length, path);
  return full;
}

static void finish_look(struct thread *thread, const char *full) {
  log_part(thread, 0, 0, full, strlen(full));
  log_commit(thread);
  INCREMENT(ring->looks_asked);
}

static void look_once(struct thread *thread, uint64_t id, const char *full, uint64_t outcome) {
  uint64_t hash = hash_mix(hash_text(full), outcome), *seen = &ring->paths[hash % RING_PATHS];
  if (!full[0] || LOAD(*seen) == hash) return;
  log_note(thread, NOTE_LOOK, id);
  finish_look(thread, full);
  STORE(*seen, hash);
}

/* `outcome` tells apart what the path led to, so that the collector looks again when it differs. */
void look(struct thread *thread, uint64_t id, int dirfd, const char *path, uint64_t outcome) {
  if (path[0]) look_once(thread, id, absolute(thread, dirfd, path), outcome);
}

static const char *path_at(const struct call *call, int i) {
  bool is_path = call->row->capture[i] == CAPTURE_PATH;
  return is_path && readable_length(call->args[i], PATH_MAX) > 0 ? (char *)call->args[i] : NULL;
}

static void look_at_socket(struct thread *thread) {
  const struct call *call = &thread->call;
  int position = find_argument(call, CAPTURE_ADDRESS_IN);
  struct sockaddr_un address[2] = {0}; /* the path need not end in a NUL; the second supplies one */
  uint32_t size = position < 0 ? 0 : call->args[position + 1];
  if (!size || size > sizeof *address || !call->args[position]) return;
  if (readable(call->args[position], size)) memcpy(address, (void *)call->args[position], size);
  if (address->sun_family == AF_UNIX)
    look(thread, call->record.id, AT_FDCWD, address->sun_path, !failed(call->record.result));
}

void look_at_paths(struct thread *thread) {
  const struct call *call = &thread->call;
  if (call->row->family != FAMILY_BIND) look_at_socket(thread);
  uint64_t outcome = call->row->family == FAMILY_OPEN ? call->files[SIDE_TARGET].stat.st_ino : 1;
  for (int i = 0; i < 6; i++) {
    const char *path = path_at(call, i);
    if (path)
      look(thread, call->record.id, dirfd_of(call, i), path,
           failed(call->record.result) ? 0 : outcome);
  }
}

static void cut_last_name(char *path) {
  size_t end = strlen(path);
  while (end > 1 && path[end - 1] == '/') end--;
  while (end > 1 && path[end - 1] != '/') end--;
  path[end] = 0;
}

void look_before_change(struct thread *thread) {
  const struct call *call = &thread->call;
  for (int i = 0; i < 6; i++) {
    const char *path = path_at(call, i);
    if (!path) continue;
    struct stat stat = {0};
    char *full = absolute(thread, dirfd_of(call, i), path);
    if (kernel(SYS_newfstatat, dirfd_of(call, i), path, &stat, AT_SYMLINK_NOFOLLOW) < 0)
      cut_last_name(full);
    look_once(thread, LOAD(ring->next_id), full, stat.st_ino);
  }
  await_looks();
}

/* Asks for `length` bytes from the file's offset on. The collector finds the file by its path or,
 * failing that, by the descriptor, which is only sure to be there while we wait. */
void ask_snapshot(struct thread *thread, uint64_t id, int dirfd, const char *path,
                  const struct file_use *file, uint64_t length) {
  const char *full = absolute(thread, dirfd, path);
  log_note(thread, NOTE_LOOK, id);
  thread->draft.args[LOOK_SNAPSHOT] = true;
  thread->draft.args[LOOK_FD] = file->fd;
  thread->draft.args[LOOK_OFFSET] = file->offset;
  thread->draft.args[LOOK_LENGTH] = length;
  log_part(thread, PART_STAT, SIDE_TARGET, &file->stat, sizeof file->stat);
  finish_look(thread, full);
  if (!full[0] || after_prefix(full, "/proc/") || after_prefix(full, "/dev/")) await_looks();
}

void await_looks(void) {
  uint32_t asked = LOAD(ring->looks_asked), served;
  while ((int32_t)(asked - (served = LOAD(ring->looks_served))) > 0)
    if (!await_change(&ring->looks_served, served)) return;
}
