"""Audit logs, in all their forms. tests/logs/ausearch.txt is what ausearch 3.0.9 -i printed, in Berlin's zone."""

import gzip
import importlib
import random
import re
from pathlib import Path

import pytest
from audit_logs import AT_FDCWD, Log, address, execve, item, write

import c2sr
from audit_samples import FORMS, intrusion
from c2sr.importers.audit import losses, ordering
from c2sr.trace.reader import Trace
from c2sr.trace.records import Part

INTERPRETED = (Path(__file__).parent / "logs/ausearch.txt").read_bytes()
START = 1_700_000_000 * 10**9


class Imported:
    def __init__(self, folder, logs, options):
        paths = [folder / f"audit.log.{number}" for number in range(len(logs))]
        for path, log in zip(paths, logs, strict=True):
            path.write_bytes(log if isinstance(log, bytes) else log.text())
        self.made = c2sr.import_logs(paths, folder / "t.c2sr", **options)
        self.trace = c2sr.Trace(self.made.path)
        self.events, self.info = list(self.trace.events()), self.trace.info()
        self.gaps = [(gap.kind, gap.first, gap.last) for gap in self.info.gaps]
        self.resources = [event.resource for event in self.events]
        self.facts = [(e.time_ns, e.pid, e.call, e.result, e.resource, getattr(e, "argv", None)) for e in self.events]
        self.records = Trace.open(self.made.path).calls


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    return lambda *logs, **options: Imported(tmp_path_factory.mktemp("audit"), logs, options)


@pytest.fixture(scope="module")
def raw(imported):
    return imported(intrusion())


def test_an_intrusion(raw):
    assert [(e.call, e.resource) for e in raw.events if e.resource][1:] == [
        ("execve", "/bin/sh"),
        ("execve", "/usr/bin/curl"),
        ("connect", "tcp:192.0.2.9:80"),
        ("openat", "/tmp/a b"),
        ("execve", "/tmp/a b"),
        ("unlink", "/tmp/a b"),
        ("openat", "/etc/shadow"),
        ("openat", "/root/.ssh/authorized_keys"),
        ("open", "/tmp/job"),
        ("rename", "/etc/cron.d/job"),
        ("truncate", "/var/log/wtmp"),
        ("connect", "inet:203.0.113.5:4444"),
        ("execveat", "/memfd:k"),
    ]
    assert (raw.info.events, raw.info.calls, raw.gaps, raw.made.caveats) == (19, 17, [], [])
    assert raw.events[0].time_ns == START + 4_000_000
    assert raw.events[3].argv == ["curl", "-so", "/tmp/a b", "http://stage.test/x"]
    assert b"".join(record.part(Part.TEXT) + b"\n" for record in raw.records) == intrusion().text()
    processes = [(p.pid, p.parent, p.status) for p in raw.trace.processes()]
    assert processes == [
        (800, None, None),
        (900, 800, None),
        (901, 900, 0),
        (903, 900, None),
        (904, 903, 139),
        (950, None, None),
    ]


def test_summaries_say_what_is_special(raw):
    summaries = {event.call: event.summary for event in raw.events}
    assert (summaries["truncate"], summaries["unlink"]) == ("length=0", "")
    assert summaries["message"].startswith('USER_CMD cwd="/root" cmd=')


def test_triage_and_leads_claim_no_content(raw):
    triage = raw.trace.triage()
    assert {file.name: file.changes for file in triage.files} == {
        "/tmp/a b": ["created", "executed", "deleted"],
        "/root/.ssh/authorized_keys": ["written"],
        "/tmp/job": ["created", "renamed"],
        "/etc/cron.d/job": ["created"],
        "/var/log/wtmp": ["written"],
    }
    assert not any(each.sha256 for each in (*triage.files, *triage.programs))
    assert (triage.programs[0].path, triage.files[0].process) == ("/usr/sbin/php-fpm", "curl")
    for file in triage.files:
        with pytest.raises(c2sr.Error):
            raw.trace.cat(file.name)
    rules = {lead.rule for lead in raw.trace.leads()}
    assert rules >= {"server-starts-shell", "deleted-itself", "cron", "logs-wiped", "run-from-memory"}
    assert rules >= {"connected-wrote-and-run", "start-up-opened", "credentials-opened"}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_events(imported, raw, form):
    options = {"date": "2023-11-14", "zone": "UTC"} if form == "short journal" else {}
    found = imported(FORMS[form](intrusion(enriched=True).text()), **options)
    assert found.facts == raw.facts
    assert [kind for kind, _, _ in found.gaps] == ["unstamped"] * ("journal" in form)
    assert found.info.host == ("" if form in ("dmesg", "old auditd", "grep") else "web1")


def test_ausearch(imported, raw):
    assert imported(INTERPRETED, zone="Europe/Berlin").facts == raw.facts
    assert imported(INTERPRETED).made.timing == "no-zone"
    both = imported(INTERPRETED, intrusion(), zone="Europe/Berlin")
    assert (both.facts, both.gaps) == (raw.facts, [])
    with pytest.raises(c2sr.Error, match="give --zone"):
        imported(INTERPRETED, intrusion())


@pytest.mark.parametrize(
    ("written", "day"),
    [
        ("14/11/23", None),
        ("11/14/2023", None),
        ("14.11.2023", None),
        ("2023-11-14", None),
        ("2023年11月14日", None),
        ("23/11/14", "2023-11-14"),
    ],
)
def test_dates_of_other_locales(imported, raw, written, day):
    found = imported(INTERPRETED.replace(b"11/14/23", written.encode()), zone="+01:00", date=day)
    assert found.facts == raw.facts


def test_an_ambiguous_date_is_asked_for_unless_another_settles_it(imported):
    text = INTERPRETED.replace(b"11/14/23", b"03/04/23")
    with pytest.raises(c2sr.Error, match=r"03/04/23, which is 2023-03-04 or 2023-04-03.*--date"):
        imported(text)
    march, april = (imported(text, date=day, zone="UTC").facts[0][0] for day in ("2023-03-04", "2023-04-03"))
    assert april - march == 30 * 86_400 * 10**9
    assert imported(text, INTERPRETED.replace(b"11/14/23", b"25/04/23"), zone="UTC").facts[0][0] == april
    with pytest.raises(c2sr.Error, match="--date"):
        imported(text, date="2023-05-05")


def test_a_journal_without_a_year_overlapping_and_with_the_kernels_copies(imported, raw):
    text = FORMS["short journal"](intrusion().text())
    found = imported(text + FORMS["kernel log"](intrusion().text()), text)
    assert found.made.timing == "no-date"
    assert [fact[1:] for fact in found.facts] == [fact[1:] for fact in raw.facts]
    assert found.records[0].time == (START + 4_000_000) % (86_400 * 10**9)


def test_a_journals_interleaved_records_go_to_no_call(imported):
    log = Log()
    log.call("open", [], item("/a"), result=3, pid=5)
    log.call("open", [], item("/b"), result=3, pid=6)
    log.lines.insert(1, log.lines.pop(4))
    assert imported(log).resources == ["/a", "/b"]
    assert imported(FORMS["journal"](log.text())).resources == [None, None]


@pytest.mark.parametrize("serial", [5000, 2**32 - 9])
def test_records_in_any_order_and_any_files_count_once(imported, raw, monkeypatch, serial):
    monkeypatch.setattr(ordering, "RUN_BYTES", 3000)
    lines, chance = intrusion(serial=serial).text().splitlines(keepends=True), random.Random(serial)
    rotated = [gzip.compress(b"".join(lines[40:])), b"".join(lines[:22]), b"".join(lines[12:50])]
    for logs in (rotated, [b"".join(lines * 2)], [b"".join(chance.sample(lines, len(lines)))]):
        found = imported(*logs)
        assert (found.facts, found.gaps) == (raw.facts, [])


def test_serials_that_wrap_within_a_millisecond(imported):
    log = Log(serial=2**32 - 3)
    for pid in range(1, 6):
        log.call("getpid", pid=pid)
        log.milliseconds -= 4
    found = imported(log)
    assert ([event.pid for event in found.events], found.gaps) == ([1, 2, 3, 4, 5], [])


def test_several_machines(imported, raw):
    log = intrusion(node="web1").text() + intrusion(node="db").text()
    mixed = imported(log)
    assert mixed.gaps == [("machines", 1, None)] and "web1, db" in mixed.made.caveats[0]
    assert len(mixed.trace.processes()) == 2 * len(raw.trace.processes())
    assert {(p.pid, p.parent) for p in mixed.trace.processes()} >= {(900, 800), (900 + 2**22, 800 + 2**22)}
    one = imported(log, host="db")
    assert (one.facts, one.info.host, one.gaps) == (raw.facts, "db", [])
    with pytest.raises(c2sr.Error, match="no record of mail; its machines are web1, db"):
        imported(log, host="mail")


@pytest.mark.parametrize(
    ("records", "argv"),
    [
        (['argc=3 a0="x" a1_len=8 a1[0]=6120', ' a1[1]=6263 a2=""'], ["x", "a bc", ""]),
        ([' a1[1]="cd"', 'argc=2 a0="x" a1_len=4 a1[0]="ab"'], ["x", "abcd"]),
        (['argc=2 a0="x" a1_len=8 a1[0]=6120'], ["x", "a …"]),
        (['argc=3 a0="x" a1_len=6 a1[0]="ab"', ' a1[2]="ef" a2="y"'], ["x", "ab…"]),
        (['argc=3 a0="x"', ' a2="z"'], ["x", "…"]),
        (['argc=2 a0="ABCD" a1=FF0A'], ["ABCD", "\udcff\n"]),
        ([' a7="x"'], ["…"]),
    ],
)
def test_arguments(imported, records, argv):
    log = Log()
    log.call("execve", [], *(f"EXECVE {record}" for record in records), item("/x"))
    found = imported(log)
    assert (found.events[0].argv, found.gaps) == (argv, [("cut", 1, 1)] * argv[-1].endswith("…"))


def test_the_longest_command_line(imported):
    log, word = Log(), " " * 120_000
    pieces = [
        f"EXECVE {'argc=12' * (n + at == 0)}{f' a{n}_len=240000' * (at == 0)} a{n}[{at}]={'20' * 3000}"
        for n in range(12)
        for at in range(40)
    ]
    log.call("execve", [], *pieces, item("/x"))
    assert imported(log).events[0].argv == [word] * 12


def test_a_title_stands_in_for_arguments_unless_it_is_stale(imported):
    log = Log()
    for title in ("ls\0-l", "ls\0" + "x" * 125, "-bash"):
        log.call("execve", exe="/usr/bin/ls", title=title)
    found = imported(log)
    assert [event.argv or None for event in found.events] == [["ls", "-l"], ["ls", "x" * 125 + "…"], None]
    assert found.resources == ["/usr/bin/ls"] * 3


@pytest.mark.parametrize(
    ("arch", "openat", "connect", "directory", "family"),
    [
        ("c000003e", 257 | 1 << 30, 42 | 1 << 30, 0o200000, "0200"),
        ("40000003", 295, 362, 0o200000, "0200"),
        ("c00000b7", 56, 203, 0o40000, "0200"),
        ("40000028", 322, 283, 0o40000, "0200"),
        ("c00000f3", 56, 203, 0o200000, "0200"),
        ("80000015", 286, 328, 0o40000, "0002"),
        ("c0000015", 286, 328, 0o40000, "0200"),
        ("80000016", 288, 362, 0o200000, "0002"),
    ],
)
def test_other_machines(imported, arch, openat, connect, directory, family):
    log = Log()
    log.call(openat, [AT_FDCWD, 1, directory], item("/etc"), result=3, arch=arch)
    log.call(connect, [4, 1, 16], address("192.0.2.1", 443, family), arch=arch)
    log.call(439, [AT_FDCWD], item("x"), arch=arch)
    found = imported(log)
    assert [event.call for event in found.events] == ["openat", "connect", "faccessat2"]
    assert found.resources == ["/etc", "inet:192.0.2.1:443", "/root/x"]
    assert found.records[0].args[2] == 0o200000


def test_socketcall_and_calls_that_x86_64_lacks(imported):
    log = Log()
    log.call(102, [1], "SOCKETCALL nargs=3 a0=2 a1=2 a2=0", result=3, arch="40000003")
    log.call(102, [3], "SOCKETCALL nargs=3 a0=3 a1=bf00 a2=10", address("192.0.2.1", 53), arch="40000003")
    log.call(212, [1], item("/x"), arch="40000003")
    log.call(7, [1], arch="40000003")
    log.call(4005, arch="8")
    found = imported(log)
    assert (found.resources[1:3], found.info.calls) == (["udp:192.0.2.1:53", "/x"], 5)
    assert [record.part(Part.TEXT).partition(b"(")[0] for record in found.records[3:]] == [b"waitpid", b"syscall_4005"]


def test_names(imported):
    log, folder = Log(), item("/root", "PARENT")
    log.call("mkdir", [], folder, item("d", "CREATE"))
    log.call("symlink", [], folder, item("/etc", "UNKNOWN", 0), item("d/l", "CREATE"))
    log.call("link", [], item("d/l/passwd"), folder, item("copy", "CREATE"))
    log.call("open", [1, 0], item("gone", "UNKNOWN", 0), result=-2)
    log.call("unlinkat", [AT_FDCWD], folder, result=-2)
    log.call("unlinkat", [AT_FDCWD], item(None, "DELETE"))
    log.call("openat2", [AT_FDCWD], "OPENAT2 oflag=01001 mode=0 resolve=0x0", item("/t"), result=3)
    found = imported(log)
    assert found.resources == ["/root/d", "/root/d/l", "/root/copy", "/root/gone", None, None, "/t"]
    assert [event.id for event in found.trace.events('source == "/etc/passwd"')] == [3]
    assert found.trace.triage().files[-1].changes == ["written"]


def test_a_descriptor_counts_only_while_the_log_vouches_for_it(imported):
    log = Log()
    log.call("open", [], item("/a", inode=1), result=3)
    log.call("fchmod", [3], item(None, inode=1))
    log.call("unlinkat", [3], item("/root", "PARENT", 1), item("x", "DELETE"))
    log.call("unlinkat", [3], item("/root", "PARENT", 2), item("x", "DELETE"))
    log.call("open", [], item("/b", inode=1), result=3)
    log.call("write", [3], result=1)
    log.call("socket", [2, 1], result=4)
    log.call("connect", [4], address("192.0.2.1", 80))
    log.call("connect", [4], address("192.0.2.2", 53))
    log.call("close", [4])
    log.call("open", [1, 1], item("/c"), result=3)
    log.call("write", [3], result=1)
    assert imported(log).resources == [
        *("/a", "/a", "/a/x", "/(unknown folder, fd 3 of 100)/x", "/b", None, None),
        *("tcp:192.0.2.1:80", "inet:192.0.2.2:53", "inet:192.0.2.2:53", "/c", "/c"),
    ]


def test_pids_that_come_again(imported):
    log = Log(serial=90_000)
    log.call("getpid", pid=10)
    log.run("a", pid=20, parent=10)
    log.run("b", pid=20, parent=1)  # an orphan
    log.run("c", pid=20, parent=30)
    log.call("exit_group", result=None, pid=20, parent=30, exe="/usr/bin/c")
    log.run("d", pid=20, parent=30)
    log.call("clone3", result=20, pid=30)
    log.run("e", pid=20, parent=30)
    log.serial = 0
    log.run("f", pid=20, parent=30)
    found = imported(log)
    assert [(p.first_event, p.last_event, p.parent) for p in found.trace.processes() if p.pid == 20] == [
        *((2, 3, 10), (4, 5, None), (6, 6, None), (8, 8, 30), (9, 9, None))
    ]
    assert found.gaps == []


def test_losses(imported):
    log = Log()
    log.call("getpid")
    log.serial += 3
    log.call("getpid")
    log.lines.append("[ 12.5] audit: audit_lost=7 audit_rate_limit=0 audit_backlog_limit=64\n")
    log.event("CONFIG_CHANGE op=set audit_enabled=0 old=1 auid=0 ses=1 res=1")
    log.event("CONFIG_CHANGE op=set audit_enabled=1 old=0 auid=0 ses=1 res=1")
    log.event('CWD cwd="/"')
    log.call("open", [], item("/a"))
    del log.lines[-2]
    log.serial = 77  # auditd's own
    log.event("DAEMON_END op=terminate auid=0 pid=1 res=success")
    found = imported(log)
    assert found.gaps == [
        *(("lost", 1, 2), ("lost", 3, 3), ("stopped", 4, 5), ("lost", 6, 6), ("cut", 7, 7)),
        ("stopped", 8, None),
    ]
    assert "3 events from serial number 5002" in found.info.gaps[0].message
    assert "audit_lost=7" in found.info.gaps[1].message


def test_a_slow_call_leaves_no_hole_and_many_holes_leave_few_gaps(imported, monkeypatch):
    monkeypatch.setattr(losses, "_MAX_SPANS", 8)
    log = Log()
    for _ in range(50):
        log.call("getpid")
    log.milliseconds -= 150
    log.call("accept", result=3)
    assert imported(log).gaps == []
    for _ in range(100):
        log.serial += 1
        log.milliseconds += 1000
        log.call("getpid")
    found = imported(log)
    assert len(found.gaps) == losses.LISTED + 1 and found.made.caveats[0].endswith("(100 times)")


def test_a_log_cut_anywhere_invents_nothing(imported):
    log = Log()
    log.call("getpid")
    log.run("tar", "a b c", pid=5, parent=1)
    text = log.text()
    for end in range(text.index(b" items=2"), text.index(b"type=CWD"), 7):
        found = imported(text[:end])
        assert ("incomplete" in [gap[0] for gap in found.gaps]) == (text[end - 1] != 10)
        for event in found.events[1:]:
            assert event.pid in (0, 5) and event.resource in (None, "/usr/bin/tar")
            assert getattr(event, "argv", None) in (None, [], ["…"], ["tar", "…"], ["tar", "a b c"])


def test_text_in_a_record_is_no_record(imported):
    log, forged = Log(), Log(serial=1)
    forged.call("execve", [], execve("x"))
    log.event(f"USER pid=5 uid=0 msg='pid=6 {forged.lines[0].strip()}'")
    log.lines += "a line of something else\n", "type=SYSCALL msg=audit(1700000009.000:5002): arch=?\n"
    for text in (log.text(), FORMS["syslog"](log.text())):
        found = imported(text)
        assert [(event.call, event.pid) for event in found.events] == [("message", 5)]
        assert found.made.sources[0].unread == 2


def test_lines_that_are_too_long_or_end_in_carriage_returns(imported):
    log = intrusion()
    assert imported(log.text().replace(b"\n", b"\r")).facts == imported(log).facts
    log.event("USER " + "x" * 2**20)
    assert imported(log).made.sources[0].unread == 1


def test_differing_copies_of_a_call_are_both_kept(imported):
    log = Log()
    log.call("getpid", pid=5)
    found = imported(log, log.text().replace(b" pid=5", b" pid=6"))
    assert found.gaps == [("conflict", 1, 1)] and found.records[0].part(Part.TEXT).count(b"type=SYSCALL") == 2


def test_the_benchmarks_log(imported, tmp_path):
    write(tmp_path / "log", 2000)
    text = (tmp_path / "log").read_bytes()
    found = imported(text)
    assert (found.info.calls, found.gaps) == (text.count(b"type=SYSCALL"), [])


def test_the_fuzzers_harness(monkeypatch):
    monkeypatch.syspath_prepend(folder := Path(__file__).parent / "fuzz")
    harness = importlib.import_module("audit")
    for path in sorted((folder / "found/audit").glob("*")):
        harness.check(path.read_bytes())
    seeds = list(harness.seeds())
    assert harness.check(max(seeds, key=len))
    small = [seed for seed in seeds if len(seed) < 30_000]
    assert sum(harness.check(harness.mutate(small[number % len(small)], 10**6, number)) for number in range(44)) > 30


def test_a_peer_is_not_taken_for_silent(raw):
    trace = c2sr.Trace(raw.made.path)
    peer = next(each for each in trace.resources() if each.name.startswith(("tcp:", "inet:")))
    assert peer.summary.endswith("bytes not logged") and trace.info().status is None
    with pytest.raises(c2sr.NotKnown):
        trace.cat(peer.name)


@pytest.mark.parametrize("separator", [b"", b"^]", b"\\x1d"])
def test_an_enriched_log_that_lost_its_separators(imported, raw, separator):
    text = re.sub(rb" cap_fp=0.*?id=0", b"", intrusion(enriched=True).text())
    text = re.sub(rb"saddr=\w+", b"\\g<0>\x1dSADDR={ saddr_fam=inet }", text)
    copied = imported(text.replace(b"\x1d", separator))
    assert (copied.facts, copied.gaps) == (raw.facts, [])


def test_a_missing_address_and_io_uring_leave_gaps(imported):
    log = Log()
    log.call("connect", [3, 1, 16], result=-115)
    log.call("connect", [3, 1, 16], result=-9)
    log.event("URINGOP uring_op=18 success=yes exit=0 items=0 ppid=1 pid=100 uid=0")
    assert imported(log).gaps == [("cut", 1, 1), ("io_uring", 3, 3)]


def test_padding_is_no_part_of_an_argument_but_its_own_spaces_are(imported, raw):
    padded = imported(b"".join(line.ljust(200) + b"\n" for line in INTERPRETED.splitlines()), zone="Europe/Berlin")
    assert padded.facts == raw.facts and "padded with spaces" in padded.made.caveats[-1]
    spaced = imported(INTERPRETED.replace(b"a0=kworker ", b"a0=kworker   "), zone="Europe/Berlin")
    assert ["kworker  "] in [fact[-1] for fact in spaced.facts] and not spaced.made.caveats
