"""Keeping passwords and tokens out of records."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import unquote

from observers.sources import is_ours

NOTIFY_VARIABLE = "ROLLBOOK_NOTIFY"
MARK = "[redacted]"
_SHORTEST_SECRET = 6
_SECRET_WORD = (
    r"(?:password|passwd|passphrase|secret|token|credentials?"
    r"|(?:api|access|secret|private|auth)[_-]?key)"
)
_SECRET_NAME = re.compile(rf"(?:{_SECRET_WORD}|(?-i:_KEY|_PASS|_PWD|_PAT))$", re.IGNORECASE)
_URL_USER = re.compile(r"(?<=://)[^\s/\"'<>]{1,1000}(?=@)")
_ASSIGNED = re.compile(
    rf"""(?ix) ( {_SECRET_WORD} ["']? [ \t]{{0,8}} [:=] [ \t]{{0,8}} )
    (?: (["']) [^\s"']{{{_SHORTEST_SECRET},}} \2        # password = "correct-horse"
      | (?=[\w+/=~-]{{0,40}}\d) [\w+/=~-]{{8,}} (?![\w.(\[]) )   # TOKEN=a1b2c3d4, but not code
    """
)
_KNOWN_SHAPES = re.compile(
    r"""(?x) \b (?: gh[pousr]_[A-Za-z0-9]{30,} | github_pat_\w{30,} | glpat-[\w-]{20,}
      | hf_[A-Za-z0-9]{30,} | sk-[\w-]{20,} | xox[abprs]-[\w-]{10,} | (?:AKIA|ASIA)[A-Z0-9]{16}
      | AIza[\w-]{35} | eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]{10,} )
    | (?<=Bearer[ ]) [\w.~+/=-]{16,}
    | -----BEGIN[A-Z ]{1,20}PRIVATE[ ]KEY----- [\w\s+/=:,]* (?:-----END[A-Z ]{1,30}-----)?
    """
)


def _holds_secret(name: str, value: str) -> bool:
    """A name such as SORT_KEY is a weak sign, which a plain short word outweighs."""
    plain_word = value.isalpha() and len(value) < 16 and not re.search(_SECRET_WORD, name, re.I)
    return bool(_SECRET_NAME.search(name)) and not (plain_word and name.endswith("_KEY"))


class Redactor:
    """Removes the secrets that this process can know of, and text that is shaped like one."""

    def __init__(self, urls: Iterable[str] = (), secrets: Iterable[str] = ()) -> None:
        known = {value for name, value in os.environ.items() if _holds_secret(name, value)}
        known |= {*secrets, *os.environ.get(NOTIFY_VARIABLE, "").split()}
        for text in (*urls, *os.environ.values()):
            for user in _URL_USER.findall(text):
                password = user.partition(":")[2]
                known |= {password, unquote(password)}
        long_enough = (secret for secret in known if len(secret) >= _SHORTEST_SECRET)
        self._known = sorted(long_enough, key=len, reverse=True)

    def text(self, text: str) -> str:
        for secret in self._known:
            text = text.replace(secret, MARK)
        text = _URL_USER.sub(lambda user: user[0] if user[0] == "git" else MARK, text)
        text = _KNOWN_SHAPES.sub(MARK, text)
        return _ASSIGNED.sub(lambda hit: f"{hit[1]}{hit[2] or ''}{MARK}{hit[2] or ''}", text)

    def file(self, data: bytes) -> bytes:
        """Redact a text file, and leave every other byte as it is."""
        return self.text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def config(self, config: dict[str, Any]) -> dict[str, Any]:
        """Redact a config, except the names of what ran, without which it cannot be resumed."""
        redacted = self.value(config)
        for section in ("algo", "env"):
            if isinstance(config.get(section), dict) and "name" in config[section]:
                redacted[section]["name"] = config[section]["name"]
        return redacted

    def source(self, name: str, data: bytes) -> bytes:
        """Redact a source file of the user's. Ours hold no secret, and must stay runnable."""
        return data if is_ours(name) else self.file(data)

    def value(self, value: Any, name: str = "") -> Any:
        """Redact every string in nested data, and whole strings under a name such as `token`."""
        if isinstance(value, Mapping):
            return {key: self.value(each, str(key)) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(each, name) for each in value]
        if isinstance(value, str):
            return MARK if value and _SECRET_NAME.search(name) else self.text(value)
        return value
