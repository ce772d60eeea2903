"""The formats with a row for each event. They hold one row, or one batch, at a time."""

import csv
import io
import json
import re
from collections import deque
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from c2sr.errors import Error
from c2sr.export.source import Source, gap_line
from c2sr.export.times import iso
from c2sr.text import command_line, encode, printable
from c2sr.values import event_value

_PROGRESS_STEP = 1024
_SHEET_ROWS, _CELL_CHARACTERS = 1 << 20, 32_000
_BATCH_ROWS, _BATCH_CHARACTERS = 32_768, 32 << 20
# Where a list's separator is the semicolon, a spreadsheet starts a new cell after one, within quotes too.
_BEFORE_A_FORMULA = re.compile(r"""(^|;)(?=[ "]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")


class Row(NamedTuple):
    """All of its text is printable."""

    id: int
    time_ns: int | None
    logged_time: str | None  # in its place, where the log had no absolute time
    pid: int | None
    tid: int | None
    process: str
    call: str
    resource: str | None
    host: str | None
    source: str | None
    conversation: int | None
    offset: int | None
    size: int | None
    result: int | None
    error: str | None
    summary: str
    command_line: str | None


def _say_what_rows_lack(source: Source) -> None:
    source.say("environments and the calls' data are left out, but for the start that a summary shows")
    if not source.times.are_true:
        source.say(f"the times are left empty, and logged_time has what there is: {source.times.lack}")


def _rows(source: Source) -> Iterator[Row]:
    times, total, progress = source.times, source.size, source.stage("Writing the events")
    for number, (event, told) in enumerate(source.index.events(source.rows())):
        if number % _PROGRESS_STEP == 0:
            progress(number / total)
        value = event_value(event, told)
        yield Row(
            value.id,
            event.time if times.are_true else None,
            None if times.are_true else times.as_logged(event.time),
            value.pid or None,
            value.tid or None,
            printable(value.process),
            value.call,
            value.resource and printable(value.resource),
            printable(event.resource.label) if event.resource and event.resource.label else None,
            value.source and printable(value.source),
            value.conversation,
            value.offset,
            value.size,
            value.result,
            value.error,
            printable(value.summary),
            command_line(list(map(encode, value.argv))) if value.argv else None,
        )


def harmless(cell: str) -> str:
    """Of printable text, in which a space is the only white space."""
    return _BEFORE_A_FORMULA.sub(r"\1'", cell) if ";" in cell or not cell[:1].isalnum() else cell


def _cell(text: str, source: Source) -> str:
    """A spreadsheet spills the rest of a longer one into a new row, where it might be a formula."""
    if len(text := harmless(text)) > _CELL_CHARACTERS:
        source.note("cell", f"cut after {_CELL_CHARACTERS:,} characters, with a mark; parquet has all")
        return f"{text[:_CELL_CHARACTERS]} [cut from {len(text):,} characters]"
    return text


def write_csv(source: Source, file: BinaryIO) -> int:
    """Each row is an event. A gap is noted at the first row from its start on, and all else at the first of all."""
    _say_what_rows_lack(source)
    if source.size >= _SHEET_ROWS:
        source.say(f"a spreadsheet shows only the first {_SHEET_ROWS:,} rows")
    text = io.TextIOWrapper(file, "utf-8", newline="")
    notes, gaps = source.origin_lines(with_gaps=False), deque(sorted(source.gaps(), key=lambda gap: gap["first"]))
    try:
        table, sha256 = csv.writer(text), source.index.trace.sha256
        table.writerow(["id", "time", *Row._fields[1:], "trace_sha256", "notes"])
        for number, row in enumerate(_rows(source), 1):
            while gaps and (gaps[0]["first"] <= row.id or number == source.size):
                notes.append(gap_line(gaps.popleft()))
            values = row.id, None if row.time_ns is None else iso(row.time_ns), *row[1:], sha256, " | ".join(notes)
            table.writerow([_cell(each, source) if isinstance(each, str) else each for each in values])
            notes = []
    finally:
        text.detach()
    return source.size


def _message(row: Row) -> str:
    result = row.error or row.result
    words = row.process + f"[{row.pid}]" * bool(row.pid), row.call, row.resource, f"= {result}" * (result is not None)
    return " ".join(filter(None, words)) + f": {row.summary}" * bool(row.summary)


def write_timesketch(source: Source, file: BinaryIO) -> int:
    if not source.times.are_true:
        raise Error(f"Timesketch needs absolute times, and {source.times.lack}; csv and parquet need none")
    _say_what_rows_lack(source)
    model, as_json = source.model, json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    shared = {"hostname": printable(model.header.host) or None, "trace_sha256": source.index.trace.sha256}

    def put(kind: str, time: int, what: str, message: str, fields: dict[str, Any]) -> None:
        line = {"message": message, "datetime": iso(time)[:-1] + "+00:00", "timestamp": time // 1000}
        line |= {"timestamp_desc": what, "data_type": f"c2sr:{kind}"}
        line |= {name: value for name, value in (fields | shared).items() if value is not None}
        file.write(as_json(line).encode() + b"\n")

    def time_near(id: int) -> int:
        return model.at(min(model.row_of(id), len(model.events) - 1)).time if model.events else model.header.started

    for row in _rows(source):
        fields = row._asdict()
        fields["event_id"] = fields.pop("id")
        put("event", fields.pop("time_ns"), "Event Recorded", _message(row), fields)
    origin = source.origin()
    for gap in origin.pop("gaps"):
        fields = {"gap_kind": gap["kind"], "first_event": gap["first"], "last_event": gap["last"], "pid": gap["pid"]}
        put("gap", time_near(gap["first"]), "Gap Began", f"Gap in the trace: {gap['message']}", fields)
    put("export", time_near(0), "Trace Began", source.origin_lines()[0], origin)
    return source.size


def _batches(rows: Iterator[Row]) -> Iterator[list[Row]]:
    batch, held = list[Row](), 0
    for row in rows:
        batch.append(row)
        held += len(row.command_line or "") + len(row.resource or "")
        if len(batch) == _BATCH_ROWS or held > _BATCH_CHARACTERS:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch


def write_parquet(source: Source, file: BinaryIO) -> int:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise Error(f"Parquet needs pyarrow (pip install pyarrow): {error}") from None
    _say_what_rows_lack(source)
    numbers = ("pid", "tid", "conversation", "offset", "size", "result")
    types = dict.fromkeys(Row._fields, pyarrow.string()) | dict.fromkeys(numbers, pyarrow.int64())
    types |= {"id": pyarrow.uint64(), "time_ns": pyarrow.timestamp("ns", "UTC")}
    schema = pyarrow.schema([(name.removesuffix("_ns"), kind) for name, kind in types.items()])
    with pyarrow.parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        for batch in _batches(_rows(source)):
            try:
                writer.write_batch(pyarrow.record_batch(list(zip(*batch, strict=True)), schema=schema))
            except OverflowError:
                raise Error(
                    f"an event from {batch[0].id} on has a number too large for Parquet; csv takes it"
                ) from None
        writer.add_key_value_metadata({"c2sr": json.dumps(source.origin())})
    return source.size
