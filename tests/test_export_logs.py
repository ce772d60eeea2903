"""Exports of imported logs, which lack times, ids and bytes."""

import pyarrow.parquet
import pytest

from c2sr import Error, Trace, import_logs
from consumers import har_log, manifest, packets, sheet, stix_objects, timeline

CALLS = r"""execve("./fetch", ["./fetch"], 0x7ffc0 /* 3 vars */) = 0
socket(AF_INET, SOCK_STREAM, IPPROTO_TCP) = 3
connect(3, {sa_family=AF_INET, sin_port=htons(80), sin_addr=inet_addr("192.0.2.7")}, 16) = 0
write(3, "GET /a HTTP/1.1\r\nHost: a.test\r\n\r\n", 33) = 33
read(3, "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nfirst"..., 4096) = 140
openat(AT_FDCWD, "/srv/cut", O_WRONLY|O_CREAT|O_TRUNC, 0644) = 4
write(4, "first"..., 100) = 100
openat(AT_FDCWD, "/srv/old", O_WRONLY) = 5
write(5, "patch", 5) = 5
brk(NULL) = 0x1000
exit_group(0) = ?
""".splitlines()


def imported(folder, stamp="", **options):
    (folder / "log").write_text("".join(f"{stamp.format(min(at, 9))}{line}\n" for at, line in enumerate(CALLS)))
    import_logs([folder / "log"], folder / "log.c2sr", **options)
    return Trace(folder / "log.c2sr")


@pytest.mark.parametrize(
    ("stamp", "options", "logged"),
    [
        ("", {}, ""),
        ("     0.25000{} ", {}, "0.250001"),
        ("12:30:0{}.000000 ", {}, "12:30:01.000000"),
        ("12:30:0{}.000000 ", {"date": "2026-03-01"}, "2026-03-01T12:30:01.000000"),
    ],
)
def test_no_time_is_stated_that_the_log_lacks(tmp_path, stamp, options, logged):
    trace = imported(tmp_path, stamp, **options)
    with pytest.raises(Error, match="Timesketch needs absolute times"):
        trace.export(tmp_path / "timesketch", "timesketch")
    made = {name: trace.export(tmp_path / name, name) for name in ("csv", "parquet", "stix", "har", "files")}
    row = sheet(tmp_path / "csv")[1]
    assert (row["time"], row["time_ns"], row["logged_time"], row["pid"]) == ("", "", logged, "")
    assert pyarrow.parquet.read_table(tmp_path / "parquet")["time"].null_count == len(CALLS)
    stated = {key for each in stix_objects(tmp_path / "stix") for key in each}
    assert not stated & {"start", "first_observed", "created_time", "pid", "cwd"} and "dst_port" in stated
    (entry,) = har_log(tmp_path / "har")["entries"]
    assert entry["startedDateTime"].startswith("1970-01-01T00:00:0") and "the time is not real" in entry["comment"]
    assert {each["time"] for each in manifest(tmp_path / "files")["files"]} == {None}
    assert all(any("imported from a log" in caveat for caveat in each.caveats) for each in made.values())


def test_bytes_that_a_log_cut_off_stay_unknown(tmp_path):
    trace = imported(tmp_path, "177236820{}.000000 ")
    for name in ("timesketch", "pcapng", "har", "files"):
        trace.export(tmp_path / name, name)
    assert timeline(tmp_path / "timesketch")[1]["datetime"] == "2026-03-01T12:30:01.000000+00:00"
    *_, reply = packets(tmp_path / "pcapng", "frame.len", "frame.cap_len", "frame.comment", "ip.src", "ip.dst")
    assert (int(reply["frame.len"]) - int(reply["frame.cap_len"]), reply["ip.src"]) == (95, "192.0.2.7")
    assert reply["ip.dst"] == "0.0.0.0" and "the client's address is unknown" in reply["frame.comment"]
    content = har_log(tmp_path / "har")["entries"][0]["response"]["content"]
    assert (content["text"], content["_complete"]) == ("first", False)
    cut, old = manifest(tmp_path / "files")["files"]
    assert [(each["size"], each["complete"], each["sha256"]) for each in (cut, old)] == [
        (100, False, None),
        (None, False, None),
    ]
    assert [path.read_bytes() for path in sorted((tmp_path / "files").glob("*/*"))] == [b"first", b"patch"]
    assert not (tmp_path / "files/files").exists()


def test_a_url_with_a_redacted_host_is_no_observable(tmp_path):
    imported(tmp_path).redact(tmp_path / "less.c2sr", patterns=[r"a\.test"])
    made = Trace(tmp_path / "less.c2sr").export(tmp_path / "stix", "stix")
    assert '"url"' not in (tmp_path / "stix").read_text() and "1 URL left out: partly redacted" in made.caveats
