"""Recorded writes are ticked off by their bytes, however an attempt splits them, and by nothing less."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

from hypothesis import given
from hypothesis import strategies as st

from c2sr.model.content import Content
from c2sr.reconstruct.ledgers import RangeLedger, StreamLedger

START = 65536 - 20  # across the edge of two buckets


@dataclass(eq=False)
class Write:
    offset: int
    data: Content
    process: None = None


def replay(pieces, sent, cuts, as_stream):
    offsets = accumulate(map(len, pieces), initial=START)
    writes = [Write(offset, Content.of(piece)) for offset, piece in zip(offsets, pieces, strict=False)]
    stream, ranges = StreamLedger((w, w.offset, w.data) for w in writes), RangeLedger(writes, overwrites=True)
    edges = sorted({0, len(sent), *(cut % len(sent) for cut in cuts)})
    outcomes = [
        stream.pay(None, sent[a:b]) if as_stream else ranges.pay(START + a, Content.of(sent[a:b]))
        for a, b in pairwise(edges)
    ]
    reproduced = [write for outcome in outcomes for write in outcome.reproduced]
    return writes, reproduced, [outcome.difference for outcome in outcomes if outcome.difference]


recorded = st.lists(st.binary(min_size=1, max_size=15), min_size=1, max_size=6)


@given(recorded, st.lists(st.integers(0, 99)), st.booleans())
def test_any_split_of_the_same_bytes(pieces, cuts, as_stream):
    writes, reproduced, differences = replay(pieces, b"".join(pieces), cuts, as_stream)
    assert (reproduced, differences) == (writes, [])


@given(recorded, st.lists(st.integers(0, 99)), st.integers(0, 99), st.booleans())
def test_one_other_byte(pieces, cuts, at, as_stream):
    sent = bytearray(b"".join(pieces))
    at %= len(sent)
    sent[at] ^= 1
    writes, reproduced, differences = replay(pieces, bytes(sent), cuts, as_stream)
    assert len(reproduced) < len(writes) and differences
    assert as_stream or differences[0].offset == START + at
