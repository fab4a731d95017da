"""Users' text, tidied for comparing and quoted for messages."""

import unicodedata
from collections.abc import Sequence

_INVISIBLE = dict.fromkeys([0, 0x1A, 0x200B, 0x200E, 0x200F, 0xFEFF]) | {0x2212: "-"}


def tidy(text: str) -> str:
    """The text without differences that a reader cannot see. x² and x2 stay apart."""
    text = " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())
    # A parser leaves the quotes on a field that follows ", ".
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] == '"' else text


def normalized(text: str) -> str:
    """The tidy text, in which full-width digits and the like become plain ones."""
    return tidy(unicodedata.normalize("NFKC", text))


def caseless(text: str) -> str:
    """The form in which tidy texts are compared: without letter case or a final period."""
    return text.casefold().removesuffix(".")


def quoted(text: str) -> str:
    """Short, and with control characters escaped."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Sequence[str], most: int = 5) -> str:
    return abridged([quoted(name) for name in names[:most]], len(names))


def abridged(first: Sequence[str], count: int) -> str:
    """The first few of `count` things."""
    return ", ".join(first) + f" and {count - len(first):,} more" * (count > len(first))
