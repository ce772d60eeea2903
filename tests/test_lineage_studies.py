"""Arnold's three case studies, among decoys."""

import gzip
import json
import socket
import subprocess
import sys
import threading

import pytest
from web_site import WebSite, certificates

import c2sr
from incidents import ENV, PYTHON, Recording, Site, compiled
from incidents import c2sr as run
from lineages import back, forth, prose

WRONG = b"According to the yearly report, the copper survey cost 99,000,000 crowns, was the figure then.\n"
PAGE = [*prose(300, 1), WRONG, *prose(300, 2)]
BUILD = f"""
get() {{ curl -sS --compressed --cacert ca.pem "$@"; }}
get $SOURCE/facts > facts.txt; get $DECOY/facts > other.txt
sed -n '290,310p' facts.txt > notes.txt
sed -n '1,20p' other.txt > decoy.txt
sed -n '299,300p;302,303p' facts.txt > around.txt
tar czf drafts.tgz decoy.txt notes.txt around.txt; mkdir paper; tar xzf drafts.tgz -C paper
{PYTHON} -IS -c 'import json
json.dump([open("paper/" + n).read() for n in ("decoy.txt", "notes.txt")], open("parts.json", "w"))'
{PYTHON} -IS -c 'import json
open("draft.tmp", "w").write("".join("<p>" + p + "</p>" for p in json.load(open("parts.json"))))'
mv draft.tmp paper.html
grep -v 99,000,000 paper.html > corrected.html
head -n 5 paper/notes.txt > abstract.txt
gzip < paper.html | base64 | curl -sS --data-urlencode paper@- $JOURNAL/submit
gzip < corrected.html | base64 | curl -sS --data-urlencode paper@- $ARCHIVE/submit
"""


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    folder, (authority, leaf) = tmp_path_factory.mktemp("paper"), certificates()
    (folder / "work").mkdir()
    (folder / "work/ca.pem").write_bytes(authority)

    def site(lines):
        return WebSite(lambda _: (200, [("content-encoding", "gzip")], gzip.compress(b"".join(lines))), leaf)

    with site(PAGE) as source, site(prose(600, 3)) as decoy, Site({}) as journal, Site({}) as archive:
        urls = {"SOURCE": source.url, "DECOY": decoy.url, "JOURNAL": journal.url, "ARCHIVE": archive.url}
        recording = Recording(folder, "set -e" + BUILD, env=ENV | urls)
    recording.source, recording.journal = source.resource, journal.resource
    return recording


def test_a_wrong_line_leads_back_to_its_page(paper):
    found = back(paper, "paper.html", text=WRONG.rstrip())
    files = {"draft.tmp", "parts.json", "paper/notes.txt", "drafts.tgz", "notes.txt", "facts.txt"}
    assert found.places() == files | {paper.source}
    at = len(b"".join(PAGE[:300]))
    assert found.ranges("facts.txt", "wrote") == [(at, at + len(WRONG) - 1)]
    assert all(edge.exact for edge in found.edges) and found.found.runs == 0
    assert {"TLS", "gzip"} <= set(found.by("decode")[-1].decoded)
    assert [stop.reason for stop in found.stops] == ["outside"] and paper.source in found.said("outside")


def test_the_line_leads_to_all_that_carry_it_and_to_nothing_else(paper):
    found = forth(paper, paper.source, text=WRONG.rstrip(), linkage="decode")
    carriers = {"facts.txt", "notes.txt", "drafts.tgz", "paper/notes.txt", "parts.json", "draft.tmp", "paper.html"}
    assert found.places("wrote", "renamed") == carriers | {paper.journal}
    assert {"grep", "head"} <= {node.process for node in found.nodes if node.action == "read"}
    assert "did not" not in found.said("unshown")


def test_what_was_sent_leads_back_through_every_encoding(paper):
    found = back(paper, paper.journal, text="99,000,000 crowns", linkage="decode")
    assert paper.source in found.places() and not {"other.txt", "decoy.txt", "around.txt"} & found.places()


def test_the_command_prints_the_chain_and_its_json(paper):
    words = "lineage", paper.path, "--backward", paper.name("paper.html"), "--text", "cost 99,000,000 crowns"
    shown, answer = run(*words).stdout.decode(), json.loads(run(*words, "--json").stdout)
    assert "<- decode, out of gzip" in shown and "outside the recording, " in shown
    assert answer["nodes"][0]["resource"] == paper.name("paper.html") and answer["complete"]
    ids = {node["id"] for node in answer["nodes"]}
    assert all({edge["from"], edge["to"]} <= ids and edge["linkage"] for edge in answer["edges"])


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 2, "either --backward"),
        (["--backward", "notes.txt", "--bytes", "9"], 2, "START-END"),
        (["--backward", "notes.txt", "--bytes", "9-3"], 2, "above its start"),
        (["--backward", "notes.txt", "--bytes", "900000-900001"], 1, "the file has"),
        (["--backward", "notes.txt", "--text", "absent from it"], 1, "absent from it"),
        (["--forward", "notes.txt", "--conversation", "1"], 2, "no stream"),
        (["--forward", "nowhere"], 2, "no resource"),
        (["--forward", "paper"], 1, "regular file"),
        (["--forward", "99999999"], 2, "no event"),
    ],
)
def test_a_bad_question_is_named(paper, words, status, message):
    done = run("lineage", paper.path, *words)
    assert done.returncode == status and message in done.stderr.decode()


def test_a_query_grows_stops_at_its_budget_and_can_be_cancelled(paper):
    trace, grown, name = c2sr.Trace(paper.path), [], paper.name("paper.html")
    assert trace.lineage("backward", name, linkage="copy", on_growth=lambda so_far, _: grown.append(so_far)).complete
    assert grown and not grown[0].complete
    cut = trace.lineage("backward", name, seconds=1e-9)
    assert not cut.complete and [stop.reason for stop in cut.stops] == ["budget"]
    (cancel := threading.Event()).set()
    with pytest.raises(c2sr.Cancelled):
        trace.lineage("backward", name, cancel=cancel)


def test_the_page_is_the_likeliest_beginning(paper):
    end = paper.events("write", "draft.tmp")[0]
    reasons = {each.resource: each.reason for each in c2sr.Trace(paper.path).beginnings(end.id)}
    assert "whose bytes SEND carries" in reasons[paper.source]


def test_an_overread_shows_which_records_leaked_and_who_sent_them(tmp_path):
    records = [f"user=customer-{n}&password={n * 7919:x}-swordfish-{n * 104729:x}".encode() for n in range(1, 11)]
    path, ports = tmp_path / "bleed.c2sr", []
    command = [sys.executable, "-m", "c2sr", "record", "-o", path, "--", compiled("heartbeat.c", tmp_path), "11"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=ENV) as server:
        port = int(server.stdout.readline())
        for request in (*(b"2:" + each for each in records), b"512:hello"):
            with socket.create_connection(("127.0.0.1", port)) as client:
                client.sendall(request)
                ports.append(client.getsockname()[1])
                reply = client.makefile("rb").read()
    leaked = [number for number, each in enumerate(records, 1) if each in reply]
    assert leaked == [4, 5, 6]

    trace, name = c2sr.Trace(path), f"tcp:127.0.0.1:{port}"
    found = trace.lineage("backward", name, conversation=11, linkage="copy")
    senders = {node.conversation: node for node in found.nodes if node.action == "read" and node.conversation != 11}
    assert sorted(senders) == [3, *leaked]  # the attacker's own request overwrote only the start of the third
    for number in leaked:
        assert next(e for e in found.edges if e.source == senders[number].id).source_bytes.endswith(records[number - 1])
        assert f"127.0.0.1:{ports[number - 1]}" in next(s.message for s in found.stops if s.node == senders[number].id)
    went = [trace.lineage("forward", name, conversation=number, linkage="copy") for number in (5, 7)]
    assert [[node.conversation for node in each.nodes if node.action == "wrote"] for each in went] == [[11], []]
