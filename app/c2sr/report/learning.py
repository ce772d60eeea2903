"""Teaches the masker the secrets that went over the network, before a report says its first word."""

from collections.abc import Callable, Iterable
from itertools import islice

from c2sr.index.library import Library
from c2sr.model.entities import Conversation, Medium
from c2sr.model.layers import Layers
from c2sr.model.utterances import spoken
from c2sr.report.masking import Masker

Peeler = Callable[[Conversation], Layers]
_MAX_CITED, _MAX_OTHERS, _MAX_UTTERANCES = 150, 50, 50
_MAX_BODY_BYTES, _MAX_TALK_BYTES = 4096, 1 << 20


def _first_talks(library: Library) -> Iterable[Conversation]:
    model = library.model
    for resource in (resource for resource in model.resources if resource.name.startswith("tcp:")):
        for number, row in enumerate(model.talks(resource), 1):
            if row.sent + row.received <= _MAX_TALK_BYTES and (talk := model.conversation(resource, number)):
                yield talk


def learn(masker: Masker, library: Library, layers: Peeler, cited: Iterable[int]) -> None:
    """From the programs and conversations of these events, and in a small trace from the first others too."""
    if not masker.is_on:
        return
    events = list(filter(None, map(library.model.find_event, islice(dict.fromkeys(cited), _MAX_CITED))))
    for image in dict.fromkeys(event.image for event in events):
        masker.learn_program(image.argv, image.env)
    talks = [talk for e in events if (talk := e.conversation) and talk.medium == Medium.SOCKET and not talk.protocol]
    for talk in dict.fromkeys([*talks, *islice(_first_talks(library), _MAX_OTHERS * library.is_small)]):
        peeled = layers(talk)
        for utterance in spoken(peeled.clear, peeled.decode()).utterances[:_MAX_UTTERANCES]:
            masker.learn_text(utterance.head)
            if len(body := utterance.value.body) <= _MAX_BODY_BYTES:  # a longer one is a page or a script
                masker.learn_text(bytes(body))
