import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from c2sr.index.columns import BaseColumns, Column, Columns, IndexColumns, Mask
from c2sr.index.fields import FIELDS
from c2sr.index.filter import Filter, FilterError
from c2sr.index.index import Index
from c2sr.text import moment
from incidents import Recording, Site


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    with Site({"/login": b"welcome\n"}) as site:
        return Recording(tmp_path_factory.mktemp("filter"), f"curl -s {site.url}/login > page; cat nothing; ls; date")


@pytest.fixture(scope="module", params=["model", "index"])
def columns(request, recording):
    columns = Columns(recording.model) if request.param == "model" else IndexColumns(Index(recording.trace))
    columns.model = recording.model
    return columns


def chosen(columns, text):
    return [event for event, wanted in zip(columns.model.events, Filter(text).apply(columns), strict=True) if wanted]


def holds(event, data):
    return event.data is not None and data in event.data.head()


WELCOME = hashlib.sha256(b"welcome\n").hexdigest()
MEANINGS = {
    "": lambda e: True,
    'call == connect or data contains "GET /login"': lambda e: e.call.name == "connect" or holds(e, b"GET /login"),
    "call in {execve, exit_group}": lambda e: e.call.name in ("execve", "exit_group"),
    "kind != timing and process.name in {date}": lambda e: (
        e.image.name == "date" and not (e.resource and e.resource.kind == "timing")
    ),
    "result == ENOENT && !(call == openat)": lambda e: e.result == -2 and e.call.name != "openat",
    "id > 3 and id <= 0x10 or id == 1": lambda e: 3 < e.id <= 16 or e.id == 1,
    "not id < 5 and id < 7": lambda e: 5 <= e.id < 7,
    r'resource matches "^TCP:.*:\d+$"': lambda e: e.resource and e.resource.name.startswith("tcp:"),
    r"data contains '\r\n\x0d\n'": lambda e: holds(e, b"\r\n\r\n"),
    "conversation": lambda e: e.conversation,
    "data contains page and call == getdents64": lambda e: e.call.name == "getdents64" and holds(e, b"page"),
    "sha256 and call == execve": lambda e: e.call.name == "execve" and e.succeeded,
    "id < 99999999999 and result > -99999999999 and conversation != 300": lambda e: e.conversation,
    "argv == nothing": lambda e: e.call.name == "execve" and e.image.name == "cat",
    f"sha256 == {WELCOME.upper()}": lambda e: e.data and e.data.head() == b"welcome\n",
}


@pytest.mark.parametrize("text", MEANINGS)
def test_meaning(columns, text):
    expected = list(filter(MEANINGS[text], columns.model.events))
    assert expected and chosen(columns, text) == expected


def test_the_index_has_the_model_s_columns(recording):
    ours, theirs = IndexColumns(Index(recording.trace)), Columns(recording.model)
    for name in (name for name, kind in BaseColumns.__annotations__.items() if kind in (Column, Mask)):
        assert getattr(ours, name).tolist() == getattr(theirs, name).tolist(), name
    assert ours.program_names == theirs.program_names


def test_a_time_is_in_utc(columns):
    middle = columns.model.events[50].time // 1000 * 1000
    expected = [event for event in columns.model.events if event.time >= middle]
    assert chosen(columns, f'time >= "{moment(middle).removesuffix(" UTC")}"') == expected


@pytest.mark.parametrize(
    ("text", "position", "reason"),
    [
        ("cal == read", 0, "did you mean call?"),
        ("call == conect", 8, "did you mean connect?"),
        ("kind in {timing, file}", 17, "no kind named file"),
        ("call = read", 5, "write =="),
        ("call ==", 7, "a value"),
        ("pid == 1 pid == 2", 9, "pid stands where"),
        ("(pid == 1", 9, "it ends"),
        ('data contains "open', 14, "never closed"),
        ("pid == ten", 7, "is a number"),
        ("pid contains 1", 4, "is a number"),
        ("resource < a", 9, "is text"),
        ('data matches "a(b"', 15, "regular expression"),
        ("time > yesterday", 7, "a time is written"),
        ("not " * 100 + "pid", 0, "nested"),
        ("(" * 30000, 20000, "longer"),
    ],
)
def test_an_error_has_its_position(text, position, reason):
    with pytest.raises(FilterError) as raised:
        Filter(text)
    assert raised.value.position == position and reason in raised.value.reason


PUNCTUATION = """== != < >= contains matches in and or not ( ) { } , read 1 -99999999999999999999 ' "a" \\"""
WORDS = [*FIELDS, *PUNCTUATION.split()]


@given(st.lists(st.one_of(st.sampled_from(WORDS), st.text(max_size=2)), max_size=7).map(" ".join))
def test_any_text_is_a_filter_or_has_an_error_within_it(columns, text):
    try:
        assert len(Filter(text).apply(columns)) == len(columns)
    except FilterError as error:
        assert 0 <= error.position <= len(text)
