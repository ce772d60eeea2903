"""Matches the bytes that an attempt moves: each call goes to its resource's ledger or dialogue."""

import os
from collections.abc import Callable
from dataclasses import replace

from c2sr.model import dns
from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Event, Medium, Message, Process, Resource
from c2sr.model.tree import Node
from c2sr.protocols.keylog import Keys
from c2sr.reconstruct import findings
from c2sr.reconstruct.chatter import chatter_in
from c2sr.reconstruct.dialogues import Datagrams, Dialogue, Peer
from c2sr.reconstruct.ledgers import Outcome, RangeLedger, StreamLedger
from c2sr.reconstruct.lifted import LiftedDialogue
from c2sr.reconstruct.pairing import Pairing
from c2sr.reconstruct.repertoire import Repertoire
from c2sr.reconstruct.results import Finding
from c2sr.reconstruct.script import Script, is_supplied, reads, writes
from c2sr.reconstruct.unprompted import Unprompted
from c2sr.text import byte_count


def _appends(event: Event) -> bool:
    return event.description is not None and bool(event.description.flags & os.O_APPEND)


class Transfers:
    def __init__(self, script: Script, pairing: Pairing, report: Callable[[Finding], None], keys: Keys) -> None:
        self._script, self._scene, self._pairing, self._report = script, script.scene, pairing, report
        self._keys = keys
        self.dialogues: dict[Conversation, Dialogue | LiftedDialogue | Datagrams] = {}  # by the attempt's conversation
        self._repertoires: dict[Peer, Repertoire] = {}
        self._inherited: dict[Conversation, Dialogue | Datagrams] = {}
        self.tainted: set[Node] = set()  # the attempt's files that hold other bytes than were recorded
        self._peers: dict[tuple[str, bool], Peer | None] = {}
        self._written: dict[str, RangeLedger] = {}
        self._read: dict[tuple[str, Process | None], RangeLedger] = {}
        self._streams: dict[tuple[Conversation | str, bool], StreamLedger] = {}

    def peer(self, name: str, serving: bool = False) -> Peer | None:
        if (name, serving) not in self._peers:
            resource = self._scene.model.find_resource(name)
            talks = [c for c in resource.conversations if c.serving == serving] if resource else []
            talks = [c for c in talks if c not in self._script.inherited]
            self._peers[name, serving] = Peer(self._script, talks) if talks else None
        return self._peers[name, serving]

    def counterpart(self, event: Event) -> Conversation | None:
        """The recorded conversation that a connect would repeat."""
        peer = self.peer(event.resource.name) if event.resource else None
        hint = self._pairing.find(event)
        return peer.choose(hint.conversation if hint else None) if peer else None

    def begin(self, event: Event, talk: Conversation) -> Conversation | None:
        """Starts the dialogue of a connection that the attempt has made or accepted."""
        peer = self.peer(talk.resource.name, talk.serving)
        if peer is None:
            return None
        if talk.serving:
            free = [c for c in peer.conversations if c not in peer.claimed]
            same_client = (c for c in free if c.remote == talk.remote and c.remote and c.remote.port)
            recorded = next(same_client, None) or next((c for c in free if self._is_in_scene(c)), None)
        else:
            recorded = self.counterpart(event)
        self.dialogues[talk] = Datagrams(peer, recorded) if talk.datagrams else self.stream(peer, recorded)
        return recorded

    def conclude(self) -> None:
        """Once the attempt's last call has been matched."""
        for dialogue in self.dialogues.values():
            if isinstance(dialogue, LiftedDialogue):
                dialogue.conclude()

    def stream(self, peer: Peer, recorded: Conversation | None) -> Dialogue | LiftedDialogue:
        serving = peer.conversations[0].serving
        if repertoire := self._repertoire(peer, recorded if serving else None):
            return LiftedDialogue(repertoire, recorded, self._keys, self._report)
        scene = self._scene
        if scene.unprompted and recorded is scene.begin.conversation and (chatter := chatter_in(scene)):
            return Unprompted(peer, chatter)
        return Dialogue(peer, recorded, serving)

    def _repertoire(self, peer: Peer, client: Conversation | None) -> Repertoire | None:
        """None at the wire level, where a server's client stays too if its own connection is not decrypted."""
        first = peer.conversations[0]
        lifted = self._script.lifting.peer(first.resource, first.serving)
        if not lifted or (first.serving and not (client in lifted and lifted[client].tls and lifted[client].plain)):
            return None
        if peer not in self._repertoires:
            self._repertoires[peer] = Repertoire(peer, lifted)
        return self._repertoires[peer]

    def _is_in_scene(self, conversation: Conversation) -> bool:
        last = conversation.messages[-1].event if conversation.messages else conversation.opened
        return conversation.internal or (last is not None and last.id >= self._scene.begin.id)

    def inherit(self, talk: Conversation, recorded: Conversation) -> Dialogue | Datagrams:
        if talk not in self._inherited:
            peer = Peer(self._script, [recorded])
            made = Datagrams(peer, recorded) if recorded.datagrams else Dialogue(peer, recorded, True)
            self.dialogues[talk] = self._inherited[talk] = made
        return self._inherited[talk]

    def _recorded_stream(self, event: Event, message: Message) -> Conversation | None:
        talk = message.conversation
        if talk.medium == Medium.INHERITED:
            descriptions = (event.description, event.source_description)
            entry = next((d.inherited for d in descriptions if d and d.inherited and d.conversation is talk), None)
            held = self._scene.start.image.descriptors.get(entry.group) if entry else None
            return held[0].conversation if held else None
        unpaired = talk.resource.name.startswith("pipe:") and talk.resource not in self._pairing.pipes
        resource = None if unpaired else self._scene.model.find_resource(self._pairing.name_of(talk.resource))
        talks = resource.conversations if resource else []
        return talks[talk.number - 1] if talk.number <= len(talks) else None

    def match(self, event: Event) -> list[Outcome]:
        """Empty if the call moved no bytes that are matched here."""
        if event.resource and (is_supplied(event.resource.name) or self._script.is_by_hand(event.resource.name)):
            return []
        outcomes = [self._on_message(event, message) for message in event.messages]
        closed = self.dialogues.get(event.conversation) if event.call.name == "close" and event.conversation else None
        if isinstance(closed, LiftedDialogue):
            outcomes.append(closed.close())
        if event.node and event.node.history and event.resource and event.data and event.offset is not None:
            name = self._pairing.name_of(event.resource)
            if writes(event):
                outcomes.append(self._on_file_write(event, event.node, name, event.offset, event.data))
            elif reads(event) and self._is_goal_read(name):
                # Many processes read the same files, in no fixed order.
                thread = None if self._scene.command else self._pairing.track(event).thread
                outcomes.append(
                    self._read_ledger(name, thread.process if thread else None).pay(event.offset, event.data)
                )
        return outcomes

    def _is_goal_read(self, name: str) -> bool:
        return any(reads(e) and e.resource and e.resource.name == name for e in (self._scene.begin, self._scene.end))

    def _recorded(self, resource: Resource | None, written: bool) -> list[Event]:
        scene, moves = self._scene, writes if written else reads
        events = (e for e in (resource.events if resource else ()) if e.id >= scene.file_origin)
        return [e for e in events if e.resource is resource and moves(e) and scene.includes(e)]

    def _write_ledger(self, name: str) -> RangeLedger:
        if name not in self._written:
            events = self._recorded(self._scene.model.find_resource(name), written=True)
            self._written[name] = RangeLedger((event for event in events if not _appends(event)), overwrites=True)
        return self._written[name]

    def _read_ledger(self, name: str, process: Process | None) -> RangeLedger:
        if (name, process) not in self._read:
            events = self._recorded(self._scene.model.find_resource(name), written=False)
            self._read[name, process] = RangeLedger(
                (e for e in events if process in (None, e.process)), overwrites=False
            )
        return self._read[name, process]

    def _pay_stream(self, event: Event, key: Conversation | str, sent: bool, data: bytes) -> Outcome:
        if (key, sent) not in self._streams:
            scene = self._scene
            if isinstance(key, str):
                events = filter(_appends, self._recorded(scene.model.find_resource(key), True))
                transfers = [(e, e.offset or 0, e.data) for e in events if e.data]
            else:
                messages = (m for m in key.messages if m.sent == sent and not m.peeked and m.event.id >= scene.origin)
                transfers = [(m.event, m.position, m.data) for m in messages if scene.includes(m.event)]
            shares = scene.clients.shares if scene.clients else {}
            self._streams[key, sent] = StreamLedger((e, at, shares.get(e, data)) for e, at, data in transfers)
        ledger, thread = self._streams[key, sent], self._pairing.track(event).thread
        outcome = ledger.pay(thread.process if thread else None, data)
        if outcome.reordered and sent and (isinstance(key, str) or self._script.is_checked(key)):
            name = key if isinstance(key, str) else key.resource.name
            self._report(Finding(findings.REORDERED, f"writes to {name} came in another order", name, None, event.id))
        return outcome

    def _on_file_write(self, event: Event, node: Node, name: str, offset: int, data: Content) -> Outcome:
        if _appends(event):
            outcome = self._pay_stream(event, name, True, data.head())
        else:
            outcome = self._write_ledger(name).pay(offset, data)
        if outcome.difference:
            self.tainted.add(node)
            subject = f"what was written to {name}"
            self._report(findings.differing(findings.OTHER_BYTES, subject, name, event, outcome.difference))
        return outcome

    def _on_message(self, event: Event, message: Message) -> Outcome:
        talk = message.conversation
        if talk.medium == Medium.SOCKET:
            if talk not in self.dialogues and talk.opened is event:
                self.begin(event, talk)
            dialogue = self.dialogues.get(talk)
            if not isinstance(dialogue, LiftedDialogue):
                return self._on_dialogue(event, message, dialogue)
            outcome = dialogue.match(event, message.sent, message.data.head(), message.peeked)
            if dialogue.inner:
                self._report_skips(event, talk.resource.name, dialogue.inner)
            return outcome
        recorded = self._recorded_stream(event, message) if talk.medium != Medium.KERNEL else None
        if recorded is None or is_supplied(recorded.resource.name):
            return Outcome()
        if talk.medium == Medium.INHERITED and (recorded.medium == Medium.SOCKET or not message.sent):
            return self._on_dialogue(event, message, self.inherit(talk, recorded))
        name = recorded.resource.name
        if not message.sent and (message.peeked or not self._is_goal_read(name)):
            return Outcome()
        data = message.data.head()
        data = self._pairing.translate(data) if recorded.medium == Medium.PIPE else data
        outcome = self._pay_stream(event, recorded, message.sent, data)
        surplus = outcome.difference and not outcome.difference.expected and self._script.is_cut_short(recorded)
        if outcome.difference and message.sent and not surplus and self._script.is_checked(recorded):
            subject = f"what was written to {name}"
            self._report(findings.differing(findings.OTHER_BYTES, subject, name, event, outcome.difference))
        return outcome

    def _on_dialogue(self, event: Event, message: Message, dialogue: Dialogue | Datagrams | None) -> Outcome:
        name = message.conversation.resource.name
        if dialogue is None:
            if message.sent:
                text = f"bytes were sent to {name}, which the recording never talked to"
                self._report(Finding(findings.UNRECORDED_REQUEST, text, name, None, event.id))
            return Outcome()
        if not message.sent:
            outcome = dialogue.receive(message.data, message.peeked)
            if isinstance(dialogue, Unprompted) and self._scene.begin in outcome.reproduced:
                text = f"{name} spoke unprompted from SBEGIN on, leaving out {byte_count(dialogue.left_out)} up to SEND"
                self._report(Finding(findings.SKIPPED, text, name, self._scene.begin.id, event.id))
            if outcome.difference:
                subject = f"what was received from {name}"
                self._report(findings.differing(findings.OTHER_BYTES, subject, name, event, outcome.difference))
            return outcome
        outcome = dialogue.send(data := message.data.head())
        is_dns = isinstance(dialogue, Datagrams) and dialogue.is_dns
        level = "the protocol level (DNS)" if is_dns else "the wire level"
        self._report(Finding(findings.LEVEL, f"{name} was matched at {level}", name, None, event.id))
        if outcome.difference and is_dns and (query := dns.parse(data)):
            text = f"the recording holds no answer from {name} to the lookup {query}"
            self._report(Finding(findings.UNRECORDED_REQUEST, text, name, None, event.id))
        elif outcome.difference:
            kind, what = (
                (findings.OTHER_BYTES, "reply on")
                if message.conversation.serving
                else (findings.UNRECORDED_REQUEST, "request to")
            )
            finding = findings.differing(kind, f"the {what} {name}", name, event, outcome.difference)
            nearest = outcome.difference.event.conversation if outcome.difference.event else dialogue.conversation
            obstacle = self._script.lifting.obstacle(nearest, self._script.scene.model.header)
            self._report(replace(finding, message=finding.message + obstacle))
        self._report_skips(event, name, dialogue)
        return outcome

    def _report_skips(self, event: Event, name: str, dialogue: Dialogue | Datagrams) -> None:
        while dialogue.skips:
            exchange, peer = dialogue.skips.pop(), dialogue.peer
            text = f"exchanges with {name} were skipped to reach {exchange.transition}"
            kind = findings.SKIPPED
            if peer.is_ambiguous(exchange):
                kind, text = findings.AMBIGUOUS_SKIP, f"{text}, which has differing recorded replies"
            self._report(Finding(kind, text, name, exchange.first.id, event.id))
