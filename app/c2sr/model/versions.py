"""The versions that a path held."""

from typing import NamedTuple

from c2sr.model.content import Content, Range
from c2sr.model.contents import held
from c2sr.model.entities import Resource
from c2sr.model.history import History, Origin
from c2sr.model.model import Model
from c2sr.model.tree import Node


class PathVersion(NamedTuple):
    since: int  # the event from which the path led to it
    event: int  # that made it
    origin: Origin
    history: History

    def content(self) -> Content:
        return self.history.at(self.event)

    def written(self) -> list[Range]:
        return self.history.written(self.event)


def path_versions(model: Model, resource: Resource) -> list[PathVersion]:
    """Of every file that the path led to. What became of one after it left the path is no version of the path."""
    last_use: dict[Node | None, int] = {node: e.id for e in resource.events for node in (e.node, e.source_node)}
    final = held(model, resource)
    versions: dict[tuple[Node, int], PathVersion] = {}
    earliest, seen = 0, set()
    for met, node in resource.nodes:
        if node.history is None or node in seen:
            continue
        seen.add(node)
        stays = final is not None and not final.gone and final.node is node
        for version in node.history.versions:
            if stays or version.event <= last_use.get(node, met):
                since = max(version.event, met if earliest else 0)
                versions.setdefault(
                    (node, version.event), PathVersion(since, version.event, version.origin, node.history)
                )
        earliest = earliest or met
    return sorted(versions.values(), key=lambda version: version.since)
