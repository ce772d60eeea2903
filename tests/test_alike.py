"""Where several recorded requests fit the analyst's command, SBEGIN decides."""

import json

import pytest

import c2sr as api
from incidents import Site, c2sr


@pytest.mark.parametrize(
    "script", ["for n in 1 2 3; do curl -s $1/other $1/news; done", "curl -s $1/news $1/other $1/news $1/news"]
)
def test_each_of_the_alike_requests_gets_its_own_reply(record, script):
    replies = iter([b"first", b"second", b"first"])
    with Site({"/news": lambda: next(replies), "/other": b""}) as site:
        recording = record(["sh", "-c", script, "sh", site.url])
    begin = recording.events("sendto", site.resource, b"GET /news")[0]
    end = recording.events("write", "stdout")[0]
    trace = api.Trace(recording.path)
    found = trace.alike(begin.id, recording.events("recvfrom", site.resource, b"first")[0].id)
    assert [(each.chosen, each.same_reply) for each in found] == [(True, True), (False, False), (False, True)]
    assert [each.begin for each in found] == [e.id for e in recording.events("sendto", site.resource, b"GET /news")]

    other = trace.alike(begin.id, end.id)[1]
    result = trace.reconstruct(other.begin, other.end, ["curl", "-s", f"{site.url}/news"])
    assert (result.verdict, result.stdout) == ("consistent", b"second")
    listed = c2sr("alike", recording.path, "--begin", begin.id, "--json").stdout.splitlines()
    assert [json.loads(line)["begin"] for line in listed] == [each.begin for each in found]
    assert c2sr("alike", recording.path, "--begin", 1).returncode == 1
    assert c2sr("alike", recording.path, "--begin", begin.id, "--end", 1).returncode == 2
