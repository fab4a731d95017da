"""Numbers as people type them: with either decimal mark, grouped thousands, a currency or a percent sign."""

import math
import re


def _digits_pattern(point: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return re.compile(rf"(?:(?:{grouped}|\d+)(?:[{point}]\d*)?|[{point}]\d+)(?:e[+-]?\d+)?", re.ASCII)


_DIGITS = {".": _digits_pattern(".", ","), ",": _digits_pattern(",", r"\.")}
_CURRENCY = r"(?:(?:us|[acr])?\$|[€£¥₹₩₽]|usd|eur|gbp|chf)"
_AMOUNT = re.compile(rf"([+-]?) ?{_CURRENCY}? ?([+-]?)([\d.,](?:[\d.,'’ e+-]*[\d.])?) ?(%|{_CURRENCY})?")


def number_readings(text: str) -> dict[str, float]:
    """For each decimal mark under which the lower-case text is a number, that number."""
    owed = text.startswith("(") and text.endswith(")")  # as accountants write a negative amount
    match = _AMOUNT.fullmatch(text[1:-1].strip() if owed else text)
    if not match or (match[1] and match[2]):
        return {}
    digits, sign = match[3], -1 if owed or "-" in match[1] + match[2] else 1
    sizes = {
        mark: float(re.sub(rf"[^\de+{mark}-]", "", digits).replace(",", "."))
        for mark, pattern in _DIGITS.items()
        if pattern.fullmatch(digits)
    }
    return {mark: sign * size / (100 if match[4] == "%" else 1) for mark, size in sizes.items() if math.isfinite(size)}


def number_text(value: float) -> str:
    """With every digit, and no decimals for a whole number."""
    return repr(value + 0.0).removesuffix(".0")
