"""Exports, each read by its real consumer or validator."""

import base64
import csv
import io
import json
import os
import random
import shutil
import socket
from types import SimpleNamespace

import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from c2sr import Cancelled, Error, Trace, scan_file
from c2sr.export.events import harmless
from c2sr.export.formats import FORMATS
from c2sr.export.packets import Side, Stream
from c2sr.model.content import Content
from c2sr.text import printable
from consumers import har_log, manifest, packets, sha256, sheet, stix_objects, timeline
from incidents import PYTHON, Recording, Site, c2sr
from secure import HOST, certificate, secured

LARGE = random.Random(1).randbytes(100_000)
SECRET, TOKEN = "plum-Orchard-7731", "quince-Meadow-4420"
FORMULA, ODD_NAME = "=cmd|' calc'!A0", b"..\xff\n;=1+1"
SCRIPT = f"""
curl -s -H @header --cacert ../site.pem --resolve {HOST}:$TLS:127.0.0.1 https://{HOST}:$TLS/hidden-path -o hidden \\
  --next http://127.0.0.1:$WEB/large -o large --next http://127.0.0.1:$SHUT/ \\
  --next -s http://127.0.0.1:$WEB/post -d @account -o answer
printf 'a datagram' >/dev/udp/127.0.0.1/$UDP
printf '#!/bin/sh\\n' >stage; chmod 4755 stage; ./stage "$1" "$(printf '%40000s=2+2')"; echo wiped >stage; rm stage
printf odd >"$2"; echo "before $(<account) after" >copy; ln -s ../outside link
(exec -a "$1" sleep 0)
"""


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    (work := folder / "work").mkdir()
    (work / "account").write_text(f"word={SECRET}")
    (work / "header").write_text(f"Authorization: Token {TOKEN}")
    tls = secured(Site({"/hidden-path": b"under TLS"}), certificate(folder))
    web, shut, udp = Site({"/large": LARGE, "/post": b"ok"}), socket.socket(), socket.socket(type=socket.SOCK_DGRAM)
    with tls, web, shut, udp:
        for each in (shut, udp):
            each.bind(("127.0.0.1", 0))
        ports = {"TLS": tls.port, "WEB": web.port, "SHUT": shut.getsockname()[1], "UDP": udp.getsockname()[1]}
        (folder / "run").write_text("".join(f"{name}={port}\n" for name, port in ports.items()) + SCRIPT)
        recording = Recording(folder, ["bash", "../run", FORMULA, os.fsdecode(ODD_NAME)])
    return SimpleNamespace(recording=recording, trace=Trace(recording.path), folder=folder, **ports)


def export_all(trace, folder, formats=FORMATS, **options):
    paths = {name: folder / f"{name}{FORMATS[name].ending}" for name in formats}
    made = {name: trace.export(path, name, **options) for name, path in paths.items()}
    return SimpleNamespace(made=made, **paths)


@pytest.fixture(scope="module")
def whole(incident, tmp_path_factory):
    return export_all(incident.trace, tmp_path_factory.mktemp("whole"))


def payload(rows, **wanted):
    own = [row for row in rows if all(row[f"tcp.{name}"] == str(value) for name, value in wanted.items())]
    return bytes.fromhex("".join(row["tcp.payload"] for row in own))


def by_name(folder):
    return {os.path.basename(each["path"]): each for each in manifest(folder)["files"]}


def test_the_three_tables_have_every_event(incident, whole):
    events = [(each.id, each.call, each.time_ns) for each in incident.trace.events()]
    assert [(int(row["id"]), row["call"], int(row["time_ns"])) for row in sheet(whole.csv)] == events
    table = pyarrow.parquet.read_table(whole.parquet)
    columns = table["id"].to_pylist(), table["call"].to_pylist(), table["time"].cast("int64").to_pylist()
    assert list(zip(*columns, strict=True)) == events
    lines = [line for line in timeline(whole.timesketch) if line["data_type"] == "c2sr:event"]
    assert [(e["event_id"], e["call"], e["timestamp"]) for e in lines] == [(i, c, t // 1000) for i, c, t in events]
    assert whole.made["csv"].sha256 == sha256(whole.csv.read_bytes())
    assert whole.csv.stat().st_mode & 0o777 == 0o600


def is_formula(cell):
    return cell.lstrip(' "').startswith(tuple("=+-@\t\r")) and not cell.lstrip("-").isdigit()


def test_no_cell_is_a_formula_or_spills_over(whole):
    assert any(row["summary"].startswith("'") and "calc" in row["summary"] for row in sheet(whole.csv))
    assert any(row["command_line"].endswith("characters]") for row in sheet(whole.csv))
    for separator in ",;":
        cells = [cell for row in csv.reader(io.StringIO(whole.csv.read_text()), delimiter=separator) for cell in row]
        assert not list(filter(is_formula, cells)) and max(map(len, cells)) < 32_767


@given(st.text("=+-@;,\"' \t\r\na"), st.sampled_from(",;"))
def test_no_text_becomes_a_formula(text, separator):
    csv.writer(file := io.StringIO(newline="")).writerow([1, harmless(printable(text)), 2])
    (row,) = csv.reader([file.getvalue()], delimiter=separator)
    assert not list(filter(is_formula, row))


def test_tshark_decrypts_the_capture_and_finds_no_fault(incident, whole):
    fields = "frame.comment", "_ws.expert.severity", "http.request.uri", "tcp.srcport", "tcp.payload", "tcp.flags.reset"
    rows = packets(whole.pcapng, *fields, "udp.payload", "udp.dstport", tls_port=incident.TLS)
    assert [row["http.request.uri"] for row in rows if row["http.request.uri"]] == ["/hidden-path", "/large", "/post"]
    assert len(rows) == whole.made["pcapng"].count
    assert all(row["frame.comment"].startswith("Made-up headers. Event ") for row in rows)
    warned = [row for row in rows if max(map(int, row["_ws.expert.severity"].split("\x1f"))) >= 0x600000]
    assert [(row["tcp.srcport"], row["tcp.flags.reset"]) for row in warned] == [(str(incident.SHUT), "1")]
    assert LARGE in payload(rows, srcport=incident.WEB)
    assert [row["udp.payload"] for row in rows if row["udp.dstport"] == str(incident.UDP)] == [b"a datagram".hex()]
    data = whole.pcapng.read_bytes()
    assert 0 < data.index(b"no capture from a network") < data.rindex(b"_SECRET") < data.index(b"Made-up headers. E")


def test_a_capture_has_only_the_keys_that_were_asked_for(incident, tmp_path):
    made = incident.trace.export(tmp_path / "a", "pcapng", tls_keys=False)
    assert "1 connection of TLS without keys, as was asked" in made.caveats
    incident.trace.export(tmp_path / "b", "pcapng", filter=f'resource == "tcp:127.0.0.1:{incident.WEB}"')
    for name in "ab":
        assert b"GET /large" in (data := (tmp_path / name).read_bytes()) and b"_SECRET" not in data


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([1, 7, 32_768, 70_000])), min_size=1, max_size=5))
def test_packets_hold_the_known_bytes_in_their_places_and_no_others(runs):
    content = Content()
    for is_known, size in runs:
        content.put(content.size, Content.of(LARGE[:size]) if is_known else Content(size))
    seen, end = Content(content.size), 0
    for packet in Stream(Side(bytes(4), 1), Side(bytes(4), 2), 0).carry(True, content):
        at = int.from_bytes(packet.data[24:28])
        assert at >= end
        seen.put(at, Content.of(packet.data[40:]))
        end = at + int.from_bytes(packet.data[2:4]) - 40
    assert (end, seen.known()) == (content.size, content.known()) and content.contradicts(0, seen) is None


def test_the_archive_is_valid_and_has_the_bodies(incident, whole):
    hidden, large, post = har_log(whole.har)["entries"]
    assert hidden["request"]["url"] == f"https://{HOST}:{incident.TLS}/hidden-path"
    assert hidden["response"]["content"]["text"] == "under TLS"
    assert base64.b64decode(large["response"]["content"]["text"]) == LARGE
    assert (post["request"]["method"], post["request"]["postData"]["text"]) == ("POST", f"word={SECRET}")


def test_the_bundle_is_valid_and_claims_no_indicator(incident, whole):
    objects = stix_objects(whole.stix)
    of = lambda kind: [each for each in objects if each["type"] == kind]  # noqa: E731
    assert {"name": "large", "hashes": {"SHA-256": sha256(LARGE)}}.items() <= next(
        each for each in of("file") if each["name"] == "large"
    ).items()
    assert f"https://{HOST}:{incident.TLS}/hidden-path" in [each["value"] for each in of("url")]
    assert [each["value"] for each in of("domain-name")] == [HOST]
    ports = {each["dst_port"] for each in of("network-traffic")}
    assert ports == {incident.TLS, incident.WEB, incident.SHUT, incident.UDP}
    curl = next(each for each in of("process") if each["command_line"].startswith("curl"))
    assert len(curl["opened_connection_refs"]) >= 3 and curl["parent_ref"]
    assert of("note") and not of("indicator")


def test_files_are_recovered_under_harmless_names(whole):
    files, read = by_name(whole.files), lambda entry: (whole.files / entry["saved_as"]).read_bytes()
    assert read(files["large"]) == LARGE and files["large"]["sha256"] == sha256(LARGE)
    assert read(files[os.fsdecode(ODD_NAME)]) == b"odd"
    assert read(files["stage"]) == b"wiped\n" and "deleted" in files["stage"]["changes"]
    assert list(map(read, files["stage"]["earlier"])) == [b"#!/bin/sh\n"]
    assert "link" not in files and len(list(whole.files.parent.iterdir())) == len(FORMATS)


def test_a_filter_or_a_scene_narrows_each_format(incident, tmp_path):
    begin = incident.recording.events("connect", f"tcp:127.0.0.1:{incident.WEB}")[0].id
    end = incident.recording.events("write", "large")[-1].id
    part = export_all(incident.trace, tmp_path, begin=begin, end=end)
    ids = [int(row["id"]) for row in sheet(part.csv)]
    assert ids == [event.id for event in incident.trace.events() if begin <= event.id <= end]
    assert [each["request"]["url"].rpartition("/")[2] for each in har_log(part.har)["entries"]] == ["large"]
    assert list(by_name(part.files)) == ["large"]
    assert "domain-name" not in part.stix.read_text() and HOST.encode() not in part.pcapng.read_bytes()
    words = "export", incident.recording.path, "--format=csv", "--filter=call == connect", "-o", part.csv, "--json"
    done = c2sr(*words)
    assert done.returncode == 2 and b"--force" in done.stderr
    done = c2sr(*words, "--force")
    assert {row["call"] for row in sheet(part.csv)} == {"connect"}
    assert json.loads(done.stdout)["count"] == len(incident.recording.events("connect"))


def test_scan_sees_into_exports(incident, whole):
    for name in ("pcapng", "har", "files"):
        assert scan_file(getattr(whole, name), [SECRET]).hits, name
    for name in ("timesketch", "csv", "parquet", "stix"):
        assert scan_file(getattr(whole, name), ["hidden-path"]).hits, name
    assert TOKEN.encode() not in whole.pcapng.read_bytes()
    for path in (whole.pcapng, whole.har):
        assert TOKEN.encode() in [hit.match for hit in scan_file(path, rules=["authorization"]).hits]
    (cut := incident.folder / "cut.pcapng").write_bytes(whole.pcapng.read_bytes()[:-10])
    assert any("not decrypted" in caveat for caveat in scan_file(cut, [TOKEN]).caveats)


def test_scan_of_a_folder_goes_past_a_damaged_archive_and_follows_no_link(whole, tmp_path):
    (tmp_path / "damaged").write_bytes(b"PK\3\4" + TOKEN.encode())
    (tmp_path / "link").symlink_to(whole.files)
    found = scan_file(tmp_path, [SECRET, TOKEN])
    assert [(hit.resource, hit.match) for hit in found.hits] == [("damaged", TOKEN.encode())]
    assert [caveat.partition(":")[0] for caveat in found.caveats] == [
        "only the bytes of damaged were searched",
        "link was not searched",
    ]


def test_what_was_redacted_is_in_no_export_and_is_not_filled_in(incident, tmp_path):
    incident.trace.redact(path := tmp_path / "redacted.c2sr", [SECRET, TOKEN], linkage="none")
    out = export_all(Trace(path), tmp_path)
    for name, made in out.made.items():
        assert not scan_file(made.path, [SECRET, TOKEN]).hits, name
        assert any("c2sr redact" in caveat for caveat in made.caveats)
    assert b"_SECRET" not in out.pcapng.read_bytes()
    rows = packets(out.pcapng, "frame.len", "frame.cap_len", "frame.comment", "tcp.dstport")
    (cut,) = (row for row in rows if row["tcp.dstport"] == str(incident.WEB) and "not captured" in row["frame.comment"])
    assert int(cut["frame.len"]) - int(cut["frame.cap_len"]) == len(SECRET) and "redacted" in cut["frame.comment"]
    copy = by_name(out.files)["copy"]
    assert (copy["complete"], copy["sha256"], copy["lack"]) == (False, None, "redacted") and "saved_as" not in copy
    assert [(out.files / each["saved_as"]).read_bytes() for each in copy["pieces"]] == [b"before word=", b" after\n"]
    assert "hashes" not in next(
        each for each in json.loads(out.stix.read_text())["objects"] if each.get("name") == "copy"
    )
    post = har_log(out.har)["entries"][-1]["request"]
    assert post["postData"]["_complete"] is False and post["bodySize"] == -1


def test_every_format_tells_of_a_gap_and_of_a_cut_trace(record, tmp_path):
    reads_itself = "import ctypes, os; ctypes.CDLL(None).process_vm_readv(os.getpid(), 0, 0, 0, 0, 0)"
    recording = record([PYTHON, "-ISc", reads_itself])
    (message,) = (gap.message for gap in recording.model.gaps)
    os.truncate(recording.path, recording.path.stat().st_size - 5)
    out = export_all(Trace(recording.path), tmp_path)
    texts = {name: getattr(out, name) for name in FORMATS} | {"files": out.files / "manifest.json"}
    texts = {name: path.read_bytes().decode(errors="replace") for name, path in texts.items()}
    texts["parquet"] = pyarrow.parquet.read_metadata(out.parquet).metadata[b"c2sr"].decode()
    for name, text in texts.items():
        assert message in text and "the trace is not complete" in text, name
    assert har_log(out.har)["entries"] == [] and packets(out.pcapng, "frame.len") == []


@pytest.mark.parametrize("name", FORMATS)
def test_a_cancelled_export_leaves_nothing(incident, tmp_path, name):
    def cancel(doing):
        if doing.startswith("Hashing the export"):
            raise Cancelled

    with pytest.raises(Cancelled):
        incident.trace.export(tmp_path / "out", name, filter="call == connect", on_stage=cancel)
    assert not list(tmp_path.iterdir())


def test_only_an_export_is_ever_replaced(incident, whole, tmp_path):
    folder, trace = shutil.copytree(whole.files, tmp_path / "files"), incident.trace
    with pytest.raises(Error, match="--force"):
        trace.export(folder, "files")
    assert trace.export(folder, "files", filter='resource contains "work/large"', force=True).count == 1
    (folder / "files/notes.txt").write_text("mine")
    (tmp_path / "link").symlink_to(folder)
    for path, name, options, cause in [
        (folder, "files", {}, "other things than an export"),
        (tmp_path / "link", "files", {}, "is no folder"),
        (incident.recording.path, "csv", {}, "never overwritten"),
        (tmp_path / "a/b", "files", {}, "no such folder"),
        (tmp_path / "a", "xml", {}, "there is no format xml"),
        (tmp_path / "a", "csv", {"filter": "pid == 1"}, "nothing to export"),
        (tmp_path / "a", "csv", {"begin": 9, "end": 3}, "comes before"),
        (tmp_path / "a", "csv", {"scene": "other"}, "no scene named other"),
        (tmp_path / "a", "har", {"tls_keys": False}, "only pcapng"),
    ]:
        with pytest.raises(Error, match=cause):
            trace.export(path, name, force=True, **options)
    assert (folder / "files/notes.txt").read_text() == "mine" and sorted(os.listdir(tmp_path)) == ["files", "link"]
