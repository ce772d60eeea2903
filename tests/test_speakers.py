"""Recorded exchanges are played to a real HTTP/2 client library, without a sandbox."""

import h2.events
from hypothesis import given, settings
from hypothesis import strategies as st
from wsproto.frame_protocol import FrameProtocol

from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Kind, Medium, Message, Resource
from c2sr.protocols.keylog import Keys
from c2sr.reconstruct.dialogues import Peer
from c2sr.reconstruct.lifting import Lifted
from c2sr.reconstruct.repertoire import Repertoire
from c2sr.reconstruct.talks import WebTalk
from test_web_decoders import NOISE, SAMPLES, ends, head


class Stub:
    """As much of an event, a scene or a script as a talk looks at."""

    def __init__(self, **fields):
        vars(self).update(fields)

    def includes(self, _):
        return True


class Played:
    def __init__(self, asked, answered):
        talk = Conversation(Resource("tcp:a.test:80", Kind.SEQUENTIAL), 1, Medium.SOCKET)
        for number, data in enumerate((asked, answered)):
            talk.messages.append(Message(Stub(id=number, conversation=talk), talk, not number, 0, Content.of(data)))
        scene = Stub(begin=talk.messages[0].event, origin=0, command=[b"client"])
        lifted, self.findings = Lifted(talk, Keys()), []
        repertoire = Repertoire(Peer(Stub(scene=scene), [talk]), {talk: lifted})
        self.talk = WebTalk(repertoire, talk.resource.name, False, self.findings.append)
        self.talk.go_live([lifted], "")

    def turn(self, data):
        self.talk.move(Stub(id=9), True, data)
        answer = b"".join(say.data for say in self.talk.said)
        self.talk.said.clear()
        self.talk.move(Stub(id=9), False, answer)
        return answer


def received(events):
    return b"".join(event.data for event in events if isinstance(event, h2.events.DataReceived))


def test_flow_control_and_resets():
    played, (client, _) = Played(*SAMPLES["http2"]), ends()
    client.initiate_connection()
    client.update_settings({h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: 1000})
    client.receive_data(played.turn(client.data_to_send()))
    client.send_headers(1, [*head("/big"), ("x-long", NOISE.hex())], end_stream=True)
    assert received(client.receive_data(played.turn(client.data_to_send()))) == NOISE[:1000]
    client.increment_flow_control_window(1 << 20, 1)
    for stream, path in ((3, "/reset"), (5, "/never")):
        client.send_headers(stream, head(path), end_stream=True)
    events = client.receive_data(played.turn(client.data_to_send()))
    assert received(events) == NOISE[1000:] + b"half"
    assert [(e.stream_id, e.error_code) for e in events if isinstance(e, h2.events.StreamReset)] == [(3, 2), (5, 8)]
    assert [finding.kind for finding in played.findings] == ["unrecorded-request"]


def test_a_websocket_inside_http2():
    played, (client, _) = Played(*SAMPLES["socket_in_http2"]), ends()
    client.initiate_connection()
    client.send_headers(1, [*head("/s", "CONNECT"), (":protocol", "websocket")])
    assert not received(client.receive_data(played.turn(client.data_to_send())))
    client.send_data(1, bytes(FrameProtocol(True, []).send_data("ask")))
    assert received(client.receive_data(played.turn(client.data_to_send()))) == b"\x82\x06answer"
    assert not played.findings


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.sampled_from(sorted(SAMPLES)), st.integers(0, 2), st.integers(-200, 300), st.binary(min_size=1, max_size=3))
def test_damage_to_the_recording_or_the_attempt_never_raises(name, which, at, junk):
    streams = [bytearray(data) for data in (*SAMPLES[name], SAMPLES[name][0])]
    at %= len(streams[which])
    streams[which][at : at + len(junk)] = junk
    played = Played(*map(bytes, streams[:2]))
    assert played.turn(bytes(streams[2])) or played.findings or played.talk.ending is None
