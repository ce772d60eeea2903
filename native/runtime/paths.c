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

/* Leaves the folder's path in the thread. Returns false if it has none. */
static bool find_folder(struct thread *thread, int dirfd) {
  uint32_t stamp = folder_stamp(thread, dirfd), renames = LOAD(ring->renames);
  if (stamp && stamp == thread->folder.stamp && renames == thread->folder.renames) return true;
  char *path = thread->folder.path;
  long length = dirfd == AT_FDCWD ? kernel(SYS_getcwd, path, PAGE) - 1 : link_of(dirfd, path);
  bool found = length > 0 && path[0] == '/';
  thread->folder.stamp = found ? stamp : 0;
  thread->folder.renames = renames;
  thread->folder.length = length;
  return found;
}

/* Builds the absolute path in the thread's scratch space; it is empty if that cannot be done. */
char *absolute(struct thread *thread, int dirfd, const char *path) {
  char *full = thread->scratch, *end = full;
  full[0] = 0;
  if (!path) return full;
  if (path[0] != '/') {
    if (!find_folder(thread, dirfd)) return full;
    memcpy(full, thread->folder.path, thread->folder.length);
    end = append_text(full + thread->folder.length, "/");
  }
  memcpy(end, path, strlen(path) + 1);
  return full;
}

void begin_look(struct thread *thread, uint64_t id, enum look_kind kind) {
  log_note(thread, NOTE_LOOK, id);
  thread->draft.args[LOOK_KIND] = kind;
  thread->draft.args[LOOK_OWN_ROOT] = has_mark(thread, MARK_OWN_ROOT);
}

/* The collector can only see what a process with its own root sees while that process is there. */
void finish_look(struct thread *thread, const char *full) {
  log_part(thread, 0, 0, full, strlen(full));
  log_commit(thread);
  INCREMENT(ring->looks_asked);
  if (has_mark(thread, MARK_OWN_ROOT)) await_looks();
}

/* Returns whether anybody had asked for this before. */
static bool was_seen(struct thread *thread, const char *full, uint64_t outcome, bool mark) {
  uint64_t hash = hash_mix(hash_mix(hash_text(full), outcome), thread->process->ticket.root);
  uint64_t *ways = &ring->paths[hash % (RING_PATHS / RING_WAYS) * RING_WAYS];
  uint64_t *seen = &ways[(hash >> 32) % RING_WAYS];
  for (uint64_t *way = ways; way < ways + RING_WAYS; way++) {
    if (LOAD(*way) == hash) return true;
    if (!*way) seen = way;
  }
  if (mark) STORE(*seen, hash);
  return false;
}

static void look_once(struct thread *thread, uint64_t id, const char *full, uint64_t outcome) {
  if (!full[0] || was_seen(thread, full, outcome, false)) return;
  begin_look(thread, id, LOOK_AT_PATH);
  finish_look(thread, full);
  was_seen(thread, full, outcome, true);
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

static void cut_last_name(char *path) {
  size_t end = strlen(path);
  while (end > 1 && path[end - 1] == '/') end--;
  while (end > 1 && path[end - 1] != '/') end--;
  path[end] = 0;
}

/* Whether the call's own record says all that a look at the path's last name would. */
static bool describes_itself(const struct call *call) {
  const struct stat *found = NULL;
  if (call->number == SYS_lstat) found = (void *)call->args[1];
  if (call->number == SYS_newfstatat && (call->args[3] & AT_SYMLINK_NOFOLLOW))
    found = (void *)call->args[2];
  return found && !call->record.result && S_ISREG(found->st_mode);
}

void look_at_paths(struct thread *thread) {
  const struct call *call = &thread->call;
  enum family family = call->row->family;
  if (family == FAMILY_CONNECT || family == FAMILY_SEND) look_at_socket(thread);
  if (find_argument(call, CAPTURE_PATH) < 0) return;
  uint64_t outcome = family == FAMILY_OPEN ? call->files[SIDE_TARGET].stat.st_ino : 1;
  FOR_EACH_BIT(i, call->row->inputs) {
    const char *path = path_at(call, i);
    if (!path) continue;
    char *full = absolute(thread, dirfd_of(call, i), path);
    if (describes_itself(call)) cut_last_name(full);
    look_once(thread, call->record.id, full, failed(call->record.result) ? 0 : outcome);
  }
}

/* `found` is what the path leads to, if anything. The caller then waits for the looks. */
void look_before_change(struct thread *thread, int argument, const struct stat *found) {
  const char *path = path_at(&thread->call, argument);
  if (!path) return;
  char *full = absolute(thread, dirfd_of(&thread->call, argument), path);
  /* One name of a file that was met before can only be the name that it was met by. */
  bool known = found && S_ISREG(found->st_mode) && found->st_nlink == 1 && same_version(found);
  if (!found || known) cut_last_name(full);
  look_once(thread, LOAD(ring->next_id), full, found && !known ? found->st_ino : 0);
}

/* Asks for `length` bytes from the file's offset on. The collector finds the file by its path or,
 * failing that, by the descriptor, which is only sure to be there while we wait. */
void ask_snapshot(struct thread *thread, uint64_t id, int dirfd, const char *path,
                  const struct file_use *file, uint64_t length) {
  const char *full = absolute(thread, dirfd, path);
  begin_look(thread, id, LOOK_AT_CONTENT);
  thread->draft.args[LOOK_FD] = file->fd;
  thread->draft.args[LOOK_OFFSET] = file->offset;
  thread->draft.args[LOOK_LENGTH] = length;
  log_part(thread, PART_STAT, SIDE_TARGET, &file->stat, sizeof file->stat);
  finish_look(thread, full);
  was_seen(thread, full, file->stat.st_ino, true);
  if (!full[0] || after_prefix(full, "/proc/") || after_prefix(full, "/dev/")) await_looks();
}

void await_looks(void) {
  uint32_t asked = LOAD(ring->looks_asked), served;
  while ((int32_t)(asked - (served = LOAD(ring->looks_served))) > 0) {
    STORE(ring->looks_awaited, asked);
    if (!await_change(&ring->looks_served, served)) return;
  }
}
