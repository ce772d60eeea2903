"""Content and History against the plainest model there is: a list with None for each unknown byte."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from c2sr.errors import NotKnown
from c2sr.model.content import Content, first_difference
from c2sr.model.history import History, Origin

offsets = st.integers(0, 40)
pieces = st.lists(st.one_of(st.none(), st.integers(0, 3)), max_size=12)


def content_of(values):
    return Content.joined(Content(1) if value is None else Content.of(bytes([value])) for value in values)


def values_of(content):
    values = [None] * content.size
    for offset, block in content.blocks():
        values[offset : offset + len(block)] = block
    return values


@given(st.lists(st.tuples(offsets, pieces)), offsets, offsets)
def test_puts_and_slices(puts, start, size):
    content, plain = Content(), []
    for offset, values in puts:
        content.put(offset, content_of(values))
        if values:
            plain += [None] * (offset + len(values) - len(plain))
            plain[offset : offset + len(values)] = values
    assert values_of(content) == plain and content.complete == (None not in plain)
    assert values_of(content.slice(start, start + size)) == (plain + [None] * 80)[start : start + size]
    assert [at for a, b in content.unknown() for at in range(a, b)] == [i for i, v in enumerate(plain) if v is None]
    assert list(content.head()) == [*plain, None][: [*plain, None].index(None)]
    if None in plain[start : start + size]:
        with pytest.raises(NotKnown):
            content.read(start, start + size)
    else:
        assert list(content.read(start, start + size)) == plain[start : start + size]


@given(st.lists(st.one_of(st.tuples(offsets, pieces.filter(bool)), offsets)), st.integers(0, 20))
def test_every_version_of_a_file(steps, size):
    history, plain = History(0, Origin.FOUND, size), [None] * size
    versions = [plain]
    for event, step in enumerate(steps, 1):
        if isinstance(step, int):
            history.resize(event, step)
            plain = (plain + [0] * step)[:step]
        else:
            offset, values = step
            history.write(event, offset, content_of(values))
            plain = (plain + [0] * offset)[:offset] + values + plain[offset + len(values) :]
        versions.append(plain)
    assert [values_of(history.at(event)) for event in range(len(versions))] == versions
    assert [values_of(history.at(event, before=True)) for event in range(1, len(versions))] == versions[:-1]


def test_a_read_tells_about_earlier_versions_unless_unknown_bytes_were_written():
    history = History(0, Origin.FOUND, 4)
    history.learn(5, 0, Content.of(b"ab"))
    history.write(6, 2, Content(2))
    history.learn(7, 2, Content.of(b"cd"))
    assert [values_of(history.at(event)) for event in (1, 7)] == [[97, 98, None, None], list(b"abcd")]


@given(st.binary(max_size=20), st.binary(max_size=20), st.binary(max_size=50))
def test_first_difference(one, other, common):
    expected = next((len(common) + i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), None)
    assert first_difference(common + one, common + other) == expected


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 12), st.integers(0, 12), st.integers(0, 12)), max_size=10))
def test_redacted_ranges_follow_their_bytes(writes):
    content, marks = Content.of(bytes(50)), [False] * 50
    for offset, size, start, end in writes:
        content.put(offset, Content.of(bytes(size)).without([start, end]))
        marks[offset : offset + size] = [start <= at < end for at in range(size)]
    part = content.slice(5, 40)
    for ranges in (part.removed(), part.unknown()):
        assert [at + 5 for start, end in ranges for at in range(start, end)] == [at for at in range(5, 40) if marks[at]]
