"""Rewrites the library's messages so that they name flags, not keyword arguments."""

from __future__ import annotations

import re

_OPTIONS = (
    "layout|blank|header|separator|encoding|row_names|skip|"
    "method|start|rank|nonempty|shrinkage|blocks|max_iter|step_size|effort|threads"
)
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# Most options are also plain words, so a bare one counts only where a message blames or offers it.
_AFTER_ADVICE = "|".join(
    f"(?<={re.escape(words)})"
    for words in ("pass ", "needs ", "raise ", "leave out ", "start or ", "fit with ")
)
_MENTION = re.compile(
    rf"""
    (?<![\w/.-])(?P<option>{_OPTIONS})=(?P<value>{_QUOTED}|\w+(?:[.+-]+\d+)*)?(?![\w/]|\.\w)
    | (?<!\w)(?:{_QUOTED})
    | (?<![\w/.-])(?P<bare>
        max_iter|step_size|row_names
        | ^(?:{_OPTIONS})(?=\ )
        | (?:{_AFTER_ADVICE})(?:{_OPTIONS})
    )(?![\w/=]|\.\w)
    """,
    re.VERBOSE,
)


def with_flags(message: str) -> str:
    """Quoted text, which may be the user's own, is left as it is."""
    return _MENTION.sub(_rewritten, message)


def _rewritten(found: re.Match[str]) -> str:
    name, value = found["option"] or found["bare"], found["value"]
    if name is None:
        return found[0]
    name = name.replace("_", "-")
    if value in (None, "True", "False"):
        return f"--no-{name}" if value == "False" else f"--{name}"
    if value[1:-1] == r"\t":
        return f"--{name} tab"
    is_quoted_word = re.fullmatch(r"""["'][\w-]+["']""", value)
    return f"--{name} {value[1:-1] if is_quoted_word else value}"
