import itertools
import shutil

import pytest
from web_site import WebSite, certificates

from c2sr.lineage.experiments import Experiment
from incidents import PYTHON, Recording, compiled
from lineages import back, forth, noise, prose

LINES = prose(32, 1)
SCRIPT = """
./cipher x secret key decoy > sealed; tail -c 100 sealed > end
cat decoy secret | ./cipher x - key > piped
./cipher h lines decoy > digest
./cipher b answer decoy > decision
./cipher c secret sum > checked
./cipher r secret > restless
./cipher N answer > greeting
./cipher W answer > drawn
"""


@pytest.fixture(scope="module")
def ciphers(tmp_path_factory):
    (work := tmp_path_factory.mktemp("ciphers") / "work").mkdir()
    compiled("cipher.c", work)
    given = {"secret": noise(2000, 1), "key": noise(16, 2), "decoy": noise(2000, 3), "answer": b"yes"}
    total = 7
    for byte in given["secret"]:
        total = (total * 31 + byte) % 2**32
    given |= {"sum": b"%d" % total, "lines": b"".join([*LINES[:20], b"\n", *LINES[20:]])}
    for name, data in given.items():
        (work / name).write_bytes(data)
    recording = Recording(work.parent, "set -e" + SCRIPT)
    shutil.rmtree(work)
    return recording


def test_a_cipher_leads_to_its_text_byte_for_byte_and_to_its_key(ciphers):
    found = back(ciphers, "end")
    assert found.places("read") == {"sealed", "secret", "key"}
    assert found.ranges("secret", "read") == [(1900, 2000)]
    assert [edge.exact for edge in found.by("influence") if edge.note == "byte for byte"] == [True]


def test_forward_only_the_bytes_that_change_are_followed(ciphers):
    found = forth(ciphers, "secret", start=100, end=200)
    assert found.places("wrote") == {"sealed", "piped"}
    assert found.ranges("sealed", "wrote") == [(100, 200)] and found.ranges("piped", "wrote") == [(2100, 2200)]


def test_a_pipe_is_changed_like_a_file(ciphers):
    assert back(ciphers, "piped", start=2500, end=2600).places("read") == {"secret", "key"}


def test_a_digest_leads_to_its_one_line(ciphers):
    found, at = back(ciphers, "digest"), len(b"".join(LINES[:20])) + 1
    assert found.places("read") == {"lines"} and found.ranges("lines", "read") == [(at, at + len(LINES[20]))]


def test_a_branch_is_an_influence(ciphers):
    found = back(ciphers, "decision", linkage="influence")
    assert found.ranges("answer", "read") == [(0, 1)] and "decoy" not in found.places()


def test_a_crash_is_no_flow(ciphers):
    found = back(ciphers, "checked")
    assert not found.by("influence") and "signal 6" in found.said("refused")
    assert {each.resource for each in found.found.possible} >= {ciphers.name("secret")}


def test_a_refusal_as_long_as_the_output_is_no_flow(ciphers):
    found = forth(ciphers, event=ciphers.events("read", "answer", b"yes")[1].id)
    assert not found.by("influence") and "exited with 1" in found.said("refused")


def test_a_difference_that_random_numbers_may_have_made_says_so(ciphers):
    (edge,) = forth(ciphers, event=ciphers.events("read", "answer", b"yes")[2].id).by("influence")
    assert not edge.exact and "random numbers" in edge.note


def test_a_program_that_only_sometimes_runs_alike_shows_no_flow(ciphers, monkeypatch):
    run, count = Experiment.run, itertools.count()

    def restless(*arguments):
        outcome = run(*arguments)
        return outcome._replace(outputs=dict.fromkeys(outcome.outputs, b"garbled\n")) if next(count) else outcome

    monkeypatch.setattr(Experiment, "run", restless)
    found = back(ciphers, "decision", linkage="influence")
    assert not found.by("influence") and "equal runs" in found.said("unshown")


def test_nothing_is_claimed_unless_an_unchanged_run_repeats_the_output(ciphers):
    found = back(ciphers, "restless")
    assert not found.by("influence") and found.found.runs == 1 and "unchanged run" in found.said("unshown")


def test_the_runs_have_a_budget(ciphers):
    found = back(ciphers, "digest", runs=6)
    assert found.found.runs == 6 and not found.found.complete and "6 runs" in found.said("budget")
    assert not any(edge.exact for edge in found.by("influence"))


def test_influence_reaches_through_tls_both_ways(record, work):
    authority, leaf = certificates()
    (work / "ca.pem").write_bytes(authority)
    (work / "secret").write_bytes(noise(300, 1))
    script = """
import ssl, sys, urllib.request as r
get = lambda data=None: r.urlopen(sys.argv[1], data, context=ssl.create_default_context(cafile="ca.pem")).read()
open("stage", "wb").write(bytes(b ^ 0x5A for b in get()))
get(bytes(255 - b for b in open("secret", "rb").read()))
"""
    with WebSite(lambda _: (200, [("content-length", "400")], noise(400, 2)), leaf) as site:
        recording = record([PYTHON, "-IS", "-c", script, site.url])
    assert [edge.decoded for edge in back(recording, "stage").by("influence")] == [["TLS"]]
    found = forth(recording, "secret")
    assert found.places("wrote") == {site.resource} and [edge.encoded for edge in found.by("influence")] == [["TLS"]]
