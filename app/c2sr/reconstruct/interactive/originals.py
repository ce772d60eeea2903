"""What an edit starts from."""

from typing import NamedTuple

from c2sr.model.content import Content
from c2sr.reconstruct.interactive.http_text import body_of
from c2sr.reconstruct.interactive.interaction import MAX_EDIT_BYTES
from c2sr.reconstruct.interactive.variation import Variation
from c2sr.text import decode, encode


class Original(NamedTuple):
    title: str
    name: int | str  # as `Interaction` takes it
    forms: dict[str, bytes | None]  # by the field of `Interaction`, the handiest first; None if unknown or too large


def _whole(content: Content | None) -> bytes | None:
    return content.read() if content and content.complete and content.size <= MAX_EDIT_BYTES else None


def original_of(variation: Variation, subject: int | str) -> Original:
    """Of the file at a path as the task first found it, or of a response."""
    if isinstance(subject, str) and subject.startswith("/"):
        staged = variation.staging.by_path.get(path := variation.staging.real_path(encode(subject)))
        variation.edit_file(decode(path), b"")  # which refuses what cannot be edited
        return Original(f"the file {decode(path)}", decode(path), {"files": _whole(staged.content) if staged else b""})
    response = variation.responses.find(subject)
    whole = _whole(response.whole)
    body = body_of(whole, response.at) if whole is not None and response.at is not None else None
    return Original(response.title, subject, {**({} if body is None else {"bodies": body}), "responses": whole})
