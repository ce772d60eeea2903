"""The trace file: old ones open, damaged ones say so, and forged ones cause nothing worse than an Error."""

import contextlib
import hashlib
import io
import os
import random
from pathlib import Path

import msgpack
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

import c2sr
from c2sr.errors import Error
from c2sr.model.automata import exchanges
from c2sr.model.builder import build
from c2sr.reconstruct.scene import choose_scene
from c2sr.reconstruct.script import Script
from c2sr.reconstruct.staging import Staging
from c2sr.reconstruct.verdict import judge
from c2sr.syscalls.table import SYSCALLS
from c2sr.trace import format
from c2sr.trace.entries import Header
from c2sr.trace.format import FILE_HEAD, FRAME_HEAD, Frame
from c2sr.trace.packing import pack_heads, unpack_records
from c2sr.trace.reader import Trace
from c2sr.trace.records import HEAD
from c2sr.trace.writer import TraceWriter

# A real recording, less the programs, libraries and system files that it held.
FORMAT_1 = Path(__file__).parent / "traces/format-1.c2sr"
WHOLE = FORMAT_1.read_bytes()


@contextlib.contextmanager
def file_of(data):
    with open(os.memfd_create("trace"), "wb", 0) as file:
        file.write(data)
        yield f"/proc/self/fd/{file.fileno()}"


def opened(data):
    with file_of(data) as path:
        return Trace.open(path)


def frames_of(data):
    at = FILE_HEAD.size
    while at < len(data):
        kind, _, stored, size = FRAME_HEAD.unpack_from(data, at)
        yield kind, data[at + FRAME_HEAD.size : at + FRAME_HEAD.size + stored], size
        at += FRAME_HEAD.size + stored + format.HASH_BYTES


def chained(frames):
    """As docs/trace-format.md says, and without the writer."""
    pieces = [FILE_HEAD.pack(format.MAGIC, 1)]
    link = hashlib.sha256(pieces[0]).digest()
    for number, (kind, stored, size) in enumerate(frames):
        frame = FRAME_HEAD.pack(kind, number, len(stored), size) + stored
        link = hashlib.sha256(link + frame).digest()
        pieces += frame, link
    return b"".join(pieces)


def frame(kind, data):
    return kind, zstandard.compress(data), len(data)


def test_format_1_opens_whole():
    trace = c2sr.Trace(FORMAT_1)
    info, (first_read, *_) = trace.info(), trace.events('resource contains "/conf" and data')
    assert (info.format, info.complete, info.events, info.processes, info.status) == (1, True, 167, 6, 0)
    assert [trace.cat("conf", at=first_read.id), trace.cat("kept"), trace.cat("when")] == [
        b"before\n",
        b"page\n",
        b"1798196923\n",
    ]
    assert trace.cat("tcp:127.0.0.1:46587", direction="received").endswith(b"\r\n\r\npage\n")
    assert chained(frames_of(WHOLE)) == WHOLE


@given(st.integers(0, len(WHOLE) - 1), st.booleans())
def test_any_cut_or_flipped_bit_is_noticed(at, cut):
    try:
        trace = opened(WHOLE[:at] if cut else WHOLE[:at] + bytes([WHOLE[at] ^ 1]) + WHOLE[at + 1 :])
    except Error:
        assert at < 400, "past its header, a trace opens"
    else:
        assert trace.flaw and build(trace).gaps[-1].kind == "incomplete"


def test_bytes_after_the_seal_are_noticed():
    assert "follow its seal" in opened(WHOLE + b"x").flaw


def test_content_is_stored_once_and_read_in_ranges():
    file, data = io.BytesIO(), random.Random(0).randbytes(format.CHUNK_BYTES + 1000)
    writer = TraceWriter(file, Header([b"x"], b"/", 0))
    keys = writer.add_content(data)
    assert writer.add_content(data) == keys
    writer.seal()
    blob = opened(file.getvalue()).blob(keys, len(data))
    assert file.tell() < len(data) + 1000 and blob.read(len(data) - 2000, 2000) == data[-2000:]


@given(st.lists(st.binary(min_size=HEAD.size, max_size=HEAD.size), max_size=5), st.binary(max_size=9))
def test_any_heads_are_packed_without_loss(heads, payloads):
    heads = b"".join(heads * 2)
    assert tuple(map(bytes, unpack_records(pack_heads(heads) + payloads))) == (heads, payloads)


def test_a_bomb_is_refused_without_being_unpacked():
    header, bomb = next(frames_of(WHOLE)), frame(Frame.RECORDS, bytes(format.MAX_FRAME_BYTES))
    with pytest.raises(Error, match="the limit is"):
        opened(chained([header, *[bomb] * 200]))
    assert "not the declared one" in opened(chained([header, (*bomb[:2], 100)])).flaw
    assert "impossible size" in opened(chained([header, (*bomb[:2], 1 << 31)])).flaw


def test_what_a_later_version_may_add_is_ignored():
    header, *rest = frames_of(WHOLE)
    extra = [frame(Frame.ENTRIES, msgpack.packb([{"type": "Later"}, {"type": "Ending", "status": 0, "more": 1}]))]
    assert opened(chained([header, *extra, frame(99, b"?"), *rest])).flaw == ""


values = st.recursive(st.none() | st.integers(-1, 2**63) | st.binary(max_size=3), st.lists, max_leaves=3)
FIELDS = ["event", "path", "stat", "chunks", "size", "offset", "fd", "status", "first", "last", "kind", "message"]


@given(st.sampled_from(["Gap", "Snapshot", "Ending", "Left", []]), st.dictionaries(st.sampled_from(FIELDS), values))
def test_a_malformed_entry_is_a_flaw(kind, fields):
    header, *rest = frames_of(WHOLE)
    trace = opened(chained([header, frame(Frame.ENTRIES, msgpack.packb([{"type": kind, **fields}])), *rest]))
    assert len(build(trace).events) == (0 if trace.flaw else 167)


def forged(seed):
    """Calls with other numbers, arguments, results and bytes, under a good seal."""
    chance = random.Random(seed)
    odd = [0, 1, 2, 3, 4, 255, 2**31, 2**62, 2**63 - 1, 2**63, 2**64 - 1, 2**64 - 100]
    for kind, stored, size in frames_of(WHOLE):
        if kind != Frame.RECORDS:
            yield kind, stored, size
            continue
        data, payloads = map(bytearray, unpack_records(zstandard.decompress(stored)))
        for _ in range(60):
            head = chance.randrange(len(data) // HEAD.size) * HEAD.size
            word = head + 8 * chance.randrange(1, 10)
            data[word : word + 8] = chance.choice(odd).to_bytes(8, "little")
            if chance.random() < 0.5:
                data[head + 88 : head + 90] = chance.choice(SYSCALLS).number.to_bytes(2, "little")
            payloads[chance.randrange(len(payloads))] = chance.choice([0, 1, 47, 128, 255])
        yield frame(kind, pack_heads(data) + payloads)


def test_forged_calls_break_nothing():
    for seed in range(50):
        with file_of(chained(forged(seed))) as path:
            trace, raw = c2sr.Trace(path), Trace.open(path)
        assert len(list(trace.events("data contains x or argv or dns.name or id"))) == trace.info().events
        assert trace.processes()
        for resource in trace.resources():
            with contextlib.suppress(Error):
                trace.cat(resource.name, end=100)
        model = build(raw)
        assert all(e.transition and e.state for r in model.resources for c in r.conversations for e in exchanges(c))
        with contextlib.suppress(Error):
            scene = choose_scene(model)
            Staging(scene)
            judge(Script(scene), raw)


def written(batches):
    file = io.BytesIO()
    writer = TraceWriter(file, Header([b"x"], b"/", 0))
    for batch in range(batches):
        heads = (HEAD.pack(1 + batch * 1000 + row, *[0] * 9, 1, 1, 110, 0, 0) for row in range(1000))
        writer.add_records(b"".join(heads), b"")
        writer.flush()
    writer.seal()
    return file.getvalue()


def test_however_well_calls_compress_their_trace_is_no_bomb(monkeypatch):
    monkeypatch.setattr(format, "RECORDS", (2000, 2))
    trace = opened(written(30))
    assert (len(trace.calls), trace.flaw) == (30_000, "")


def test_a_trace_that_is_too_long_opens_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(format, "MAX_RECORDS", 2500)
    model = build(opened(written(4)))
    assert len(model.events) == 2000 and "only its first 2,000 records" in model.gaps[-1].message
