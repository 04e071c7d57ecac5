"""Labels as JSON. A tuple is a list, and a date is an object such as {"date": "2020-01-31"}."""

from __future__ import annotations

import datetime
import json
from collections.abc import Sequence
from typing import Any

import numpy as np


def encoded(labels: Sequence[Any]) -> bytes:
    return json.dumps(list(labels), default=_plain).encode()


def _plain(label: object) -> object:
    if isinstance(label, np.integer | np.float32):
        return label.item()
    if isinstance(label, np.datetime64):
        return {"datetime64": str(label)}
    if isinstance(label, datetime.datetime):
        # pandas' subclass has nanoseconds.
        kind = "timestamp" if getattr(label, "nanosecond", 0) else "datetime"
        return {kind: label.isoformat(), "zone": getattr(label.tzinfo, "key", None)}
    if isinstance(label, datetime.date):
        return {"date": label.isoformat()}
    raise TypeError(
        "only labels that are strings, numbers, dates or tuples of them can be saved, and one is "
        f"{label!r}; convert them to strings, or pickle the model"
    )


def decoded(text: bytes) -> Any:
    labels = json.loads(text)
    if not isinstance(labels, list):
        raise ValueError("its labels are not a list")
    return _hashable(labels)


def _hashable(label: Any) -> Any:
    match label:
        case list():
            return tuple(map(_hashable, label))
        case {"date": text}:
            return datetime.date.fromisoformat(text)
        case {"datetime64": text}:
            return np.datetime64(text)
        case {"datetime": text, "zone": zone}:
            return _in_zone(datetime.datetime.fromisoformat(text), zone)
        case {"timestamp": text, "zone": zone}:
            import pandas as pd

            return _in_zone(pd.Timestamp(text), zone)
    return label


def _in_zone(moment: datetime.datetime, zone: str | None) -> datetime.datetime:
    from zoneinfo import ZoneInfo

    return moment if zone is None else moment.astimezone(ZoneInfo(zone))
