import errno
import gzip
import hashlib
import random
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from dpkt.tcp import TH_ACK, TH_RST, TH_SYN

import c2sr
from c2sr.errors import Error
from c2sr.importers import import_logs
from c2sr.importers.capture import assembly, events, flows
from c2sr.model.builder import build
from c2sr.trace.entries import Unread
from c2sr.trace.reader import Trace
from c2sr.trace.records import Flag
from incidents import ENV
from packets import CLIENT, CLIENT6, SERVER, SERVER6, START, Connection, Section, datagram, ip, pcap, udp
from secure import certificate

REQUEST, REPLY = b"GET /a-rather-long-path/to/a/page?n=1 HTTP/1.0\r\n\r\n", b"HTTP/1.0 200 OK\r\n\r\n" + b"a page " * 9


def shown(content):
    """With ? for each unknown byte."""
    text = bytearray(b"?" * content.size)
    for at, block in content.blocks():
        text[at : at + len(block)] = block
    return bytes(text)


class Imported:
    def __init__(self, folder, *files):
        self.path, logs = folder / "made.c2sr", []
        for number, file in enumerate(files):
            logs.append(file if isinstance(file, Path) else folder / f"log{number}")
            if not isinstance(file, Path):
                logs[-1].write_bytes(file.encode() if isinstance(file, str) else file)
        self.result = import_logs(logs, self.path, force=True)
        self.caveats, self.trace = "\n".join(self.result.caveats), Trace.open(self.path)
        self.model = build(self.trace)
        talks = (t for r in self.model.resources for t in r.conversations if r.name.startswith(("tcp", "udp")))
        self.talks = sorted(talks, key=lambda talk: talk.opened.id)
        self.said = [(shown(talk.content(True)), shown(talk.content(False))) for talk in self.talks]
        self.gaps = [gap.kind for gap in self.model.gaps]


@pytest.fixture
def imported(tmp_path):
    return lambda *files: Imported(tmp_path, *files)


SCRIPT = """
export SSLKEYLOGFILE=keys
strace -f -o log curl -s --cacert site.pem --resolve shop.test:$SECURE:127.0.0.1 \
  https://shop.test:$SECURE/tool -o tool --next -d password=correct-horse-battery http://127.0.0.1:$PLAIN/note -o note
curl -s http://127.0.0.1:9/ || true
strace -yy -ttt -o datagrams "$PYTHON" -ISc '
import socket
query = b"id\\1\\0\\0\\1" + bytes(6) + b"\\x14a-name-that-gets-cut\\4shop\\4test\\0\\0\\1\\0\\1"
for family, host in (socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"):
    for data in query, bytes(range(250)) * 20:
        with socket.socket(family, socket.SOCK_DGRAM) as client:
            client.sendto(data, (host, 53))
            client.recvfrom(9999)'
"""


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sniffed")
    program = Path(__file__).parent / "programs/sniffed.py"
    command = ["unshare", "-rn", sys.executable, program, "pcap", certificate(folder), SCRIPT]
    done = subprocess.run(command, cwd=folder, env=ENV | {"PYTHON": sys.executable}, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr
    plain, secure = (f"tcp:127.0.0.1:{int(port)}" for port in done.stdout.split())
    return SimpleNamespace(plain=plain, secure=secure, **{path.stem: path for path in folder.iterdir()})


def downloads(path):
    return {transfer.sha256 for transfer in c2sr.Trace(path).transfers(on_caveat=lambda _: None)}


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_a_real_capture_becomes_conversations(real, imported):
    made = imported(real.pcap, real.keys)
    names = [real.secure, real.plain, "tcp:127.0.0.1:9", *["udp:127.0.0.1:53"] * 2, *["udp:[::1]:53"] * 2]
    assert [talk.resource.name for talk in made.talks] == names
    assert (made.talks[0].host, made.talks[2].error, made.talks[3].protocol) == ("shop.test", errno.ECONNREFUSED, "dns")
    assert made.said[4] == made.said[6] == (bytes(range(250)) * 20,) * 2  # these went in fragments
    assert downloads(made.path) >= {digest(real.tool), digest(real.note)}
    assert not made.gaps
    assert [(process.pid, process.image.name) for process in made.model.processes] == [(0, "(capture)")]
    assert c2sr.Trace(made.path).info().calls == 0


def test_secrets_may_be_embedded(real, imported):
    assert digest(real.tool) not in downloads(imported(real.pcap).path)
    section = Section(">")
    made = imported(real.pcap, section.head + section.secrets(real.keys.read_bytes().strip()))
    assert digest(real.tool) in downloads(made.path)


def test_a_real_log_gets_its_plaintext(real, imported):
    alone = imported(real.log, real.keys)
    assert digest(real.tool) not in downloads(alone.path)
    made = imported(real.log, real.pcap, real.keys)
    assert downloads(made.path) >= {digest(real.tool), digest(real.note)}
    assert made.said[1][0].endswith(b"password=correct-horse-battery")
    assert "connections: 2 matched\n" in made.caveats
    assert "left out: 4 of the capture's 6 conversations" in made.caveats
    changed = 0
    for before, after in zip(alone.trace.calls, made.trace.calls, strict=True):
        assert (before.id, before.time, before.args, before.result) == (after.id, after.time, after.args, after.result)
        assert bool(after.flags & Flag.CAPTURED) == (before.parts != after.parts)
        changed += before.parts != after.parts
    assert f"in {changed} calls" in made.caveats


def test_a_real_log_gets_its_datagrams(real, imported):
    made = imported(real.datagrams, real.pcap)
    assert made.said == imported(real.pcap).said[3:]
    assert "cut off: 8 matched" in made.caveats


ETHERNET = bytes(12)
LINKS = [
    (1, lambda kind: ETHERNET + kind),
    (1, lambda kind: ETHERNET + b"\x88\xa8\0\1\x81\0\0\2" + kind),
    (113, lambda kind: bytes(14) + kind),
    (276, lambda kind: kind + bytes(18)),
    (0, lambda _: b"\2\0\0\0"),
    (108, lambda _: b"\0\0\0\2"),
    (101, lambda _: b""),
]


@pytest.mark.parametrize(("link", "head"), LINKS)
def test_links(imported, link, head):
    frames = [head(b"\x08\0") + each + bytes(6) for each in Connection().whole(b"a", b"b")]  # with a trailer
    frames += [head(b"\x86\xdd") + each + bytes(6) for each in Connection(CLIENT6, SERVER6).whole(b"c", b"d")]
    made = imported(pcap(frames, link))
    assert (made.said, made.gaps) == ([(b"a", b"b"), (b"c", b"d")], [])
    assert [talk.resource.name for talk in made.talks] == ["tcp:192.0.2.2:80", "tcp:[2001:db8::2]:80"]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("magic", [0xA1B2C3D4, 0xA1B23C4D, 0xA1B2CD34])
def test_kinds_of_pcap(imported, order, magic):
    made = imported(gzip.compress(pcap([udp(b"a"), udp(b"b")], order=order, magic=magic, first=5)))
    assert [message.event.time - START for message in made.talks[0].messages] == [5_000_000, 6_000_000]
    assert made.model.header.started == START + 5_000_000


def test_sections_and_interfaces(imported):
    one, two = Section("<"), Section(">")
    first = [one.head, one.interface(101, 9), one.interface(1, 0x80 | 10, START // 10**9), one.block(99, "I", 0)]
    first += one.packet(udp(b"a"), START + 1), one.packet(ETHERNET + b"\x08\0" + udp(b"b"), 512, 1)
    first += one.block(5, "3I HHQ", 0, 0, 0, 5, 8, 2), one.block(5, "3I HHQ", 0, 0, 0, 5, 8, 3)
    second = [two.head, two.interface(101, 3), two.packet(udp(b"c"), START // 10**6 + 700), two.packet(udp(b"x"), 0, 1)]
    second.append(two.block(2, "HH4I", 0, 0, *divmod(START // 10**6 + 800, 2**32), 29, 29, data=udp(b"d")))
    second.append(two.block(3, "I", 29, data=udp(b"e")))
    made = imported(b"".join(first + second))
    assert made.said == [(b"abcde", b"")]
    assert [m.event.time - START for m in made.talks[0].messages] == [1, *(n * 10**8 for n in (5, 7, 8, 8))]
    assert "dropped 3 packets" in made.caveats
    assert "packets without a time (1)" in made.caveats
    assert [(each.line, each.text[:29]) for each in made.trace.of_type(Unread)] == [
        (4, b"its interface is not declared")
    ]
    assert imported(one.head + one.interface() + one.block(3, "I", 29, data=udp(b"e"))).result.timing


@pytest.mark.parametrize("seed", range(60))
def test_reassembly_gives_exactly_the_captured_bytes(imported, monkeypatch, seed):
    """Whatever is lost, repeated, split anew, cut, overtaken or spread over files."""
    monkeypatch.setattr(assembly, "_CLUSTER_BYTES", 150)
    chance = random.Random(seed)
    talk = Connection(numbers=[chance.choice([5, 2**31, 2**32]) - chance.randrange(500) for _ in "cs"])
    opening, truth, copies = talk.open(), [b"", b""], []
    for _ in range(40):
        side = chance.randrange(2)
        start = len(truth[side])
        truth[side] += bytes(chance.choices(range(65, 256), k=chance.randint(1, 60)))
        talk.sizes[side] = len(truth[side])
        for again in range(chance.choice([0, 1, 1, 1, 2, 3]) if seed % 3 else chance.randint(1, 3)):
            first = chance.randint(max(start - 90, 0), start) if again else start
            copies.append((side, first, truth[side][first:], talk.segment(side, first, truth[side][first:])))
    snaps = [999, chance.choice([50, 999]) if seed % 3 else 999]
    expected, files = [bytearray(b"?" * len(each)) for each in truth], [opening, []]
    for _, (side, first, data, frame) in sorted((n + chance.uniform(0, seed % 20), c) for n, c in enumerate(copies)):
        file = chance.randrange(2)
        files[file].append(frame)
        kept = data[: snaps[file] - 40]
        expected[side][first : first + len(kept)] = kept
    files[0] += talk.close()
    made = imported(pcap(files[0]), pcap(files[1], snap=snaps[1], first=3))
    assert made.said == [tuple(expected)]
    assert bool(made.gaps) == (expected != truth)
    assert set(made.gaps) <= {"lost", "cut"}


def test_a_lost_request_stays_before_its_reply(imported):
    talk = Connection()
    frames = [*talk.open(), talk.say(0, b"one"), talk.say(1, b"1"), talk.say(0, b"two"), talk.say(1, b"2")]
    frames += talk.say(0, b"six"), *talk.close()
    made = imported(pcap(frames[:5] + frames[6:]))
    assert [shown(message.data) for message in made.talks[0].messages] == [b"one", b"1", b"???", b"2", b"six"]
    assert [(gap.first, gap.message) for gap in made.model.gaps] == [
        (4, "192.0.2.1:40000 → 192.0.2.2:80, from the client: the capture lacks 3 bytes")
    ]


def test_a_lost_fin_is_not_taken_for_a_byte(imported):
    talk = Connection()
    frames = [*talk.open(), talk.say(0, b"one")]
    talk.sizes[0] += 1
    made = imported(pcap([*frames, talk.say(1, b"1")]))
    assert made.said == [(b"one", b"1")]
    assert made.model.gaps[0].message.endswith("lacks the last byte or the FIN")


def test_copies_that_disagree(imported):
    talk = Connection()
    made = imported(pcap([*talk.open(), talk.segment(1, 2, b"EVIL"), talk.say(1, b"a good day"), *talk.close()]))
    assert (made.said, made.gaps) == ([(b"", b"a EVIL day")], ["disputed"])
    assert "packet 5 of" in made.model.gaps[0].message
    assert "differs at byte 2 " in made.model.gaps[0].message


def test_what_is_no_data(imported):
    talk = Connection()
    frames = [*talk.open(), talk.say(0, b"ask"), talk.segment(0, 2, b"\0"), talk.segment(0, 2)]  # to keep it alive
    made = imported(pcap([*frames, talk.segment(1, 1 << 30), talk.segment(1, 0, b"why", TH_RST)]))
    assert (made.said, made.talks[0].ended.result) == ([(b"ask", b"")], -errno.ECONNRESET)
    assert made.gaps == ["left-out"] * 2


def test_ports_are_used_again(imported):
    first, second = Connection().whole(b"a", b"1"), Connection(numbers=(70_000, 80_000)).whole(b"b", b"2")
    third = Connection(numbers=(2**31, 2**30)).whole(b"c", b"3")[3:]
    made = imported(pcap([*first[:4], *first[5:], *second[:4], first[4], *second[4:], *third]))
    assert (made.said, made.gaps) == ([(b"a", b"1"), (b"b", b"2"), (b"c", b"3")], ["before"])
    assert imported(pcap(first), pcap(first, first=5000)).said == [(b"a", b"1")] * 2
    assert imported(pcap(first), pcap(first)).said == [(b"a", b"1")]


def test_handshakes(imported):
    late, fast, lonely, turned = (Connection((CLIENT[0], 40_000 + n)) for n in range(4))
    frames = [late.say(1, b"news"), late.say(0, b"thanks"), fast.segment(0, -1, b"early", TH_SYN)]
    fast.sizes[0] = 5
    frames += fast.segment(1, -1, flags=TH_SYN | TH_ACK), fast.say(0, b" on"), *[lonely.open()[0]] * 3
    made = imported(pcap([*frames, *reversed(turned.whole(b"q", b"r")[:5])]))
    assert made.said == [(b"thanks", b"news"), (b"early on", b""), (b"", b""), (b"q", b"r")]
    assert {talk.resource.name for talk in made.talks} == {"tcp:192.0.2.2:80"}
    assert ([talk.opened.result for talk in made.talks], made.gaps) == ([0, 0, -errno.EINPROGRESS, 0], ["before"])


@pytest.mark.parametrize("ends", [(CLIENT, SERVER), (CLIENT6, SERVER6)])
def test_offloaded_segments_have_no_length(imported, ends):
    talk = Connection(*ends)
    frames = [*talk.open(), talk.say(1, b"x" * 70_000, length=0), talk.say(1, b"!")]
    assert imported(pcap(frames)).said == [(b"", b"x" * 70_000 + b"!")]
    assert imported(pcap(frames, snap=100)).talks[0].received == 70_001


@pytest.mark.parametrize("ends", [(CLIENT, SERVER), (CLIENT6, SERVER6)])
def test_fragments(imported, ends):
    whole, hosts = datagram(b"a" * 8 + b"b" * 16 + b"c" * 9, *ends), [host for host, _ in ends]
    a, b, c = (ip(*hosts, 17, whole[at : at + 16], 7, at, at < 32) for at in (0, 16, 32))
    made = imported(pcap([c, c, a, a, b, b]))
    assert (made.said, made.gaps) == ([(whole[8:], b"")], [])
    made = imported(pcap([a, b]))
    assert (made.said, made.gaps) == ([(whole[8:32] + b"?" * 9, b"")], ["cut"])
    made = imported(pcap([a, b, ip(*hosts, 17, b"X" * 16, 7, 16, True), c]))
    assert (made.said, made.gaps) == ([(whole[8:], b"")], ["disputed"])
    assert imported(pcap([b, c, udp(b"x")])).result.sources[0].unread == 1


def test_a_datagram_on_two_interfaces_counts_once(imported):
    frames = [b"\x86\xdd" + bytes([0, 0, 0, 0, 0, n]) + bytes(12) + udp(b"a", CLIENT6, SERVER6) for n in (1, 2, 1, 2)]
    frames += [b"\x08\0" + bytes(18) + udp(b"b", id=id) for id in (1, 1, 2)]
    made = imported(pcap(frames, 276))
    assert made.said == [(b"aa", b""), (b"bb", b"")]
    assert "counted once: 3 datagrams" in made.caveats


def test_rotated_files_in_any_order_and_a_cut_one(imported):
    frames = Connection().whole(REQUEST, REPLY)
    made = imported(pcap(frames[4:], first=4)[:-5], pcap(frames[:4]))
    assert (made.said, made.gaps) == ([(REQUEST, REPLY)], ["incomplete"])
    assert "log0 is not whole: after packet 2, it is cut off" in made.caveats


def test_other_protocols_are_counted_and_bad_packets_kept(imported):
    ping, good = (ETHERNET + b"\x08\0" + each for each in (ip(CLIENT[0], SERVER[0], 1, bytes(8)), udp(b"a")))
    made = imported(pcap([ping, ETHERNET + b"\x08\x06" + bytes(28), ping, good, good[:20]], 1))
    assert "3 packets (ICMP: 2, ARP: 1)" in made.caveats
    assert [(each.line, each.text[:26]) for each in made.trace.of_type(Unread)] == [(5, b"a header is cut off: 00 00")]
    for data, why in (pcap([ping], 1), "ICMP: 1"), (pcap([good], 127), "link type 127"), (pcap([]), "no packet"):
        with pytest.raises(Error, match=why):
            imported(data)


def test_limits_are_told(imported, monkeypatch):
    monkeypatch.setattr(flows, "MAX_FOLLOWED", 2)
    monkeypatch.setattr(events, "MAX_LISTED_GAPS", 2)
    talks = [Connection((CLIENT[0], 40_000 + n)) for n in range(3)]
    made = imported(pcap([talk.say(0, word) for word in (b"a", b"b") for talk in talks]))
    assert [sent for sent, _ in made.said] == [b"a"] * 3 + [b"b"] * 3
    assert sorted(made.gaps) == ["before"] * 3 + ["split"]
    monkeypatch.setattr(assembly, "MAX_COPIES", 5)
    with pytest.raises(Error, match="more than 5 packets of one connection overlap"):
        imported(pcap([talks[0].say(0, b"abc")] * 6))


def damaged(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 3, 12])):
        at = chance.randrange(4, len(data))
        data[at : at + chance.choice([1, 1, 1, 1, 2, 4])] = chance.choice(
            [b"\0", b"\xff", chance.randbytes(1), bytes(4)]
        )
    return bytes(data)


def seeds():
    frames = [*Connection().whole(REQUEST, REPLY), *Connection(CLIENT6, SERVER6).whole(b"a", b"b"), udp(b"abc")]
    frames += [
        ip(a[0], b[0], 17, datagram(bytes(8))[n : n + 8], 1, n, not n)
        for n in (0, 8)
        for a, b in (Connection().ends, (CLIENT6, SERVER6))
    ]
    section = Section()
    blocks = [section.head, section.interface(), section.secrets(b"x"), section.block(5, "3I HHQ", 0, 0, 0, 5, 8, 2)]
    return pcap(frames), b"".join([*blocks, *map(section.packet, frames)])


def test_damaged_captures_give_a_trace_or_an_error(imported):
    chance, outcomes = random.Random(9), set()
    for data in seeds() * 75:
        try:
            made = imported(damaged(data, chance), *[logged()] * (chance.random() < 0.2))
        except Error:
            outcomes.add("refused")
        else:
            outcomes.update(made.gaps)
    assert outcomes >= {"refused", "incomplete", "unread", "lost"}
    assert "malformed" not in outcomes


def string(data, limit):
    return '"' + "".join(f"\\x{byte:02x}" for byte in data[:limit]) + '"' + "..." * (len(data) > limit)


def logged(calls=(("write", REQUEST), ("read", REPLY)), port=None, limit=32, opens=True, time=""):
    """As strace has a client. With a port, as strace -yy has it."""
    fd = f"3<TCP:[{CLIENT[0]}:{port}->{SERVER[0]}:80]>" if port else "3"
    address = f'{{sa_family=AF_INET, sin_port=htons(80), sin_addr=inet_addr("{SERVER[0]}")}}'
    lines = ["socket(AF_INET, SOCK_STREAM, IPPROTO_TCP) = 3", f"connect(3, {address}, 16) = 0"] * opens
    lines += [f"{call}({fd}, {string(data, limit)}, {len(data)}) = {len(data)}" for call, data in calls]
    return "".join(f"{time}{line}\n" for line in [*lines, f"close({fd}) = 0"])


def cut(data, limit=32):
    return data[:limit].ljust(len(data), b"?")


CUT = cut(REQUEST), cut(REPLY)
TWIN = REQUEST.replace(b"n=1", b"n=2")


def two(second):
    other = Connection((CLIENT[0], 40_001))
    return pcap([*Connection().whole(REQUEST, REPLY), *other.whole(second, REPLY)])


def test_lookalikes_are_not_filled_in(imported):
    made = imported(logged(), two(TWIN))
    assert (made.said, "1 ambiguous" in made.caveats) == ([CUT], True)
    made = imported(logged() * 2, pcap(Connection().whole(REQUEST, REPLY)))
    assert (made.said, "2 ambiguous" in made.caveats) == ([CUT] * 2, True)
    assert not any(record.flags & Flag.CAPTURED for record in made.trace.calls)


def test_ports_sizes_and_starts_tell_connections_apart(imported):
    assert imported(logged(port=40_001) + logged(), two(TWIN)).said == [(TWIN, REPLY), (REQUEST, REPLY)]
    for other in REQUEST + b"more", REQUEST[:-1], REQUEST.lower():
        made = imported(logged() + logged([("write", other), ("read", REPLY)]), two(other))
        assert made.said == [(REQUEST, REPLY), (other, REPLY)]


def test_one_other_byte_forbids_all_filling(imported):
    made = imported(logged(port=40_000), pcap(Connection().whole(REQUEST, REPLY.replace(b"200", b"404"))))
    assert (made.said, "1 contradicted" in made.caveats) == ([CUT], True)


def test_too_little_evidence(imported):
    capture = pcap(Connection().whole(REQUEST, REPLY))
    assert imported(logged(limit=4), capture).said == [(cut(REQUEST, 4), cut(REPLY, 4))]
    assert imported(logged(limit=0, port=40_000), capture).said == [(REQUEST, REPLY)]
    lacking = logged([("write", REQUEST), ("read", REPLY[9:])], 40_000, 0)  # a read is not in the log
    assert imported(lacking, capture).said == [(REQUEST, cut(REPLY[9:], 0))]
    assert imported(logged(time="1700000001.000000 "), capture).said == [(REQUEST, REPLY)]
    assert imported(logged(time="1700009000.000000 "), capture).said == [CUT]


def test_a_connection_that_began_earlier(imported):
    talk = Connection()
    frames = [
        *talk.open(),
        talk.say(0, TWIN),
        talk.say(1, REPLY),
        talk.say(0, REQUEST),
        talk.say(1, REPLY),
        *talk.close(),
    ]
    for log, capture in (logged(port=40_000, opens=False), frames), (logged(port=40_000), frames[3:]):
        made = imported(log, pcap(capture))
        assert (made.said, "1 begun before" in made.caveats) == ([CUT], True)
    whole = pcap(Connection().whole(REQUEST, REPLY))
    assert imported(logged(port=40_000, opens=False), whole).said == [(REQUEST, REPLY)]


def test_what_the_capture_lacks_or_disputes_stays_unknown(imported):
    talk = Connection()
    frames = [
        *talk.open(),
        talk.say(0, REQUEST),
        *(talk.say(1, REPLY[at : at + 10]) for at in range(0, len(REPLY), 10)),
    ]
    made = imported(logged(), pcap([*frames[:8], *frames[9:], talk.segment(1, 60, b"XXXXXXXXXX"), *talk.close()]))
    assert made.said == [(REQUEST, REPLY[:40] + b"?" * 10 + REPLY[50:60] + b"?" * 10 + REPLY[70:])]
    assert "disputed" in made.gaps


def test_a_server_with_a_peek(imported):
    address = '{sa_family=AF_INET, sin_port=htons(%d), sin_addr=inet_addr("%s")}'
    vector = ", ".join(f"{{iov_base={string(part, 32)}, iov_len={len(part)}}}" for part in (REPLY[:40], REPLY[40:]))
    log = f"""socket(AF_INET, SOCK_STREAM, IPPROTO_TCP) = 3
bind(3, {address % (80, "0.0.0.0")}, 16) = 0
listen(3, 5) = 0
accept(3, {address % (40_001, CLIENT[0])}, [16]) = 4
recvfrom(4, {string(TWIN, 32)}, 99, MSG_PEEK, NULL, NULL) = {len(TWIN)}
read(4, {string(TWIN, 32)}, 99) = {len(TWIN)}
writev(4, [{vector}], 2) = 82
"""
    made = imported(log, two(TWIN))
    assert [shown(message.data) for message in made.talks[0].messages] == [TWIN, TWIN, REPLY]
    assert made.talks[0].resource.name == "tcp:0.0.0.0:80"


def test_datagrams_that_look_alike_are_not_filled_in(imported):
    log = logged([("write", REQUEST), ("write", REPLY)]).replace("STREAM, IPPROTO_TCP", "DGRAM, IPPROTO_IP")
    made = imported(log, pcap([udp(REQUEST), udp(TWIN), udp(REPLY)]))
    assert made.said == [(cut(REQUEST) + REPLY, b"")]
    assert "1 matched, 1 ambiguous" in made.caveats


def test_a_file_that_was_sent_becomes_known(imported):
    sends = f'open("/etc/plans", O_RDONLY) = 4\nsendfile(3, 4, NULL, 999) = {len(REPLY)}\nclose('
    log = logged([("write", REQUEST)]).replace("close(", sends)
    made = imported(log, pcap(Connection().whole(REQUEST + REPLY, b"")))
    assert (made.said, "transfer" in made.gaps) == ([(REQUEST + REPLY, b"")], False)
    assert made.model.resource("/etc/plans").nodes[0][1].history.current.head() == REPLY


def test_a_captured_reply_is_received_and_ends_with_the_fin(imported):
    trace = c2sr.Trace(imported(pcap(Connection().whole(REQUEST, REPLY))).path)
    assert [each.sha256 for each in trace.transfers()] == [hashlib.sha256(b"a page " * 9).hexdigest()]
    assert [(hit.where, hit.offset) for hit in trace.search("HTTP/1.0 200").hits] == [("received", 0)]


def test_the_report_of_a_capture_claims_no_recording(imported, tmp_path):
    c2sr.Trace(imported(pcap([udp(b"x", target=("192.0.2.2", 53))])).path).report(tmp_path / "r.html")
    text = (tmp_path / "r.html").read_text()
    assert "c2sr did not record this trace" in text and "cannot show files" in text and " called " not in text


def test_an_export_comes_back_with_its_ends_and_says_what_it_is(imported, tmp_path):
    whole, reset, late = (Connection((CLIENT[0], port)) for port in (40_001, 40_002, 40_003))
    frames = [
        *whole.whole(REQUEST, REPLY),
        *reset.whole(REQUEST, REPLY)[:-2],
        reset.segment(1, len(REPLY), flags=TH_RST),
    ]
    first = imported(pcap([*frames, *late.whole(REQUEST, REPLY)[3:]]))
    c2sr.Trace(first.path).export(tmp_path / "again.pcapng", "pcapng")
    again = imported(tmp_path / "again.pcapng")
    assert again.said == first.said and again.gaps.count("before") == 1 and "made-up" in again.gaps
    assert [talk.ended.result for talk in again.talks] == [0, -errno.ECONNRESET, 0]
