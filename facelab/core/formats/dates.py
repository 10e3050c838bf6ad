"""Dates as spreadsheets save them. Whether the day or the month comes first is told by a whole column."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta

from facelab.core.formats.tables import name_key

_HEADINGS = ("date", "scan_date", "date_of_scan", "capture_date", "acquisition_date", "session_date", "visit_date")
_YEAR_LAST = re.compile(r"\d\d?\s*([./-])\s*\d\d?\s*\1\s*(\d\d|\d{4})(?!\d)")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)

Readings = tuple[datetime | None, datetime | None]
"""A date if the day comes first, and if the month does. They differ only if it is ambiguous; None for no date."""


def date_heading(headings: Iterable[str]) -> str | None:
    """Which of a table's columns, or of a scan's attributes, says when the scan was made."""
    keys = {name_key(heading): heading for heading in headings}
    return next((keys[key] for key in _HEADINGS if key in keys), None)


def read_dates(column: Iterable[str]) -> Mapping[str, Readings]:
    """The readings of each text. If some can be read in one order only, and none only in the other, all are."""
    found = {text: (_parse(text, day_first=True), _parse(text, day_first=False)) for text in set(column)}
    orders = {int(by_day is None) for by_day, by_month in found.values() if (by_day is None) != (by_month is None)}
    if len(orders) == 1:
        return {text: (both[min(orders)],) * 2 for text, both in found.items()}
    return {text: (by_day or by_month, by_month or by_day) for text, (by_day, by_month) in found.items()}


def iso_text(date: datetime) -> str:
    return date.isoformat(" ").removesuffix(" 00:00:00")


def _parse(text: str, day_first: bool) -> datetime | None:
    from dateutil.parser import parse

    text = re.sub(r"[年月]\s*", "-", text.strip().lstrip("'")[:60]).replace("日", "")
    if re.fullmatch(r"[2-6]\d{4}([.,]\d+)?", text):  # a cell that lost its format shows the days since the epoch
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(86_400 * float(text.replace(",", "."))))
    if numeric := _YEAR_LAST.match(text):
        first, second, year = re.findall(r"\d+", numeric[0])
        # Only countries that put the day first write it with points.
        day, month = (first, second) if day_first or numeric[1] == "." else (second, first)
        if not 1 <= int(month) <= 12:
            return None
        text = f"{month}/{day}/{year}{text[numeric.end() :]}"
    elif not re.search(r"\d{4}|\d\d\W+[a-z]{3}|[a-z]{3}\W+\d", text, re.IGNORECASE) or re.fullmatch(r"\d{5,7}", text):
        return None
    with suppress(ValueError, OverflowError):
        date = parse(text, default=datetime(1, 1, 1), ignoretz=True)
        return date if date.year > 1900 else None
    return None
