"""What an strace log leaves in doubt is never shown as known, and a hostile log costs little."""

import gzip
import os
import resource

import pytest

import c2sr
from agreement import check_agreement
from c2sr.importers.strace import lines as reading
from straces import run_strace
from test_import_strace import imported

START = ['1 open("/f", O_RDWR|O_CREAT|O_TRUNC|O_CLOEXEC, 0600) = 3', '1 write(3, "a", 1) = 1']
MAP = "1 mmap(NULL, 1, {}, MAP_SHARED, 3, 0) = 0x1000"
RIGHTS = "msg_control=[{cmsg_len=20, cmsg_level=SOL_SOCKET, cmsg_type=SCM_RIGHTS, cmsg_data=[3]}]"
THREAD = "1 clone(child_stack=0x1, flags=CLONE_VM|CLONE_FILES|CLONE_THREAD) = 2"
DOUBTS = {
    "passed": [f'1 sendmsg(9, {{msg_iov=[{{iov_base="x", iov_len=1}}], {RIGHTS}}}, 0) = 1'],
    "passed, as old versions say": [
        "1 sendmsg(9, {{cmsg_len=20, cmsg_level=SOL_SOCKET, cmsg_type=SCM_RIGHTS, {3}}}, 0) = 0"
    ],
    "unlogged child": ["1 fork() = 2"],
    "unlogged thread": [THREAD, *START],
    "through proc": ["1 fork() = 2", '2 open("/proc/1/fd/3", O_WRONLY) = 4', '2 write(4, "b", 1) = 1'],
    "attached thread": ['2 write(3, "b", 1) = 1'],
    "made writable": [MAP.format("PROT_READ"), "1 mprotect(0x1000, 1, PROT_READ|PROT_WRITE) = 0"],
    "filtered": ["1 +++ exited with 0 +++"],
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_file_that_may_have_changed_unseen_is_unknown(tmp_path, doubt):
    assert imported(tmp_path, START).cat("/f") == b"a"
    with pytest.raises(c2sr.NotKnown):
        imported(tmp_path, START + DOUBTS[doubt]).cat("/f")
    check_agreement(tmp_path / "t")


def test_a_mapping_that_grows_takes_the_new_bytes_with_it(tmp_path):
    lines = [*START, MAP.format("PROT_WRITE"), "1 ftruncate(3, 9000) = 0"]
    assert imported(tmp_path, lines).cat("/f", start=8000, end=8001) == b"\0"
    with pytest.raises(c2sr.NotKnown):
        imported(tmp_path, [*lines, "1 mremap(0x1000, 1, 9000, 0) = 0x1000"]).cat("/f", start=8000, end=8001)


def test_two_reads_at_one_position_have_no_known_offsets(tmp_path):
    start, late = ['1 open("/f", O_RDONLY) = 3', "1 fork() = 2"], '2 read(3, "b", 1) = 1'
    assert imported(tmp_path, [*start, '1 read(3, "a", 1) = 1', late]).cat("/f", end=2) == b"ab"
    with pytest.raises(c2sr.NotKnown):
        racing = ["1 read(3,  <unfinished ...>", late, '1 <... read resumed>"a", 1) = 1']
        imported(tmp_path, start + racing).cat("/f", end=1)


def test_the_links_in_dev_lead_to_their_descriptors(tmp_path):
    run_strace(tmp_path, "", "exec 3>f >&3; echo aaa; echo b >/dev/stdout; echo c >>/dev/fd/3", tmp_path / "log")
    c2sr.import_logs(tmp_path / "log", tmp_path / "t", folder="/w")
    assert c2sr.Trace(tmp_path / "t").cat("/w/f") == (tmp_path / "f").read_bytes() == b"b\nc\n"


@pytest.mark.parametrize(
    ("times", "waits", "content"),
    [((), True, b"abc"), ((), False, None), ((3, 4, 5), False, b"abc"), ((3, 5, 4), False, None)],
)
def test_the_files_of_ff_give_a_content_only_if_they_give_an_order(tmp_path, times, waits, content):
    write, end, other = times or (0, 0, 0)
    parent = [(1, START[0][2:]), (1, START[1][2:]), (2, "fork() = 2")]
    parent += [(other, "wait4(-1, NULL, 0, NULL) = 2")] * waits + [(other, 'write(3, "c", 1) = 1')]
    for pid, lines in ((1, parent), (2, [(write, 'write(3, "b", 1) = 1'), (end, "exit_group(0) = ?")])):
        text = "".join(f"1700000000.00000{time} " * bool(times) + f"{line}\n" for time, line in lines)
        (tmp_path / f"log.{pid}").write_text(text)
    c2sr.import_logs(sorted(tmp_path.iterdir()), tmp_path / "t")
    if content:
        assert c2sr.Trace(tmp_path / "t").cat("/f") == content
    else:
        with pytest.raises(c2sr.NotKnown):
            c2sr.Trace(tmp_path / "t").cat("/f")


def family(trace):
    return [(process.pid, process.parent) for process in trace.processes()]


def test_a_pid_namespace_adds_no_process(tmp_path):
    start = ["10 unshare(CLONE_NEWPID) = 0", "10 fork() = 11", "11 fork() = 2"]
    assert family(imported(tmp_path, [*start, "12 getpid() = 2"])) == [(10, None), (11, 10), (12, 11)]
    trace = imported(tmp_path, [*start, "11 fork() = 3", "13 getpid() = 3", "11 fork() = 4", "12 getpid() = 2"])
    assert family(trace) == [(10, None), (11, 10), (13, None), (12, None)]
    assert sum("--pidns-translation" in gap.message for gap in trace.info().gaps) == 3


def test_a_child_that_outlives_its_parent_keeps_its_lines_with_qq(tmp_path):
    lines = ["getpid() = 5", "fork() = 6", "[pid     5] exit_group(0) = ?", "getppid() = 1", "exit_group(3) = ?"]
    assert [(p.pid, p.status) for p in imported(tmp_path, lines).processes()] == [(5, 0), (6, 3)]


def test_only_successes_are_a_gap_and_a_child_may_precede_its_clone(tmp_path):
    lines = ['1 execve("/a", ["a"], NULL) = 0', "2 getpid() = 2", "1 vfork() = 2", "2 +++ exited with 0 +++"]
    trace = imported(tmp_path, lines)
    assert family(trace) == [(1, None), (2, 1)]
    assert "filtered" in {gap.kind for gap in trace.info().gaps}


def test_the_threads_that_strace_attached_to_are_one_process(tmp_path):
    lines = ["strace: Process 1 attached with 2 threads", f"[pid     2] {START[0][2:]}", f"[pid     1] {START[1][2:]}"]
    trace = imported(tmp_path, lines)
    assert (family(trace), trace.cat("/f")) == ([(1, None)], b"a")


def test_more_packed_files_than_may_be_open(tmp_path):
    for pid in range(1, 301):
        (tmp_path / f"log.{pid}.gz").write_bytes(gzip.compress(b"1700000000.000001 getppid() = 1\n" * 3))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 200, limits[1]))
    try:
        assert c2sr.import_logs(tmp_path, tmp_path / "t").events == 900
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize("path", ["/absolute", "/relative", "/../outside", "/proc/self/root{}/outside"])
def test_a_log_reaches_nothing_outside_the_root(tmp_path, path):
    (root := tmp_path / "root").mkdir()
    (tmp_path / "outside").write_text("secret")
    (root / "absolute").symlink_to(tmp_path / "outside")
    (root / "relative").symlink_to("../outside")
    lines = [f'1 execve("{path.format(tmp_path)}", ["a"], NULL) = 0', "1 brk(NULL) = 0x1", '1 write(1, "x", 1) = 1']
    with pytest.raises(c2sr.Error, match="no such file"):
        imported(tmp_path, lines).reconstruct(root=root)


def test_lines_that_are_made_to_be_slow(tmp_path):
    """Each of these took minutes, or gigabytes."""
    lines = [*START, "1 --- " + "A" * 400_000, "1 read(3, <unfinished ...>"]
    lines += [f"1 <... read resumed>{'a' * 4000} <unfinished ...>"] * 5000
    lines += ["1 readv(3, [], 1) = 1", *[" = 1 buffers in vector 1", " * 1 bytes in buffer 9999"] * 1000]
    assert imported(tmp_path, lines).info().sources[0].unread == 1001


def test_a_packed_file_of_empty_lines_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_SPARE_LINES", 1000)
    (tmp_path / "log").write_bytes(gzip.compress(b"getpid() = 1" + b"\n" * 100_000))
    with pytest.raises(c2sr.Error, match="unpack it first"):
        c2sr.import_logs(tmp_path / "log", tmp_path / "t")


def test_a_file_of_unknown_size_is_not_called_empty_or_unchanged(tmp_path):
    trace = imported(tmp_path, ['1 open("/f", O_WRONLY|O_APPEND) = 3', '1 write(3, "a", 1) = 1'])
    assert trace.diff("/f").same is None
    with pytest.raises(c2sr.NotKnown, match="that the log can place"):
        trace.lineage("backward", "/f")


@pytest.mark.parametrize(("ending", "result"), [("1", None), ("12", 12)])
def test_a_last_number_that_may_be_cut_is_no_result(tmp_path, ending, result):
    (tmp_path / "log").write_text(f'write(1, "twelve bytes", 12) = {ending}')
    c2sr.import_logs(tmp_path / "log", tmp_path / "t")
    assert [event.result for event in c2sr.Trace(tmp_path / "t").events()] == [result]
