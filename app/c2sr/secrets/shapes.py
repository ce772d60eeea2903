"""Secrets that show by their shape or by the name before them. In each pattern, the group that matched is the secret.

Every repetition is bounded or cannot overlap the next, so a search takes time in proportion to the text.
"""

import re
from collections.abc import Iterable, Iterator

Span = tuple[int, int]
_NAME = (
    rb"(?:pass(?:word|wd|phrase|code)?|secret|token|(?:api|access|private|master|signing|encryption)_?key"
    rb"|(?<![a-z])(?:key|pwd?|psk|auth|sig|sid|pin|otp|jwt)|_pat|sessid"
    rb"|credentials?|signature|session(?:_?id)?|cookie)(?:[_.-](?:key|id|data|value|hash|base))?"
)
_VALUE = rb"""(?!"?\$[({])(?:"((?:[^"\\\n\0]|\\.){1,4096})"|'([^'\n\0]{1,4096})'|([^\s\0"'&;,}<>]{1,4096}))"""
_STRONG_NAME = rb"(?:pass(?:word|wd|phrase)|secret|token|api[_-]?key)"
_ARMOUR = rb"[A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
SHAPES = {
    name: [re.compile(pattern, re.MULTILINE) for pattern in patterns]
    for name, patterns in {
        "private-keys": [
            rb"-----BEGIN " + _ARMOUR + rb"(?:\\n|\s){0,4}((?:[^-\0]|-(?!----)){1,65536})",
            rb"\b(AGE-SECRET-KEY-1[0-9A-Z]{58})",
        ],
        "password-hashes": [
            rb"(\$(?:[1256y]|2[abxy]|gy|apr1|argon2i?d?|scrypt|pbkdf2[\w-]{0,10})\$[\w./$=,+-]{16,400})"
        ],
        "tokens": [
            rb"\b((?:AKIA|ASIA)[A-Z0-9]{16}|gh[pousr]_\w{30,255}|github_pat_\w{30,255}|glpat-[\w-]{20,255})",
            rb"\b(xox[abprs]-[\w-]{10,255}|[sr]k[-_](?:live|test|proj|ant)[-_][\w-]{16,255}|AIza[\w-]{35})",
            rb"(?<![\w-])(eyJ[\w-]{8,4096}\.eyJ[\w-]{8,8192}\.[\w-]{0,2048})",
        ],
        "passwords": [
            rb"(?i)(?<!\bold)(?!(?-i:PWD)=/)" + _NAME + rb"""["']?[ \t]{0,8}(?:=>?|:)[ \t]{0,8}""" + _VALUE,
            rb"(?i)--[\w-]{0,30}?(?:pass(?:word|wd|phrase)?|secret|token|api-key|bearer)(?:\0([^\0]{1,4096})| "
            + _VALUE
            + rb")",
            rb"(?i)(?:\bpassword|^PASS)[ \0]" + _VALUE,
            # A whole word or line, whose value may have any punctuation.
            rb"(?i)(?:^|\0)[\w.-]{0,40}?" + _STRONG_NAME + rb"""=(?!["']|\$[({])([^\s\0]{1,4096})""",
            rb"""(?i)^[ \t]{0,16}[\w.-]{0,40}?pass(?:word|phrase): {1,8}([^\s\0"'][^\r\n\0]{0,200})""",
            # XML, a list in JSON, and the likes of define("PASSWORD", "…").
            rb"(?i)" + _STRONG_NAME + rb">([^\s<\0][^<\n\0]{0,500})</",
            rb"(?i)" + _STRONG_NAME + rb"""s?["'] ?(?:,|: ?\[) ?["']([^"'\n\0]{1,500})["'] ?[)\]]""",
            rb"^[^\s:\0]{1,200}:(?:[0-9]{2,5}|\*):[^\s:\0]{1,200}:[^\s:\0]{1,200}:([^\s:\0]{1,500})$",  # .pgpass
            rb"\bopenssl[ \0][^\n]{0,200}?(?<=[ \0])-[kK][ \0]'?([^\s'\0]{1,500})",
            rb"://[^\s/:@\0]{0,200}:([^\s/\0]{1,500})@",
            rb"(?:^|[ \0])(?:-u|--user|--proxy-user)[ =\0]?'?[^\s:'\0]{0,200}:([^\s'\0]{1,500})",
            rb"\b(?:mysql\w{0,10}|mariadb|sshpass)[ \0][^\n]{0,200}?(?<=[ \0])-p[ \0]?'?([^\s'\0]{1,500})",
        ],
        "cookies": [
            rb"(?i)\b(?:set-)?cookie:[ \t]{0,8}([^\r\n\0']{1,8192})",
            rb"(?:^|[ \0])(?:-b|--cookie)[ \0]'?([^\s'\0=]{1,200}=[^'\n\0]{1,8192})",
        ],
        "authorization": [
            rb"(?i)\b(?:proxy-)?authorization:[ \t]{0,8}(?:(?:basic|bearer|digest|token) )?([^\r\n\0']{1,8192})",
            rb"\bBearer ([\w.~+/=-]{8,8192})",
            rb"[?&]code=([\w.~%/+-]{8,4096})",  # of OAuth
        ],
        "tls-keys": [rb"\b(?:CLIENT_RANDOM|[A-Z_]{1,40}_SECRET(?:_[0-9]+)?) [0-9a-fA-F]{64} ([0-9a-fA-F]{32,128})"],
    }.items()
}
_SECRET_NAME = re.compile(rb"(?i)" + _NAME + rb"s?(?![a-z])")
_NO_SECRET = re.compile(
    rb"(?:OLD)?PWD|SSH_AUTH_SOCK|(?:XDG|DBUS|DESKTOP)_SESSION\w*|SESSION_MANAGER|\w*_(?:FILE|PATH|DIR)"
)


def spans_in(data: bytes, names: Iterable[str] = SHAPES) -> Iterator[Span]:
    for pattern in (pattern for name in names for pattern in SHAPES[name]):
        yield from (found.span(found.lastindex or 0) for found in pattern.finditer(data))


def is_secret_variable(name: bytes) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _NO_SECRET.fullmatch(name)


def merged(spans: Iterable[Span]) -> list[Span]:
    found: list[Span] = []
    for start, end in sorted(spans):
        if found and start <= found[-1][1]:
            found[-1] = found[-1][0], max(found[-1][1], end)
        else:
            found.append((start, end))
    return found
