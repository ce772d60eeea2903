"""Completion, the filters that are written for the analyst, and hostile regular expressions."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from c2sr.errors import Cancelled
from c2sr.index import patterns, phrases
from c2sr.index.columns import IndexColumns
from c2sr.index.completion import Vocabulary, complete
from c2sr.index.filter import Filter, FilterError, unescaped
from c2sr.index.index import Index
from c2sr.index.phrases import Joint
from incidents import Recording

ODD = 'an "odd" \\ or \udcff\n name'
HOSTILE = 'resource matches "(a*)*!"'  # not a letter, which the temporary folder's name may have


@pytest.fixture(scope="module")
def columns(tmp_path_factory):
    script = f'echo > "$0"; : > {"a" * 60}; cat nothing; date'
    recording = Recording(tmp_path_factory.mktemp("completion"), ["sh", "-c", script, ODD])
    return IndexColumns(Index(recording.trace))


def picked(columns, marked):
    """The text after the first entry is picked. A ^ marks the cursor."""
    text = marked.replace("^", "")
    completion = complete(text, marked.index("^"), Vocabulary(columns))
    if not completion.entries:
        return None
    text, cursor = completion.applied(text, completion.entries[0])
    return f"{text[:cursor]}^{text[cursor:]}"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("proc^", "process.name ^"),
        ("not (dn^)", "not (dns.name^)"),
        ("call ^", "call == ^"),
        ("data con^", "data contains ^"),
        ("pid i^", "pid in {^"),
        ("call==exi^", "call== exit_group ^"),
        ("call == ex^ecxx and pid > 1", "call == execve^ and pid > 1"),
        ("result == eno^", "result == ENOENT ^"),
        ("process.name in {sh, da^}", "process.name in {sh, date^}"),
        ("process.name in {sh} o^", "process.name in {sh} or ^"),
        ('kind == "tim^" or pid', 'kind == "timing"^ or pid'),
        ('kind == "tim^ or data contains "x"', 'kind == "timing"^ or data contains "x"'),
        ("resource == clock:r^", 'resource == "clock:realtime" ^'),
        ('data contains "call == ^', None),
        ("resource matches ^", None),
        ("call == execve^", None),
        ('kind == "timing"^', None),
    ],
)
def test_what_picking_does(columns, before, after):
    assert picked(columns, before) == after


@pytest.mark.parametrize("field", ["call", "result", "pid", "process.name", "resource", "argv"])
def test_every_value_that_is_offered_finds_something(columns, field):
    entries = complete(f"{field} == ", len(field) + 4, Vocabulary(columns)).entries
    # The loader's files are resources too, though no call names them.
    missed = [entry.text for entry in entries if not Filter(f"{field} == {entry.text}").apply(columns).any()]
    assert entries and all(".so" in text for text in missed)


@settings(derandomize=True, max_examples=300)
@given(
    st.lists(st.sampled_from([*"\"'\\ (){},!=<é", "call", "resource", "in", "==", "and", "e"])).map("".join), st.data()
)
def test_picking_keeps_the_rest_of_any_text(columns, text, data):
    cursor = data.draw(st.integers(0, len(text)))
    completion = complete(text, cursor, Vocabulary(columns))
    assert completion.start <= cursor <= completion.end
    for entry in completion.entries[:3]:
        new, _ = completion.applied(text, entry)
        assert new.startswith(text[: completion.start]) and new.endswith(text[completion.end :])


@settings(derandomize=True, max_examples=300)
@given(st.one_of(st.binary(), st.text().map(str.encode), st.sampled_from([b"and", b"in", b"\\x41", b"\\"])))
def test_any_bytes_can_be_written(value):
    written = phrases.literal(value)
    Filter(f"data == {written} or pid")
    assert written.isprintable() and unescaped(written[1:-1] if written[0] == '"' else written) == value


@pytest.mark.parametrize("joint", Joint)
def test_a_joint_means_what_it_says(columns, joint):
    old, new = "call == close or(call == execve)", 'process.name == cat or resource contains " and "||result < 0'
    a, b = Filter(old).apply(columns), Filter(new).apply(columns)
    expected = dict(zip(Joint, (b, ~b, a & b, a | b, a & ~b, a | ~b), strict=True))[joint]
    assert (Filter(phrases.joined(old, joint, new)).apply(columns) == expected).all()


def children():
    with open(f"/proc/self/task/{os.getpid()}/children") as file:
        return file.read()


def test_a_hostile_regular_expression_is_refused_or_cancelled(columns, monkeypatch):
    before, waits = children(), []

    def progress(_):
        waits.append(None)
        if len(waits) == 3:
            raise Cancelled

    with pytest.raises(Cancelled):
        Filter(HOSTILE).apply(columns, progress)
    monkeypatch.setattr(patterns, "MAX_SECONDS", 0.1)
    with pytest.raises(FilterError, match="simplify") as raised:
        Filter(HOSTILE).apply(columns)
    assert raised.value.position == HOSTILE.index('"') and children() == before
