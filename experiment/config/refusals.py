"""pydantic's errors, in the words in which bad input is refused."""

from pydantic import ValidationError
from pydantic_core import ErrorDetails

_SECTION = "must be a section with keys of its own"
_PLAIN_WORDS = {
    "tuple_type": "must be a list, such as [64,64]",
    "model_type": _SECTION,
    "dict_type": _SECTION,
    "string_type": "must be text",
}


def first_error(failure: ValidationError) -> ErrorDetails:
    """A misspelt key comes first, since it is often the cause of the others."""
    return min(failure.errors(), key=lambda error: not is_unknown_key(error))


def is_unknown_key(error: ErrorDetails) -> bool:
    return error["type"] == "extra_forbidden"


def worded(error: ErrorDetails, key: str, origin: str = "") -> str:
    """What is wrong with the value of `key`, which may be empty for a rule over several keys."""
    if error["type"] == "missing":
        return f"{key} is missing."
    if is_unknown_key(error):
        return f"There is no key {key}{origin}."
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    message = _PLAIN_WORDS.get(error["type"], message)
    message += "" if message.endswith((".", "?")) else "."
    if not key or message.startswith(key):
        return message
    got = "" if isinstance(error["input"], dict) else f" It is {error['input']!r:.200}{origin}."
    return f"{key}{' ' if message.startswith('must') else ': '}{message}{got}"


def explained(failure: ValidationError, section: str) -> str:
    """For a small model whose keys the user has given under `section`."""
    error = first_error(failure)
    return worded(error, ".".join([section, *map(str, error["loc"][:1])]))
