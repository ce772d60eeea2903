"""What was observed, as STIX 2.1. A lead is a note: a rule's match is neither an indicator nor a sighting."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import BinaryIO
from urllib.parse import unquote

import numpy as np

from c2sr.export.bundle import Bundle, is_domain, is_placed, new_id
from c2sr.export.connections import Connection, connections, ip_of, is_chosen, url_of
from c2sr.export.recovery import changed_files
from c2sr.export.source import Source
from c2sr.export.times import iso
from c2sr.index.lasts import last_contents
from c2sr.leads.finder import Lead, find_leads, rules_for
from c2sr.model.cargo import host_of
from c2sr.model.entities import Event
from c2sr.syscalls.arguments import error_name
from c2sr.text import command_line, decode, printable

_TECHNIQUE = re.compile(r"T[0-9]{4}(\.[0-9]{3})?")
_ROWS_AT_ONCE = 1 << 20
_Run = tuple[int, int]  # a process and the program that it ran, by their positions


def _run(event: Event) -> _Run:
    return event.process.index, event.image.index


class _Observer:
    def __init__(self, source: Source, bundle: Bundle) -> None:
        self._source, self._model, self._bundle = source, source.model, bundle
        self._about: dict[tuple[str, int], str] = {}  # by a resource's name and a conversation, or 0 for a file
        self._opened = defaultdict[str, dict[str, None]](dict)  # connections, by process
        self._names = defaultdict[str, dict[str, None]](dict)  # with the addresses that DNS gave for each
        self._name_times: dict[str, list[int]] = {}
        self._spans = {} if self._model.header.imported == "pcap" else self._chosen_runs()  # packets have no process
        self._ids = {run: new_id("process") for run in self._spans}
        self._merge_forks()
        self.members: list[str] = []

    def _chosen_runs(self) -> dict[_Run, tuple[int, int]]:
        """With the times of their first and last chosen events."""
        columns, actors, mask = self._model.columns, self._source.index.tables.actors, self._source.mask
        firsts, lasts = np.full(len(actors), np.iinfo(np.int64).max), np.full(len(actors), np.iinfo(np.int64).min)
        for at in range(0, len(columns), _ROWS_AT_ONCE):
            part = slice(at, at + _ROWS_AT_ONCE)
            own, times = (
                each[part] if mask is None else each[part][mask[part]] for each in (columns.actor, columns.time)
            )
            np.minimum.at(firsts, own, times)
            np.maximum.at(lasts, own, times)
        spans: dict[_Run, tuple[int, int]] = {}
        for actor, first, last in zip(actors, firsts.tolist(), lasts.tolist(), strict=True):
            if first <= last:
                old = spans.get(run := (actor.process, actor.image), (first, last))
                spans[run] = min(old[0], first), max(old[1], last)
        return spans

    def _merge_forks(self) -> None:
        """A child that goes on to run a program is one object, and not also a copy of its parent."""
        for process, image in list(self._spans):
            row = self._source.index.tables.images[image]
            before = (process, -1 if row.previous is None else row.previous)
            if row.process == process and before in self._spans and not self._is_own(before):
                self._ids[before] = self._ids[process, image]
                del self._spans[before]

    def _is_own(self, run: _Run) -> bool:
        return self._source.index.tables.images[run[1]].process == run[0]

    def _time(self, event: Event | None) -> str | None:
        return iso(event.time) if event and self._source.times.are_true else None

    def _observe(self, ids: Sequence[str], times: Sequence[int], labels: Sequence[str] = ()) -> None:
        if self._source.times.are_true and times:
            span = {"first_observed": iso(min(times)), "last_observed": iso(max(times)), "number_observed": 1}
            ids = [self._bundle.statement("observed-data", **span, object_refs=list(ids), labels=list(labels))]
        self.members += ids

    def files(self) -> None:
        progress, columns = self._source.stage("Hashing the files"), self._model.columns
        files = changed_files(self._source, progress)
        contents = last_contents(self._source.library, [file.name for file in files], progress)
        for file in files:
            progress(0)
            if (content := contents[file.name]) is not None:
                sha256, times = content.sha256(), columns.time[self._source.rows_of(self._model.resource(file.name))]
                self._source.note("file", "without a hash, since not all of the content is known", not sha256)
                ids = self._bundle.file(file.name, sha256, content.size if sha256 else None)
                self._about[file.name, 0] = ids[0]
                self._observe(ids, [int(times.min()), int(times.max())], file.changes)

    def _name(self, name: str, time: int, addresses: Iterable[str] = ()) -> None:
        name = name.lower().rstrip(".")
        self._names[name] |= dict.fromkeys(addresses)
        times = self._name_times.get(name, [time])
        self._name_times[name] = [min(times[0], time), max(times[-1], time)]

    def _urls(self, connection: Connection) -> list[str]:
        """Returns the protocols above the transport."""
        talk = connection.talk
        if talk.protocol or not talk.messages:
            return [talk.protocol] * bool(talk.protocol)
        layers = self._source.library.layers(talk)
        web = layers.decode()
        if problem := layers.unread or (web and web.problem):
            self._source.note("connection", f"with URLs that may be missing: {problem}")
        if layers.tls and layers.tls.sni:
            self._name(layers.tls.sni, talk.messages[0].event.time)
        is_redacted = any(message.data.removed() for message in layers.clear.messages)
        for exchange in (each for each in (web.exchanges if web else ()) if is_chosen(self._source, connection, each)):
            url, times = url_of(connection, layers, exchange), [p.event.time for p in exchange.request.pieces]
            if is_redacted and "*" in unquote(url):
                self._source.note("URL", "left out: partly redacted")
            elif connection.transport and times:
                way = "request received" if talk.serving and not connection.other else "request sent"
                self._observe([self._bundle.observable("url", value=url)], times, [way])
                self._name(host_of(exchange.request.host), times[0])
        layers.release()
        return [layers.cipher.lower()] * bool(layers.cipher) + ["http"] * bool(web)

    def connection(self, connection: Connection) -> None:
        talk, (client, server), bundle = connection.talk, connection[1:3], self._bundle
        if talk.datagrams and not talk.messages:  # libc connects such a socket only to learn its route
            return
        if not (ip := server.ip or client.ip):
            self._source.note("connection", "left out: on a Unix socket, or on one of which no address is known")
            return
        events = [each for each in (talk.opened, connection.last) if each] or [m.event for m in talk.messages[:1]]
        source, target = (bundle.address(end.ip) if end.ip else None for end in (client, server))
        transport = [connection.transport] * (connection.transport in ("tcp", "udp"))
        counts = (talk.received, talk.sent) if talk.serving else (talk.sent, talk.received)
        # Without a time, several connections may share one id. A log may have left the transfers out.
        is_counted = self._time(talk.opened) and not self._model.header.imported
        id = bundle.observable(
            "network-traffic",
            start=self._time(talk.opened),
            src_ref=source,
            dst_ref=target,
            src_port=client.port,
            dst_port=server.port,
            protocols=[f"ipv{ip.version}", *transport, *self._urls(connection)],
            **dict(zip(("src_byte_count", "dst_byte_count"), counts if is_counted else (), strict=False)),
        )
        for end in filter(None, (talk, connection.other)):
            self._about[end.resource.name, end.number] = id
            if end.opened and (process := self._ids.get(_run(end.opened))):
                self._opened[process][id] = None
        failure = [f"failed with {error_name(-talk.error)}"] * bool(talk.error)
        self._observe([id, *filter(None, dict.fromkeys((source, target)))], [each.time for each in events], failure)
        if connection.host and events:
            self._name(connection.host, events[0].time)

    def names(self) -> None:
        for id, lookup in self._source.index.tables.lookups:
            if self._source.has(id):
                self._name(lookup.name, self._model.event(id).time, lookup.addresses)
        for name, addresses in self._names.items():
            if is_domain(name):
                ids = [self._bundle.address(ip) for address in addresses if (ip := ip_of(address))]
                own = self._bundle.observable("domain-name", value=name, resolves_to_refs=ids)
                self._observe([own, *ids], self._name_times[name])
            elif name and not ip_of(name.strip("[]")):
                self._source.note("name", "left out: no valid domain name to STIX")

    def processes(self) -> None:
        library, progress, rows = (
            self._source.library,
            self._source.stage("Hashing the programs"),
            self._source.index.tables.images,
        )
        untold = {rows[image].event for _, image in self._spans if not rows[image].content}
        library.excerpts(sorted(self._model.row_of(id) for id in untold if id is not None), progress)
        for run, span in self._spans.items():
            progress(0)
            process, image = self._model.processes[run[0]], self._model.images[run[1]]
            path = image.event.resource.name if image.event and image.event.resource else decode(image.path)
            sha256 = library.program_sha256(image, progress)
            self._source.note(
                "program", "without a hash, since not all of the content is known", bool(path) > bool(sha256)
            )
            files = self._bundle.file(path, sha256) if path else []
            self._bundle.put(
                id := self._ids[run],
                pid=process.pid or None,
                created_time=self._time(process.started),
                cwd=folder if self._is_own(run) and is_placed(folder := printable(image.folder)) else None,
                command_line=command_line(image.argv),
                image_ref=files[0] if files else None,
                parent_ref=self._ids.get(_run(process.started)) if process.started else None,
                opened_connection_refs=list(self._opened[id]),
            )
            self._observe([id, *files], span)

    def _subjects(self, lead: Lead) -> list[str]:
        found: list[str | None] = []
        for event in map(self._model.event, lead.events):
            name, talk = event.resource.name if event.resource else "", event.conversation
            found += self._ids.get(_run(event)), self._about.get((name, talk.number if talk else 0))
        return list(dict.fromkeys(filter(None, found)))

    def leads(self, rules: Sequence[str]) -> None:
        source = self._source
        found = find_leads(source.library, source.traffic, rules_for(self._model, rules), source.stage("Finding leads"))
        for caveat in found.caveats:
            source.say(caveat)
        for lead in (each for each in found.leads if any(map(source.has, each.events))):
            events, references = ", ".join(map(str, lead.events)), []
            if lead.technique and _TECHNIQUE.fullmatch(lead.technique):
                url = f"https://attack.mitre.org/techniques/{lead.technique.replace('.', '/')}/"
                about = "The technique that the rule looks for. It is not established that it was used."
                references = [
                    {"source_name": "mitre-attack", "external_id": lead.technique, "url": url, "description": about}
                ]
            words = lead.reason, lead.meaning, f"Rule {lead.rule} matched events {events}. A lead is no finding."
            id = self._bundle.statement(
                "note",
                abstract=printable(f"Lead ({lead.rank}): {lead.title}"),
                content="\n".join(map(printable, filter(None, words))),
                labels=["lead"],
                external_references=references,
                object_refs=self._subjects(lead) or [self._bundle.maker()],
            )
            self.members.append(id)


def write_stix(source: Source, file: BinaryIO, rules: Sequence[str]) -> int:
    observer = _Observer(source, bundle := Bundle(file))
    source.say(
        "environments, contents, and files that were only read are left out; a file's hash is of its last content"
    )
    if not source.times.are_true:
        source.say(f"times are left out, and with them observed-data: {source.times.lack}")
    observer.files()
    for connection in connections(source, source.stage("Decoding the connections")):
        observer.connection(connection)
    observer.names()
    observer.processes()
    observer.leads(rules)
    sha256 = source.index.trace.sha256
    bundle.statement(
        "grouping",
        name=f"c2sr trace {sha256[:16]}",
        description="\n".join(source.origin_lines()),
        context="unspecified",
        external_references=[{"source_name": "c2sr", "description": "The trace's SHA-256", "external_id": sha256}],
        object_refs=list(dict.fromkeys(observer.members)) or [bundle.maker()],
    )
    bundle.close()
    return len(bundle)
