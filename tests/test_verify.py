"""`verify` names what was done to a trace and where, and a signature is worth exactly what it says."""

import codecs
import importlib.util
import io
import json
import os
import pty
import random
import subprocess
import sys

import msgpack
import pytest
import zstandard
from cryptography.hazmat.primitives import serialization
from hypothesis import given
from hypothesis import strategies as st

import incidents
from c2sr import Cancelled, Error, Trace, verify_trace
from c2sr.trace import reader
from c2sr.trace.entries import Header
from c2sr.trace.format import FRAME_HEAD, Frame
from c2sr.trace.records import HEAD as RECORD
from c2sr.trace.signing import load_private_key, load_public_key, load_signer
from c2sr.trace.writer import TraceWriter
from forgery import HEAD, HEADER, SEAL, chained, chunk, entries, flipped, frame, frames, pieces


def written(started=0, signer=None):
    """Frame 0 is the header, frame N up to 8 holds the events 10N to 10N+2, frame 9 is a chunk and 10 the seal."""
    file = io.BytesIO()
    writer = TraceWriter(file, Header([b"x"], b"/", started))
    for number in range(1, 9):
        ids = range(10 * number, 10 * number + 3)
        writer.add_records(b"".join(RECORD.pack(id, 1000 * id, 0, *[0] * 7, 1, 1, 3, 0, 0) for id in ids), b"")
        writer.flush()
    writer.add_content(b"content")
    writer.seal(signer)
    return file.getvalue()


WHOLE = written()
PIECES = pieces(WHOLE)


def verified(data, key=None):
    with open(os.memfd_create("trace"), "wb", 0) as file:
        file.write(data)
        return verify_trace(f"/proc/self/fd/{file.fileno()}", key)


def found(data, key=None):
    return [(problem.kind, problem.frame, problem.last_frame) for problem in verified(data, key).problems]


def ordered(*numbers):
    return HEAD + b"".join(PIECES[number] if isinstance(number, int) else number for number in numbers)


def offset(number):
    return len(ordered(*range(number)))


def test_a_whole_trace():
    result = verified(WHOLE)
    assert (result.ok, result.whole, result.frames, result.signature, result.signed_by) == (
        True,
        True,
        11,
        "none",
        None,
    )


def test_every_flipped_bit_is_placed_in_its_frame():
    chance = random.Random(0)
    for number, piece in enumerate(PIECES):
        for at in range(len(piece)):
            for bit in range(8) if at < FRAME_HEAD.size else [chance.randrange(8)]:
                problems = verified(flipped(WHOLE, offset(number) + at, bit)).problems
                assert [(p.kind, p.frame, p.offset) for p in problems] == [("changed", number, offset(number))], (
                    at,
                    bit,
                )


def test_a_flipped_bit_in_the_head_of_the_file():
    for at in range(8 * len(HEAD)):
        assert found(flipped(WHOLE, *divmod(at, 8))) == [("changed", None, None)]


def test_every_cut():
    starts = [offset(number) for number in range(11)]
    for size in range(len(HEAD), len(WHOLE)):
        (problem,) = verified(WHOLE[:size]).problems
        start = max(at for at in starts if at <= size)
        assert (problem.kind, problem.offset) == ("unsealed" if size == start else "cut", start)


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ([0, 1, 2, *range(4, 11)], [("dropped", 3, 3), ("unchecked", 4, 4)]),
        ([0, 1, *range(5, 11)], [("dropped", 2, 4), ("unchecked", 5, 5)]),
        (range(1, 11), [("dropped", 0, 0), ("unchecked", 1, 1)]),
        ([0, 1, 7, 2, 3, 4, 5, 6, 8, 9, 10], [("moved", 7, 7)]),
        ([0, 3, 4, 5, 6, 7, 1, 2, 8, 9, 10], [("moved", 1, 2)]),
        ([0, 1, 3, 2, *range(4, 11)], [("moved", 2, 2)]),
        ([0, 1, 2, 10, *range(3, 10)], [("moved", 10, 10)]),
        ([0, 1, 2, 2, *range(3, 11)], [("repeated", 2, 2)]),
        ([0, 1, 6, 7, *range(2, 11)], [("repeated", 6, 7)]),
        ([*range(6), *range(3, 11)], [("repeated", 3, 5)]),
        ([0, 1, 2, b"junk" * 50, *range(3, 11)], [("inserted", None, None)]),
        ([0, 1, 2, pieces(written(1))[5], *range(3, 11)], [("inserted", 5, 5)]),
        ([0, 1, 2, pieces(written(1))[3], *range(3, 11)], [("inserted", 3, 3)]),
        ([*range(11), WHOLE], [("inserted", None, None)]),
        ([0, 1, bytes(len(PIECES[2] + PIECES[3]) - 32) + PIECES[3][-32:], *range(4, 11)], [("changed", 2, 3)]),
    ],
)
def test_what_was_done_is_named(order, expected):
    assert found(ordered(*order)) == expected


def test_every_place_is_reported_with_its_events():
    data = ordered(0, 1, flipped(PIECES[2], 20), 3, 5, 6, 7, 8, 4, 9, PIECES[10][:-3])
    changed, moved, cut = verified(data).problems
    assert (changed.kind, changed.holds, changed.first_event, changed.last_event) == ("changed", "records", 12, 30)
    assert (moved.kind, moved.first_event, moved.last_event, moved.last_ns) == ("moved", 40, 42, 42_000)
    assert (cut.kind, cut.frame, cut.holds) == ("cut", 10, "seal")
    assert verified(ordered(0, 1, 2)).problems[0].first_event == 22


@given(st.lists(st.integers(0, 10) | st.binary(min_size=1, max_size=60), max_size=16), st.integers(0, 2000))
def test_only_the_trace_itself_passes(order, cut):
    data = ordered(*order, *range(len(order), 11))
    data = data[: max(len(HEAD), len(data) - cut * (cut % 2))]
    result = verified(data)
    assert result.ok == (data == WHOLE) and all(
        0 <= p.offset <= p.offset + p.bytes <= len(data) for p in result.problems
    )


def test_a_drop_under_a_new_chain_shows_in_the_numbers(tmp_path):
    numbers = [0, 1, *range(3, 11)]
    (path := tmp_path / "t").write_bytes(chained([frames(WHOLE)[number] for number in numbers], numbers))
    assert found(path.read_bytes()) == [("dropped", 2, 2)] and "where frame 2 belongs" in Trace(path).flaw


def left(key, size):
    return entries({"type": "Left", "path": b"/f", "size": size, "chunks": [key]})


@pytest.mark.parametrize(
    ("inner", "kind", "message"),
    [
        ([chunk(b"abc", b"k" * 32)], "malformed", "does not match its SHA-256"),
        ([left(b"k" * 32, 3)], "missing", "damaged or absent"),
        ([chunk(b"abc"), left(chunk(b"abc")[1][:32], 4)], "malformed", "do not add up"),
        ([(Frame.RECORDS, b"no zstd", 5)], "malformed", "zstd"),
        ([frame(Frame.RECORDS, b"\0\0\0\0left over")], "malformed", "payloads"),
        ([entries({"type": "Ending", "status": "x"})], "malformed", "where int belongs"),
    ],
)
def test_what_frames_hold_is_checked(inner, kind, message):
    (problem,) = verified(chained([HEADER, *inner, SEAL])).problems
    assert problem.kind == kind and message in problem.message


def test_a_long_recording_may_store_a_chunk_again():
    assert verified(chained([HEADER, chunk(b"abc"), chunk(b"abc"), SEAL])).ok


def test_reading_a_chunk_checks_its_key(tmp_path):
    (path := tmp_path / "t").write_bytes(chained([HEADER, chunk(b"abc", b"k" * 32), SEAL]))
    with pytest.raises(Error, match="does not match its SHA-256"):
        reader.Trace.open(path).blob([b"k" * 32], 3).read(0, 3)


def test_it_can_be_cancelled(tmp_path):
    def cancel(share):
        if share > 0.5:
            raise Cancelled

    (path := tmp_path / "t").write_bytes(WHOLE)
    with pytest.raises(Cancelled):
        verify_trace(path, progress=cancel)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    script = """
        openssl genpkey -algorithm ed25519 -out pem; openssl pkey -in pem -pubout -out pem.pub
        openssl pkey -in pem -outform DER -out der; openssl pkey -in pem -pubout -outform DER -out der.pub
        openssl pkey -in pem -aes128 -passout pass:sesame -out locked
        openssl genpkey -algorithm ed25519 -out other; openssl pkey -in other -pubout -out other.pub
        openssl genpkey -algorithm rsa -out rsa; openssl pkey -in rsa -pubout -out rsa.pub
        : > empty; echo words > words; mkfifo fifo
    """
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True, capture_output=True)
    key, form = load_private_key(str(folder / "pem")), serialization
    (folder / "ssh").write_bytes(key.private_bytes(form.Encoding.PEM, form.PrivateFormat.OpenSSH, form.NoEncryption()))
    line = key.public_key().public_bytes(form.Encoding.OpenSSH, form.PublicFormat.OpenSSH) + b" me@host.test\n"
    (folder / "ssh.pub").write_bytes(line)
    (folder / "two.pub").write_bytes(line * 2)
    return folder


@pytest.fixture(scope="module")
def signed(keys):
    return written(signer=load_signer(str(keys / "pem")))


@pytest.mark.parametrize("name", ["pem", "der", "ssh"])
def test_keys_in_every_form(keys, name):
    assert verified(written(signer=load_signer(str(keys / name))), keys / f"{name}.pub").signature == "given-key"


@pytest.mark.parametrize("name", ["pem", "ssh"])
@pytest.mark.parametrize(("mark", "encoding"), [(codecs.BOM_UTF8, "utf-8"), (b"", "utf-16")])
def test_keys_that_went_through_windows(keys, tmp_path, name, mark, encoding):
    for file in (name, f"{name}.pub"):
        (tmp_path / file).write_bytes(mark + (keys / file).read_text().replace("\n", "\r\n").encode(encoding))
    assert verified(written(signer=load_signer(str(tmp_path / name))), tmp_path / f"{name}.pub").ok


@pytest.mark.parametrize(
    ("load", "name", "message"),
    [
        (load_signer, "rsa", "an RSA key"),
        (load_signer, "pem.pub", "is a public key"),
        (load_signer, "ssh.pub", "is a public key"),
        (load_signer, "words", "no Ed25519 key"),
        (load_signer, "empty", "is empty"),
        (load_signer, "fifo", "is empty"),
        (load_signer, "absent", "No such file"),
        (load_signer, ".", "Is a directory"),
        (load_signer, "/dev/zero", "too large"),
        (load_public_key, "rsa.pub", "an RSA key"),
        (load_public_key, "ssh", "is a private key"),
        (load_public_key, "locked", "is a private key"),
        (load_public_key, "two.pub", "several keys"),
    ],
)
def test_a_bad_key_is_named(keys, load, name, message):
    with pytest.raises(Error, match=message):
        load(str(keys / name))


def test_a_passphrase(keys, tmp_path):
    with pytest.raises(Error, match="does not unlock"):
        load_private_key(str(keys / "locked"), lambda _: "wrong")
    words = ["record", "--sign", keys / "locked", "-o", tmp_path / "t", "true"]
    done = incidents.c2sr(*words, start_new_session=True)
    assert done.returncode == 125 and b"protected by a passphrase" in done.stderr and not (tmp_path / "t").exists()

    ours, theirs = pty.openpty()
    with subprocess.Popen(["setsid", "--ctty", "--wait", sys.executable, "-m", "c2sr", *words], stdin=theirs):
        os.close(theirs)
        assert os.read(ours, 1000).startswith(b"Passphrase for")
        os.write(ours, b"sesame\n")
    os.close(ours)
    assert verify_trace(tmp_path / "t", keys / "pem.pub").ok


@pytest.mark.skipif(not os.path.exists("/usr/bin/ssh-keygen"), reason="it needs OpenSSH")
def test_keys_of_ssh_keygen(tmp_path):
    for name, passphrase in (("plain", ""), ("locked", "sesame")):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-f", tmp_path / name], check=True)
    result = verified(written(signer=load_signer(str(tmp_path / "plain"))), tmp_path / "plain.pub")
    assert result.signed_by == subprocess.check_output(["ssh-keygen", "-lf", tmp_path / "plain"], text=True).split()[1]
    if importlib.util.find_spec("bcrypt"):
        key = load_private_key(str(tmp_path / "locked"), lambda _: "sesame")
        assert key.public_key().public_bytes_raw() == load_public_key(str(tmp_path / "locked.pub"))
    with pytest.raises(Error, match="passphrase"):
        load_private_key(str(tmp_path / "locked"), lambda _: "wrong")


def resealed(data, **changes):
    *before, (_, stored, _) = frames(data)
    return chained([*before, frame(Frame.SEAL, msgpack.packb(msgpack.unpackb(zstandard.decompress(stored)) | changes))])


def test_a_signature_defeats_a_new_chain(keys, signed, tmp_path):
    key, parts = keys / "pem.pub", frames(signed)
    assert found(signed, keys / "other.pub") == [("wrong-key", 10, 10)]
    assert found(chained([*parts[:-1], SEAL]), key) == [("unsigned", 10, 10)]
    other = load_public_key(str(keys / "other.pub"))
    for forged in (chained(parts[:3] + parts[4:]), resealed(signed, sealed=5), resealed(signed, key=other)):
        for given_key in (key, keys / "other.pub", None):
            result = verified(forged, given_key)
            assert (result.ok, result.signature, result.signed_by) == (False, "bad", None)
        (tmp_path / "t").write_bytes(forged)
        opened = reader.Trace.open(tmp_path / "t")
        assert "signature is false" in opened.flaw and opened.file.signed_by is None
    assert found(resealed(signed, signature=b"short")) == [("malformed", 10, 10)]


def test_a_signature_says_nothing_for_a_damaged_trace(keys, signed):
    result = verified(flipped(signed, offset(3) + 20), keys / "pem.pub")
    assert (result.ok, result.signature, result.signed_by) == (False, "void", None)


def test_an_unsigned_trace_opens_without_cryptography(tmp_path):
    (tmp_path / "t").write_bytes(WHOLE)
    script = "import sys, c2sr.trace.reader as r; r.Trace.open('t'); sys.exit('cryptography' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_the_command(keys, tmp_path):
    def verify(*words):
        done = incidents.c2sr("verify", *words, cwd=tmp_path)
        return done.returncode, (done.stdout + done.stderr).decode()

    assert incidents.c2sr("record", "--sign", keys / "ssh", "-o", tmp_path / "t", "cat", "/etc/passwd").returncode == 0
    status, said = verify("t")
    assert status == 0 and "Anyone can sign" in said and reader.Trace.open(tmp_path / "t").file.signed_by in said
    status, said = verify("t", "--key", keys / "pem.pub", "--json")
    assert status == 0 and json.loads(said)["signature"] == "given-key"
    assert json.loads(said)["sha256"] == Trace(tmp_path / "t").info().sha256
    assert verify("t", "--key", keys / "other.pub")[0] == 1
    assert [verify(*words)[0] for words in (["absent"], [keys / "pem"], ["t", "--key", keys / "rsa.pub"])] == [2, 2, 2]

    data = (tmp_path / "t").read_bytes()
    first_chunk = next(piece for piece in pieces(data) if piece[0] == Frame.CHUNK)
    (tmp_path / "t").write_bytes(flipped(data, data.index(first_chunk) + 60))
    status, said = verify("t")
    assert status == 1 and f"changed at byte {data.index(first_chunk):,}" in said and "missing at byte" in said
