"""Nodes, edges and stops in words, for the command line, the window and the report alike. None of it is escaped."""

from c2sr.lineage.values import Edge, Node, Stop
from c2sr.text import count

MEANINGS = {
    "file": "the read got what that write had put into the file",
    "pipe": "the read got what that write had put into the pipe",
    "socket": "the read got what that write had sent",
    "transfer": "one call had the kernel move the bytes",
    "exec": "the program was started with these arguments or this environment",
    "rename": "the file got this name",
    "copy": "the bytes written equal bytes read before",
    "decode": "the bytes written equal bytes read before, under their encodings",
    "influence": "run again with that input changed, the program wrote other bytes here",
    "human": "what was typed is like what had just been shown",
    "process": "the program read the one before it wrote the other; no flow is shown",
}
WEAK = ("human", "process")
STOPS = {
    "outside": "outside the recording",
    "unread": "goes no further",
    "text": "no source needed",
    "unshown": "not shown",
    "refused": "refused",
    "gap": "gap",
    "budget": "budget",
}
_SHOWN_RANGES = 3


def ranges(node: Node) -> str:
    listed = ", ".join(f"{start:,}–{end - 1:,}" for start, end in node.ranges[:_SHOWN_RANGES])
    return f"{count(node.size, 'byte')}" + f" at {listed}{', …' * (len(node.ranges) > _SHOWN_RANGES)}" * bool(listed)


def deed(node: Node) -> str:
    """Who did what, without the resource."""
    if node.process is None:
        return "the file"
    return f"{node.process} {node.pid or '?'} {'renamed it to' if node.action == 'renamed' else node.action}"


def place(node: Node) -> str:
    is_numbered = node.conversation is not None and (
        node.conversation > 1 or ":" in node.title[:5].replace("pipe:", "")
    )
    return node.title + f" #{node.conversation}" * is_numbered


def linkage(edge: Edge) -> str:
    """Such as "decode, out of TLS and gzip, into base64"."""
    ways = [
        f"{way} {' and '.join(steps)}" for way, steps in (("out of", edge.decoded), ("into", edge.encoded)) if steps
    ]
    doubt = ["weak"] if edge.linkage in WEAK else ["roughly"] * (not edge.exact)
    return ", ".join([edge.linkage, *ways, *doubt])


def stop(value: Stop) -> str:
    return f"{STOPS.get(value.reason, value.reason)}, {count(value.size, 'byte')}: {value.message}"
