"""Periods of dates that are written as text, such as "1Y" or "7 days"."""

import re

YEAR = 365.25  # days, on average in any four years from 1901 to 2099
_DAYS = {
    ("Y", "y", "year"): YEAR,
    ("Q", "quarter"): YEAR / 4,
    ("M", "month"): YEAR / 12,
    ("W", "w", "week"): 7.0,
    ("D", "d", "day"): 1.0,
    ("H", "h", "hour"): 1 / 24,
    ("min", "minute"): 1 / 1440,
    ("s", "second"): 1 / 86400,
}
_UNITS = {name: days for names, days in _DAYS.items() for name in (*names, f"{names[-1]}s")}


def period_in_days(text: str) -> float:
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)?\s*([A-Za-z]+)\s*", text)
    if not (match and match[2] in _UNITS and float(match[1] or 1) > 0):
        raise ValueError(
            f'period= takes a number, or for dates a length such as "1Y", "6M", "1W", "1D", "12h" '
            f'or "30min", and not {text!r}'
        )
    return float(match[1] or 1) * _UNITS[match[2]]
