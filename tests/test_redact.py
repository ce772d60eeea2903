import base64
import gzip
import hashlib
import io
import json
import random
import zipfile
import zlib
from itertools import pairwise
from urllib.parse import quote_from_bytes

import pytest
import zstandard
from web_site import WebSite, certificates

import c2sr
from agreement import check_agreement
from c2sr.trace.entries import Snapshot, to_map
from c2sr.trace.reader import Trace
from c2sr.transform.checking import Checked
from c2sr.transform.edits import Edits
from c2sr.transform.scans import read_secrets
from forgery import chained, chunk, entries, frames
from incidents import ENV, PYTHON, Recording, Site, compiled
from incidents import c2sr as run
from lineages import noise

SECRET = b"correct-horse-4f9a17c2e0"


def stored(path):
    """Every byte of a trace, unpacked without the code that searches it."""
    trace = Trace.open(path)
    frames = [trace.file.unpack(frame) for frame in trace.file.frames]
    return b"".join([*frames, *map(trace.file.content, trace.file.chunks), *trace.file.chunks])


def _zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("member", data)
    return file.getvalue()


CODECS = {
    "plain": lambda d: d,
    "base64": base64.b64encode,
    "wrapped": base64.encodebytes,
    "urlsafe": base64.urlsafe_b64encode,
    "hex": lambda d: d.hex().encode(),
    "url": lambda d: quote_from_bytes(d).encode(),
    "gzip": gzip.compress,
    "zlib": zlib.compress,
    "zstd": zstandard.compress,
    "zip": _zipped,
}
PLANTER = """
import json, os, socket, sys
for name, way, sizes in json.load(open("plan")):
    data = bytes(b ^ 0x55 for b in open("masked/" + name, "rb").read())
    parts = [(sum(sizes[:n]), data[sum(sizes[:n]):][:size]) for n, size in enumerate(sizes)]
    if way == "pipe":
        near, far = socket.socketpair()
        for _, part in parts: near.sendall(part); far.recv(len(part))
    else:
        fd = os.open(name, os.O_CREAT | os.O_WRONLY)
        for at, part in parts[:: -1 if way == "backward" else 1]: os.pwrite(fd, part, at)
"""


@pytest.mark.parametrize("seed", range(2))
def test_secrets_at_random_splits_and_encodings_are_all_gone(record, work, tmp_path, unchecked, seed):
    chosen, plan, planted = random.Random(seed), [], {}
    (work / "masked").mkdir()
    for number in range(40):
        secret = bytes(chosen.choices(b"abcdefghijkmnopqrstuvwxyzABCDEFGH0123456789 /+&=$", k=chosen.randrange(10, 40)))
        data = noise(chosen.randrange(40), number).hex().encode() + b" <" + secret + b"> the rest is harmless"
        steps = chosen.choices(list(CODECS), k=chosen.randrange(1, 4))
        for step in steps:
            data = CODECS[step](data)
        cuts = sorted({0, len(data), *chosen.sample(range(len(data)), 12)})
        plan.append(
            (name := f"f{number}", chosen.choice(["pipe", "file", "backward"]), [b - a for a, b in pairwise(cuts)])
        )
        (work / "masked" / name).write_bytes(bytes(b ^ 0x55 for b in data))
        planted[name] = secret, steps, data
    (work / "plan").write_text(json.dumps(plan))
    recording, secrets = record([PYTHON, "-IS", "-c", PLANTER]), [each[0] for each in planted.values()]
    c2sr.Trace(recording.path).redact(path := tmp_path / "out.c2sr", secrets, linkage="none")

    after, everything = c2sr.Trace(path)._model, stored(path)
    pipes = iter(resource for resource in after.resources if resource.name.startswith("pipe:"))
    for name, way, _ in plan:
        secret, steps, data = planted[name]
        contents = (
            [talk.content(sent) for talk in next(pipes).conversations for sent in (False, True)]
            if way == "pipe"
            else None
        )
        for content in (
            [each for each in contents if each.size]
            if contents
            else [after.resource(recording.name(name)).nodes[0][1].history.current]
        ):
            gone = sum(end - start for start, end in content.removed())
            assert gone >= (len(secret) if not {"gzip", "zlib", "zstd", "zip"} & set(steps) else 20), (name, way, steps)
            assert content.contradicts(0, content.of(data)) is None
        assert secret not in everything
    assert not c2sr.scan_file(path, secrets).hits


SCRIPT = """
mkdir d-$TOKEN; echo fine > d-$TOKEN/other; unset TOKEN; echo d-* > listing
dd if=key of=copy bs=5 status=none; base64 key > encoded; gzip < key > packed
./cipher x key pad > enciphered; sha256sum key > digest
curl -s -o page -H "Authorization: Bearer $(cat bearer)" $URL/
cat id_test shadow > loot; cat id_test filler | gzip > loot.gz
"""
PRIVATE_KEY = (
    b"-----BEGIN OPENSSH PRIVATE KEY-----\n"
    + base64.encodebytes(noise(200, 5))
    + b"-----END OPENSSH PRIVATE KEY-----\n"
)
BEARER, HASH = b"t0k3n-" + noise(12, 6).hex().encode(), b"$6$saltsalt$" + base64.b64encode(noise(48, 7), b"./")


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    (work := tmp_path_factory.mktemp("secrets") / "work").mkdir()
    compiled("cipher.c", work)
    given = {
        "key": b"password=" + SECRET + b"\n",
        "pad": noise(16, 1),
        "filler": noise(3000, 2).hex().encode(),
        "bearer": BEARER,
        "id_test": PRIVATE_KEY,
    }
    for name, data in (given | {"shadow": b"root:" + HASH + b":1::\n"}).items():
        (work / name).write_bytes(data)
    with Site({"/": b"the page"}) as site:
        recording = Recording(work.parent, "set -e" + SCRIPT, env=ENV | {"TOKEN": SECRET.decode(), "URL": site.url})
    recording.whole = c2sr.Trace(recording.path)
    return recording


def test_a_literal_goes_from_everywhere_with_what_was_made_from_it(incident, tmp_path):
    (file := tmp_path / "secrets").write_bytes(b"\xef\xbb\xbf" + SECRET + b"\r\n\r\n")
    before, path = incident.trace.sha256, tmp_path / "out.c2sr"
    done = run("redact", incident.path, "--secrets", file, "-o", path)
    assert done.returncode == 0 and b"Redacted " in done.stdout and b"reconstruct" in done.stdout, done
    assert SECRET not in done.stdout + done.stderr and hashlib.sha256(incident.path.read_bytes()).hexdigest() == before
    everything, key = stored(path), (incident.work / "key").read_bytes()
    made = [(incident.work / name).read_bytes() for name in ("encoded", "packed", "enciphered", "digest")]
    for text in (SECRET[:12], SECRET[-12:], hashlib.sha256(key).digest(), *(each[14:30] for each in made)):
        assert text not in everything
    trace = c2sr.Trace(path)
    assert trace.cat(incident.name("copy"), end=9) == b"password=" and trace.cat(incident.name("page")) == b"the page"
    assert b"are redacted" in run("cat", path, incident.name("key")).stderr
    (other,) = (each.name for each in trace.resources() if each.name.endswith("/other"))
    assert "/d-[redacted-" in other and trace.cat(other) == b"fine\n"
    assert trace.info().altered and trace.info().derived[0].operation == "redact"
    check_agreement(path)


def test_ready_rules_find_secrets_by_their_shape(incident, tmp_path, unchecked):
    rules = ["private-keys", "password-hashes", "authorization"]
    found = incident.whole.secrets(rules=rules, linkage="none")
    assert {hit.kind for hit in found.hits} == set(rules)
    assert incident.name("bearer") in {hit.resource for hit in found.hits}  # where nothing around it gives it away
    incident.whole.redact(path := tmp_path / "out.c2sr", rules=rules, linkage="none")
    assert [each.sha256 for each in c2sr.Trace(path).transfers()] == [hashlib.sha256(b"the page").hexdigest()]
    assert not any(text in stored(path) for text in (BEARER, HASH, PRIVATE_KEY[40:70])) and SECRET in stored(path)


def test_a_hit_can_be_kept(incident, tmp_path, unchecked):
    hits = incident.whole.secrets(patterns=[r"root:(\S{20,}?):1"], linkage="none").hits
    keep = [hit.number for hit in hits if hit.resource == incident.name("shadow")]
    made = incident.whole.redact(
        path := tmp_path / "out.c2sr", patterns=[r"root:(\S{20,}?):1"], linkage="none", keep=keep
    )
    assert made.kept_hits == len(keep) > 0 and HASH in c2sr.Trace(path).cat(incident.name("shadow"))


def test_a_resource_and_a_range_go_whole(incident, tmp_path):
    write = incident.events("write", "page")[0]
    incident.whole.redact(
        path := tmp_path / "out.c2sr",
        resources=[incident.name("id_test")],
        ranges=[(write.id, write.id)],
        linkage="decode",
    )
    trace = c2sr.Trace(path)
    assert PRIVATE_KEY[40:70] not in stored(path) and trace.cat(
        incident.name("loot"), start=len(PRIVATE_KEY)
    ).startswith(b"root:")
    assert (incident.work / "loot.gz").read_bytes()[-40:] not in stored(path)  # its end may repeat its start
    with pytest.raises(c2sr.NotKnown, match="redacted"):
        trace.cat(incident.name("page"))


def test_nothing_is_written_if_a_secret_remains(incident, tmp_path, monkeypatch):
    remove = Edits.remove
    spared = incident.name("packed")
    monkeypatch.setattr(Edits, "remove", lambda self, pieces: pieces[0][0].resource == spared or remove(self, pieces))
    with pytest.raises(c2sr.Error, match="secrets remain in 1 place"):
        incident.whole.redact(tmp_path / "out.c2sr", [SECRET], linkage="none")
    assert not list(tmp_path.iterdir())


def test_stand_ins_keep_a_scene_through_tls_and_base64_and_label_it(record, work, tmp_path):
    authority, leaf = certificates()
    (work / "ca.pem").write_bytes(authority)
    (work / "key").write_bytes(b"x" + SECRET + b"\n")
    with WebSite(lambda asked: (200, [], b"got " + asked.body), leaf) as site:
        recording = record(
            f"base64 key | curl -sS --http1.1 --cacert ca.pem --data-binary @- {site.url}/ | cat > reply"
        )
    made = c2sr.Trace(recording.path).redact(path := tmp_path / "out.c2sr", [SECRET], stand_in=True)
    trace = c2sr.Trace(path)
    key = trace.cat(recording.name("key"))
    assert (
        len(key) == len(SECRET) + 2
        and SECRET not in key
        and trace.cat(recording.name("reply")) == b"got " + base64.encodebytes(key)
    )
    assert made.verdict == "deviated" and made.good, made
    result = trace.reconstruct()
    assert [finding.kind for finding in result.deviations] == [
        "altered"
    ] and result.deciding.label == "deviated (altered)"
    assert not trace._model.keys.secrets() and not c2sr.scan_file(path, [SECRET]).hits


def test_headers_of_http2_and_the_keys_of_tls_go(record, work, tmp_path, unchecked):
    authority, leaf = certificates()
    (work / "ca.pem").write_bytes(authority)
    with WebSite(lambda _: (200, [("set-cookie", f"sid={SECRET.decode()}; Path=/")], b"hello"), leaf) as site:
        recording = record(f"curl -sS --cacert ca.pem -o page {site.url}/")
    whole, path = c2sr.Trace(recording.path), tmp_path / "out.c2sr"
    assert ["HTTP"] in [hit.under for hit in whole.secrets(rules=["cookies"], linkage="none").hits]
    whole.redact(path, rules=["cookies", "tls-keys"], linkage="none")
    assert not any(key.hex().encode() in stored(path) for key in recording.model.keys.secrets())
    assert not c2sr.scan_file(path, [SECRET], rules=["tls-keys"]).hits and c2sr.scan_file(recording.path, [SECRET]).hits


def test_a_range_takes_the_command_and_leaves_the_rest_of_tls_to_be_searched(record, work, tmp_path, unchecked):
    authority, leaf = certificates()
    (work / "ca.pem").write_bytes(authority)
    with WebSite(lambda _: (200, [], SECRET), leaf) as site:
        recording = record(["curl", "-sS", "--cacert", "ca.pem", "-o", "/dev/null", site.url])
    hello = recording.events(resource=site.resource, holding=b"\x16\x03")[0]
    c2sr.Trace(recording.path).redact(path := tmp_path / "out.c2sr", ranges=[(1, hello.id)], linkage="none")
    trace = c2sr.Trace(path)
    assert b"--cacert" not in Trace.open(path).header.command
    assert [trace.transfer(each.number) for each in trace.transfers()] == [SECRET]

    trace.slice(late := tmp_path / "late.c2sr", ranges=[(hello.id + 1, "+3600")])
    assert "read in TLS" in [hit.where for hit in c2sr.scan_file(late, [SECRET]).hits]


def test_reports_and_packs_are_scanned(incident, tmp_path):
    (file := tmp_path / "secrets").write_text("tell <nobody> & 42\n", "utf-16")
    assert read_secrets(file) == [b"tell <nobody> & 42"]
    (copy := tmp_path / "t.c2sr").write_bytes(incident.path.read_bytes())
    trace = c2sr.Trace(copy)
    for name in ("r.html", "r.pdf"):
        trace.report(tmp_path / name, sections=["summary"], summary="They said: tell <nobody> & 42")
        assert run("scan", tmp_path / name, "--secrets", file).returncode == 1
        assert not c2sr.scan_file(tmp_path / name, [SECRET]).hits
    assert run("case", "pack", copy, "-o", pack := tmp_path / "p.c2sr-case").returncode == 0
    assert incident.name("copy") in {hit.resource for hit in c2sr.scan_file(pack, [SECRET]).hits}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "say what is secret"),
        (["--pattern", "("], "no regular expression"),
        (["--resource", "none"], "no resource"),
    ],
)
def test_bad_secrets_are_named(incident, tmp_path, words, message):
    done = run("redact", incident.path, *words, "-o", tmp_path / "x.c2sr")
    assert done.returncode == 2 and message in done.stderr.decode() and not list(tmp_path.iterdir())


@pytest.fixture
def unchecked(monkeypatch):
    """The new traces are not reconstructed, which takes most of the time."""
    for module in ("redaction", "slices"):
        monkeypatch.setattr(f"c2sr.transform.{module}.check", lambda *_: Checked(None, None, None, None))


SCATTERER = """
import os, socket
a, b, c, d, e = (bytes(byte ^ 0x55 for byte in line) for line in open("masked", "rb").read().split(b"\\xff"))
os.write(fd := os.open("appended", os.O_RDWR | os.O_APPEND), a[10:]); os.pread(fd, 4, 0)
os.write(fd := os.open("patched", os.O_CREAT | os.O_WRONLY), b[:8] + b"...." + b[12:]); os.pwrite(fd, b[8:12], 8)
fd = os.open("joined", os.O_CREAT | os.O_WRONLY)
for name in ("first", "second"): os.sendfile(fd, os.open(name, os.O_RDONLY), None, 99)
near, far = socket.socketpair()
near.send(d); far.recv(12, socket.MSG_PEEK); far.recv(99)
near.send(b"".join(bytes([len(label)]) + label for label in e.split(b".")))
"""


def test_a_secret_goes_that_no_call_has_whole(record, work, tmp_path, unchecked):
    secrets = [noise(10, number).hex().encode() for number in range(4)] + [b"k7qz2mxw.p9vb4.test"]
    given = {"appended": b"key=" + secrets[0][:10], "first": secrets[2][:10], "second": secrets[2][10:]}
    for name, data in (given | {"masked": b"\xff".join(bytes(b ^ 0x55 for b in each) for each in secrets)}).items():
        (work / name).write_bytes(data)
    recording = record([PYTHON, "-IS", "-c", SCATTERER])
    halves = [half for each in secrets for half in (each[:8], each[-8:])][:-1]
    assert all(half in stored(recording.path) for half in halves)
    c2sr.Trace(recording.path).redact(path := tmp_path / "out.c2sr", secrets, linkage="none")
    everything = stored(path)
    assert [half for half in halves if half in everything] == []
    assert c2sr.Trace(path).cat(recording.name("appended"), end=4) == b"key="


def test_content_that_has_lost_its_entry_is_found_and_left_out(incident, tmp_path):
    header, *_ = frames(incident.path.read_bytes())
    kept, lost = (hashlib.sha256(each).digest() for each in (SECRET, b"cut off"))
    snapshot = to_map(Snapshot(5, incident.trace.of_type(Snapshot)[0].stat, 0, 5 << 20, [kept, lost]))
    (cut := tmp_path / "cut.c2sr").write_bytes(chained([header, chunk(SECRET), entries(snapshot)]))
    assert "content of no known file" in [hit.where for hit in c2sr.scan_file(cut, [SECRET]).hits]
    c2sr.Trace(cut).redact(path := tmp_path / "out.c2sr", [SECRET], linkage="none")
    assert SECRET not in stored(path) and c2sr.Trace(path).info().gaps
