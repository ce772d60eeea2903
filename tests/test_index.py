"""The index agrees with the whole model, on real recordings and on forged ones."""

import random
import shutil
import stat

import pytest
import zstandard

from agreement import check_agreement, check_contents, check_library
from c2sr.index import store
from c2sr.syscalls.structs import Stat
from c2sr.syscalls.table import BY_NAME
from c2sr.trace.format import Frame
from c2sr.trace.packing import pack_heads, unpack_records
from c2sr.trace.records import HEAD, Flag, Note, Record, pack, split
from incidents import PROGRAMS, PYTHON, Recording, Site
from test_trace import FORMAT_1, chained, file_of, forged, frame, frames_of

SCRIPTS = {
    "pipeline": "seq 3000 | sort -r | head -5 > top; cat top top | wc -l; yes | head -c 300000 > many; cat none; date",
    "names": """
        echo one > a; exec 3< a; for n in 1 2 3; do test -f a; test -f b; read x < a; done; mv a b; cat <&3
        ln b c; ln -s c d; for n in 1 2 3; do test -f a; test -f b; read x < d; done; rm c; test -f d
        mkdir e; cd e; for n in 1 2 3; do test -f ../b; done; mv ../e ../f; test -f x; ls -l .. /dev/stdout""",
    "links": """
        look() { for n in 1 2 3 4; do test -f way/x; test -r way/y; done; true; }
        mkdir p q; touch p/y q/y; look; ln -s p way; look; rm way; look; ln -s q way; look; rm way; mkdir way; look""",
    "copies": "cp /bin/true one; ./one; cp one two; cat one two | wc -c; echo >> one; ./one; cat one > three",
    "sqlite": """sqlite3 db 'create table t (n)' 'insert into t values (1)' 'insert into t values (2)' \\
        'pragma journal_mode = wal' 'insert into t values (3)' 'select * from t'""",
    "git": "git init -q .; echo a > a; git add a; git -c user.name=a -c user.email=a@a.test commit -qm a; git gc -q",
    "tar": "tar -cf some.tar -C /usr/include linux/can; tar -xf some.tar; find linux -size +1; rm -r linux",
    "killed": "yes > /dev/null & sleep 0.02; kill -9 $!; wait",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_scripts(record, name):
    if name in ("sqlite", "git") and not shutil.which(name.replace("sqlite", "sqlite3")):
        pytest.skip(f"{name} is not installed")
    path = record(SCRIPTS[name]).path
    index = check_agreement(path)
    assert index.tables.asked < len(index)
    check_contents(path, questions=4)
    check_library(path)


def test_a_client_is_named_by_its_request(record):
    with Site({"/": b"page\n" * 50_000}) as site:
        recording = record(f"curl -s -H 'Host: shop.test' {site.url}/ {site.url}/ > page")
    assert (site.resource, "shop.test") in [(r.name, r.label) for r in check_agreement(recording.path).resources]
    check_library(recording.path)


LOOKUPS = r"""
import socket, threading
server, client = socket.socket(type=socket.SOCK_DGRAM), socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 0))
for n in range(12):
    client.sendto(b"ab\1\0\0\1" + bytes(6) + b"\3n%02d\4test\0\0\1\0\1" % n, server.getsockname())
    query, sender = server.recvfrom(99)
    server.sendto(b"ab\x81\x80\0\1\0\1" + query[8:] + b"\xc0\x0c\0\1\0\1\0\0\0\1\0\4\x7f\0\0\1", sender)
    client.recv(99, socket.MSG_PEEK), client.recv(99)
with socket.create_server(("127.0.0.1", 0)) as listener:
    socket.create_connection(listener.getsockname())
"""


def test_dns(record):
    path = record([PYTHON, "-SI", "-c", LOOKUPS]).path
    tables = check_agreement(path).tables
    check_library(path)
    assert [protocol for _, _, protocol in tables.protocols] == ["dns"]


def churned(folder, seed, count=2500):
    (folder / "work/d").mkdir(parents=True)
    for name in ("a", "b", "d/a"):
        (folder / "work" / name).write_text(f"{name} was here before\n" * 3)
    return Recording(folder, [PYTHON, "-SI", PROGRAMS / "churn.py", seed, count]).path


@pytest.mark.parametrize("seed", range(2))
def test_random_calls(tmp_path, seed):
    path = churned(tmp_path, seed)
    index = check_agreement(path)
    assert index.tables.asked < 0.75 * len(index)
    check_contents(path, seed, questions=4)
    check_library(path)


def test_a_server_s_loop_needs_no_model(record, work):
    (work / "page").write_text("page\n")
    script = """
import os, socket, time
one, other = socket.socketpair()
for _ in range(1000):
    os.stat("page"), time.time(), os.path.exists("missing")
    page = os.open("page", os.O_RDONLY)
    os.fstat(page), os.sendfile(one.fileno(), page, 0, 5), os.close(page), os.write(1, other.recv(5))
"""
    index = check_agreement(record([PYTHON, "-SI", "-c", script]).path)
    assert len(index) > 9000 and index.tables.asked < 1000


def test_format_1():
    assert len(check_agreement(FORMAT_1)) == 167


def test_forged_calls():
    for seed in range(50):
        with file_of(chained(forged(seed))) as path:
            check_agreement(path)


def meddled(data, seed):
    """With records lost, repeated, changed and moved, in many small frames."""
    chance, found, others = random.Random(seed), [], []
    for kind, stored, size in frames_of(data):
        if kind == Frame.RECORDS:
            found += split(*map(bytes, unpack_records(zstandard.decompress(stored))))
        else:
            others.append((kind, stored, size))
    odd = [0, 1, 3, 4, 5, 9, 2**31, 2**32 + 3, 2**62, 2**63 - 1, 2**63, 2**64 - 1, 2**64 - 2, 2**64 - 100, 2**64 - 512]
    for _ in range(len(found) // 12):
        at, other = chance.randrange(len(found)), chance.choice(found)
        head, payload = map(bytearray, found[at])
        kind, word = chance.randrange(9), 8 * chance.randrange(10)
        if kind == 0:
            head[word : word + 8] = chance.choice(odd).to_bytes(8, "little")
        elif kind == 1:
            head[word : word + 8] = other[0][word : word + 8]
        elif kind == 2:
            head[88:90] = chance.choice(
                [other[0][88:90], chance.randrange(Note.PARTS, Note.NEXT).to_bytes(2, "little")]
            )
        elif kind == 3:
            head[90] ^= chance.choice(
                [Flag.UNFINISHED, Flag.FRESH, Flag.CREATED, Flag.REFERS, Flag.REFERS, Flag.INTENT]
            )
        elif kind == 4 and payload:
            payload[chance.randrange(min(len(payload), 120))] = chance.choice([0, 1, 47, 128, 255])
        elif kind == 5:
            payload = chance.choice([b"", other[1], payload * 2, payload[:-1]])
        elif kind == 6:
            head[80:88] = chance.choice([other[0][80:88], other[0][80:84] + head[84:88], bytes(4) + head[84:88]])
        head[92:] = len(payload).to_bytes(4, "little")
        if kind != 7:
            del found[at]
        if kind != 8:
            found.insert(chance.choice([at, at, chance.randrange(len(found))]), (bytes(head), bytes(payload)))
    batches = (found[start : start + 200] for start in range(0, len(found), 200))
    packed = (pack_heads(b"".join(h for h, _ in batch)) + b"".join(p for _, p in batch) for batch in batches)
    return chained([*others[:-1], *(frame(Frame.RECORDS, each) for each in packed), others[-1]])


def test_meddled_records(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "HELD_BYTES", 200_000)
    data = churned(tmp_path, 9, 600).read_bytes()
    for seed in range(6):
        with file_of(meddled(data, seed)) as path:
            assert len(check_agreement(path)) > 500


@pytest.mark.timeout(30)
def test_a_file_that_is_forged_into_its_own_folder_hangs_nothing():
    linked = Stat(1, 1, 2, stat.S_IFREG, *[0] * 9).pack()
    steps = [("stat", b"/f", linked), ("stat", b"/f/x", linked), ("rename", b"/g", b"/f/y"), *[("access", b"/f/y")] * 3]
    packed = [
        pack(Record(id, 0, 0, (), 0, 7, 7, BY_NAME[name].number, 0, {(tag, 0): part for tag, part in enumerate(parts)}))
        for id, (name, *parts) in enumerate(steps, 1)
    ]
    heads, payloads = map(b"".join, zip(*packed, strict=True))
    header, *_, seal = frames_of(FORMAT_1.read_bytes())
    with file_of(chained([header, frame(Frame.RECORDS, pack_heads(heads) + payloads), seal])) as path:
        assert len(check_agreement(path)) == len(steps)


def test_payloads_past_the_frame_s_end_are_cut():
    header, *_, seal = frames_of(FORMAT_1.read_bytes())
    heads = b"".join(HEAD.pack(n, 0, 0, 1, 0, 9, 0, 0, 0, 9, 7, 7, 1, 0, 2**32 - 1 - n) for n in range(1, 9))
    with file_of(chained([header, frame(Frame.RECORDS, pack_heads(heads) + b"\xff" * 11), seal])) as path:
        assert len(check_agreement(path)) == 8
