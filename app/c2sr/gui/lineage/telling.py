"""All that an answer says of one node or edge, or of itself, as text."""

from collections.abc import Iterator

from c2sr.figures import captions
from c2sr.gui import theme
from c2sr.gui.lineage.painting import Pick
from c2sr.gui.widgets.reader import Span
from c2sr.lineage import wording
from c2sr.lineage.values import Edge, Lineage, Node, Stop
from c2sr.model.differences import looks_binary
from c2sr.text import count, decode, printable

_LISTED_EVENTS, _LISTED_STOPS = 8, 30
_NOT_SHOWN = "What is not shown may still have happened."


def _line(text: str, colour: theme.Colour = theme.TEXT, bold: bool = False) -> Span:
    """A name cannot begin a line of its own, and so pass for ours."""
    return Span(f"{printable(text)}\n", colour, bold)


def _named(node: Node) -> str:
    return f"{wording.deed(node)} {wording.place(node)}"


def _bytes(data: bytes) -> Span:
    if not data:
        return _line("The answer does not hold these bytes.", theme.YELLOW)
    text = data.hex(" ") if looks_binary(data) else printable(decode(data), keep="\n\t").removesuffix("\n")
    return Span(f"{text}\n", fixed_pitch=True, behind=theme.RAISED)


def _side(heading: str, node: Node) -> Span:
    return _line(f"{heading} {_named(node)}" + f", event {node.event}" * (node.event is not None), theme.MUTED)


def _edge(found: Lineage, edge: Edge) -> Iterator[Span]:
    yield _line(wording.linkage(edge), theme.YELLOW if captions.is_weak(edge) else theme.CHAIN, bold=True)
    yield _line(f"{_capital(captions.meaning(found, edge))}.", theme.MUTED)
    if not edge.exact and not captions.is_weak(edge):
        yield _line("Only some of the bytes at its ends may be connected.", theme.YELLOW)
    for heading, node, data in (("From:", edge.source, edge.source_bytes), ("To:", edge.target, edge.target_bytes)):
        yield from (Span("\n"), _side(heading, found.nodes[node]), _bytes(data))
    if edge.plain_bytes:
        yield from (Span("\n"), _line("Under their encodings, both have:", theme.MUTED), _bytes(edge.plain_bytes))
    yield _line("These are the first bytes of one stretch. Click a box for all.", theme.FAINT)


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _stop(stop: Stop) -> Span:
    return _line(f"■ {_capital(wording.stop(stop))}.", theme.YELLOW if captions.is_open(stop) else theme.TEXT)


def _node(found: Lineage, node: Node) -> Iterator[Span]:
    yield _line(_named(node), bold=True)
    yield _line(wording.ranges(node) + ", which the question is about" * node.asked, theme.MUTED)
    if events := node.events:
        listed = ", ".join(map(str, events[:_LISTED_EVENTS])) + ", …" * (len(events) > _LISTED_EVENTS)
        yield _line(f"Event{'s' * (len(events) > 1)} {listed}", theme.MUTED)
    stops = [stop for stop in found.stops if stop.node == node.id]
    for stop in stops:
        yield from (Span("\n"), _stop(stop))
    if any(map(captions.is_open, stops)):
        yield _line(_NOT_SHOWN, theme.MUTED)
    if possible := [each for each in found.possible if each.node == node.id]:
        did = "wrote these afterwards" if found.forward else "had read these"
        yield from (Span("\n"), _line(f"? Possible, with no flow shown. The program {did}:", theme.YELLOW))
        yield from (_line(f"{each.resource or '?'}, event {each.event}") for each in possible)


def _whole(found: Lineage) -> Iterator[Span]:
    yield _line(captions.question(found.forward, found.subject), bold=True)
    yield _line("Click a box or an arrow for its bytes.", theme.MUTED)
    for stop in found.stops[:_LISTED_STOPS]:
        yield from (Span("\n"), _line(_named(found.nodes[stop.node]), theme.MUTED), _stop(stop))
    if more := found.stops[_LISTED_STOPS:]:
        yield _line(f"And {count(len(more), 'more stop')}, each at its box.", theme.MUTED)
    if any(map(captions.is_open, found.stops)):
        yield from (Span("\n"), _line(_NOT_SHOWN, theme.MUTED))


def told(found: Lineage, pick: Pick | None) -> list[Span]:
    if pick is None:
        return list(_whole(found))
    return list(_edge(found, found.edges[pick.at]) if pick.is_edge else _node(found, found.nodes[pick.at]))
