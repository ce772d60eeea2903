"""Fuzzes the import of audit logs, and all that then reads the trace. Inputs are logs."""

import contextlib
import random
import re
import sys
import tempfile
from pathlib import Path

import c2sr
import c2sr.importers.audit
from agreement import check_agreement
from audit_samples import FORMS, every_call, intrusion

_VALUES = [
    b"",
    b"0",
    b"-1",
    b"1",
    b"2",
    b"3",
    b"(null)",
    b'""',
    b'"."',
    b'"/"',
    b'".."',
    b"00",
    b"2F00",
    b"?",
    b"9" * 10,
]
_VALUES += [b"9" * 20, b"f" * 8, b"f" * 16, b"ffffff9c", b"-512", b"\xff", b'"/proc/self/fd/3"', b"PARENT", b"CREATE"]
_FIELD = re.compile(rb"([\w\[\]]+)=([^ \n]*)")


def seeds():
    for log in (intrusion(), every_call()):
        yield log.text()
        yield from (form(log.text()) for form in FORMS.values())
    yield (Path(__file__).parents[1] / "logs/ausearch.txt").read_bytes()


def _changed(line, other, chance):
    fields, at = list(_FIELD.finditer(line)), chance.randrange(len(line) + 1)
    match chance.randrange(9) if fields else 0:
        case 0:
            return line[:at] + chance.choice([b"", chance.randbytes(1), other]) + line[at + chance.randrange(3) :]
        case 1:
            return line[:at] + b"\n"
        case 2:
            return chance.choice([b"", line + other, line * 2])
        case 3:
            return line[:at] + re.sub(rb"\d+", b"%d" % chance.choice([0, 1, 13, 99, 2**32]), line[at:], count=1)
        case 4:
            return re.sub(rb"syscall=\w+", b"syscall=%d" % chance.randrange(470), line)
    field = chance.choice(fields[:12])
    alike = [found[2] for found in _FIELD.finditer(other) if found[1] == field[1]]
    return line[: field.start(2)] + chance.choice(alike or _VALUES) + line[field.end(2) :]


def mutate(data, max_size, seed):
    chance, lines = random.Random(seed), data.splitlines(keepends=True) or [b""]
    for _ in range(chance.choice([1, 4, 30, len(lines)])):
        at = chance.randrange(len(lines))
        lines[at] = _changed(lines[at], chance.choice(lines), chance)
    return b"".join(lines)[: chance.choice([max_size] * 9 + [chance.randrange(len(data) + 1)])]


def check(data):
    """The log may be refused with an Error, but a trace that was made must be readable. Returns whether one was."""
    with tempfile.TemporaryDirectory() as folder:
        log, path = Path(folder, "log"), Path(folder, "trace")
        log.write_bytes(data)
        given = {"date": "2023-11-14", "zone": "Europe/Berlin"} if len(data) % 2 else {}
        try:
            made = c2sr.import_logs(log, path, **given)
        except c2sr.Error:
            return False
        trace = c2sr.Trace(path)
        assert trace.info().events == made.events == len(list(trace.events())) and not trace.flaw
        assert len(check_agreement(path).tables.processes) == len(trace.processes())
        # A log has no data, so nothing may come of a file but the emptiness that a seek to its end has shown.
        assert not any(file.sha256 and file.size for file in trace.triage().files)
        for resource in trace.resources():
            with contextlib.suppress(c2sr.Error):
                is_derived = resource.kind == "timing" or resource.summary.startswith("folder")  # from results or names
                assert is_derived or not trace.cat(resource.name, end=100), resource.name
        return True


if __name__ == "__main__":
    check(Path(sys.argv[1]).read_bytes())
