"""The report is written about purchases. For a shop with another goal, this changes the words."""

import re

from cartcast.config import Goal

_WORDS = {
    "buyer": "converting visitor",
    "buyers": "converting visitors",
    "buy": "convert",
    "buys": "converts",
    "buying": "converting",
    "bought": "converted",
}
# Not within a style's or a command's name.
_WORD = re.compile(rf"(?<![\w./`])(a )?(purchases?|{'|'.join(_WORDS)})\b", re.I)


def reworded(goal: Goal | None, text: str) -> str:
    if goal is None:
        return text
    words = _WORDS | {"purchase": goal.word, "purchases": goal.plural or f"{goal.word}s"}

    def replacement(found: re.Match[str]) -> str:
        word = words[found[2].lower()]
        new = ("an " if word[0] in "aeiou" else "a ") * bool(found[1]) + word
        return new[0].upper() + new[1:] if found[0][0].isupper() else new

    return _WORD.sub(replacement, text)
