"""A lineage that the case keeps as a figure: its drawing, and its edges and stops as statements."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from markupsafe import Markup

from c2sr.case import chains
from c2sr.case.case import Item
from c2sr.figures import captions, chain
from c2sr.figures.chain import LINE, PADDING, Drawing
from c2sr.index.skeleton import Skeleton
from c2sr.lineage import wording
from c2sr.lineage.values import Edge, Lineage, Node
from c2sr.report.drawings import INK, MUTED, WIDTH, Canvas
from c2sr.report.masking import MASKED
from c2sr.report.voice import Basis, Excerpt, Statement, Voice, code
from c2sr.text import count, decode

MAX_DRAWN, MAX_ROWS = 30, 150
_BOX_WIDTH, _ACROSS, _TALLEST, _WIDEST = 162, 3, 820, 1.25 * WIDTH
_SHOWN_CHARACTERS, _LISTED = 160, 10
_ASKED, _OPEN = "#0a6cb0", "#7a5f00"
_BETWEEN_PROCESSES = ("file", "pipe", "socket", "transfer", "exec", "rename")
_QUOTED = re.compile("“.*”", re.DOTALL)


class Chain(NamedTuple):
    item: Item
    title: str
    drawing: Markup
    bases: list[Basis]
    caption: str
    edges: list[Statement]
    stops: list[Statement]
    caveats: list[str]


def basis_of(edge: Edge) -> Basis:
    """The calls show what went between processes. That equal bytes within one were copied is a conclusion."""
    if edge.linkage == "influence":
        return Basis.RECONSTRUCTED
    return Basis.RECORDED if edge.linkage in _BETWEEN_PROCESSES and edge.exact else Basis.INFERRED


def _said(voice: Voice, text: str) -> str:
    """Bytes that are quoted begin anywhere, perhaps within a secret."""
    return voice.plain(_QUOTED.sub(MASKED, text) if voice.masker.is_on else text, 600)


def _masked(voice: Voice, found: Lineage) -> Lineage:
    """Before anything is shortened, after which a secret would not be recognised."""

    def node(old: Node) -> Node:
        process = None if old.process is None else voice.plain(old.process, 60)
        return replace(old, title=voice.plain(old.title), process=process, action=voice.plain(old.action, 20))

    def edge(old: Edge) -> Edge:
        decoded, encoded = ([voice.plain(step, 40) for step in steps[:_LISTED]] for steps in (old.decoded, old.encoded))
        return replace(old, linkage=voice.plain(old.linkage, 20), decoded=decoded, encoded=encoded)

    return replace(found, nodes=list(map(node, found.nodes)), edges=list(map(edge, found.edges)))


def _fitting(found: Lineage) -> tuple[Lineage, Drawing]:
    """As many of the first nodes as a page can show."""
    for size in range(min(len(found.nodes), MAX_DRAWN), 0, -1):
        part = chains.only(found, range(size))
        drawn = chain.lay_out(part, chain.sort_out(part), _BOX_WIDTH, _ACROSS)
        if drawn.width <= _WIDEST and drawn.height * min(WIDTH / drawn.width, 1) <= _TALLEST:
            break
    return part, drawn


def _draw(found: Lineage, drawn: Drawing) -> Markup:
    canvas = Canvas(max(drawn.width, WIDTH))
    for edge, arrow in zip(found.edges, drawn.arrows, strict=True):
        colour = _OPEN if captions.is_weak(edge) else MUTED
        dashes = "1.5 3" if captions.is_weak(edge) else "none" if edge.exact else "5 3"
        canvas.line(arrow.points, colour, stroke_dasharray=dashes)
        canvas.shape("polygon", points=" ".join(f"{x:.1f},{y:.1f}" for x, y in arrow.head()), fill=colour)
        canvas.text(arrow.label[0], arrow.label[1] - 7, captions.label(edge), colour, "middle", chain.GAP)
    for node, box, remarks in zip(found.nodes, drawn.boxes, captions.remarks(found), strict=True):
        look = {"stroke": _ASKED, "stroke_width": 1.6} if node.asked else {"stroke": "#868f9e"}
        canvas.shape("rect", **box._asdict(), rx=4, fill="#f7f8fa", **look)
        lines = [(f"{node.id}: {wording.deed(node)}", INK), (captions.place(node), _ASKED)]
        lines += [(captions.extent(node), MUTED), *((text, _OPEN if is_open else MUTED) for text, is_open in remarks)]
        for at, (text, colour) in enumerate(lines):
            canvas.text(box.x + 5, box.y + PADDING + LINE * (at + 0.5), text, colour, room=box.width - 9)
    return canvas.finish(drawn.height, "Lineage")


def _named(node: Node) -> str:
    return f"{wording.deed(node)} {code(wording.place(node))}"


def _cited(*nodes: Node) -> list[int]:
    return [node.event for node in nodes if node.event is not None]


def _bytes(voice: Voice, edge: Edge) -> list[Excerpt]:
    """They begin anywhere, and may be the very thing that was stolen. So they are only shown with the secrets."""
    sides = {"From": edge.source_bytes, "To": edge.target_bytes, "Without encodings": edge.plain_bytes}
    if edge.source_bytes == edge.target_bytes:
        sides = {"On both sides": edge.source_bytes}
    shown = () if voice.masker.is_on else sides.items()
    return [Excerpt(f"{s}, the start", voice.plain(decode(data), _SHOWN_CHARACTERS, True)) for s, data in shown if data]


def _edge(voice: Voice, found: Lineage, edge: Edge) -> Statement:
    source, target = found.nodes[edge.source], found.nodes[edge.target]
    meaning = _said(voice, captions.meaning(found, edge))
    text = f"{_named(source)} → {_named(target)}. Linkage {wording.linkage(edge)}: {meaning}."
    return Statement(basis_of(edge), text, _cited(source, target), _bytes(voice, edge), f"{source.id}→{target.id}")


def _stops(voice: Voice, found: Lineage) -> Iterator[Statement]:
    for stop in found.stops[:MAX_ROWS]:
        node, basis = found.nodes[stop.node], Basis.RECORDED if stop.reason in ("outside", "gap") else Basis.INFERRED
        text = wording.stop(replace(stop, reason=voice.plain(stop.reason, 20), message=_said(voice, stop.message)))
        yield Statement(basis, f"{_named(node)}. {text[:1].upper()}{text[1:]}.", _cited(node), mark=str(node.id))
    for id in list(dict.fromkeys(each.node for each in found.possible))[:MAX_ROWS]:
        own = [each for each in found.possible if each.node == id]
        names = ", ".join(voice.name(each.resource or "?") for each in own[:_LISTED]) + ", …" * (len(own) > _LISTED)
        text = f"Possible, with no flow shown: the program {'later wrote' if found.forward else 'had read'} {names}."
        yield Statement(Basis.INFERRED, text, [each.event for each in own], mark=str(id))


def _caveats(model: Skeleton, found: Lineage, drawn: int) -> Iterator[str]:
    if strange := [id for id in chains.events_of(found) if model.find_event(id) is None]:
        yield f"This figure cites event {strange[0]}, which the trace does not have. Do not rely on it."
    if not found.complete:
        yield "The query was not finished: it was cancelled, or a budget ran out. The bytes may lead further."
    if drawn < len(found.nodes):
        yield f"Only the first {drawn:,} of its {len(found.nodes):,} places are drawn."
    offered = len({each.node for each in found.possible})
    for noun, number in (("edge", len(found.edges)), ("stop", len(found.stops)), ("possible flow", offered)):
        if number > MAX_ROWS:
            yield f"The tables leave out {count(number - MAX_ROWS, noun)}; {code('c2sr case show --json')} has all."


def told(model: Skeleton, voice: Voice, item: Item) -> Chain:
    assert item.lineage
    found = _masked(voice, item.lineage)
    part, drawn = _fitting(found)
    asked = captions.question(found.forward, _said(voice, found.subject))
    notes = [asked] * bool(item.title) + ["The bytes go the way of the arrows. What was asked about has a blue frame."]
    notes += ["Only one path of the answer is shown, and others are left out."] * item.is_part
    notes += ["A dashed arrow (≈) may connect only some of the bytes at its ends."] * any(
        not edge.exact and not captions.is_weak(edge) for edge in part.edges
    )
    notes += ["A dotted arrow (?) is weak, and proves no flow."] * any(map(captions.is_weak, part.edges))
    notes += [f"It took {count(found.runs, 'run')} in the sandbox."] * bool(found.runs)
    return Chain(
        item,
        voice.prose(item.title) or asked,
        _draw(part, drawn),
        [basis for basis in Basis if basis in set(map(basis_of, found.edges))],
        " ".join(notes),
        [_edge(voice, found, edge) for edge in found.edges[:MAX_ROWS]],
        list(_stops(voice, found)),
        list(_caveats(model, found, len(part.nodes))),
    )
