"""What a labelled row says is true of it."""

import json
from typing import Any, NamedTuple

from gateway.cli.rows import Row
from gateway.runtime.settings import StartError

_TRUTH = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "1,0", "positive"), True)
_TRUTH |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "0,0", "negative"), False)


class LabelledSpan(NamedTuple):
    """A span and its category, as a row labels it or as a scorer found it."""

    start: int
    end: int
    category: str


def truth(row: Row, file: str, assumed: bool | None) -> bool | list[LabelledSpan]:
    """A row's `label`, or else its `spans`, or else what is assumed."""
    label, spans = (_given(row, key) for key in ("label", "spans"))
    place = f"{file}:{row.line}"
    if label is not None:
        if (found := _TRUTH.get(str(label).strip().lower())) is None:
            raise StartError(f"{place}: the label {label!r:.40} is not true/false, yes/no or 1/0.")
        return found
    if spans is not None:
        return _marked(spans, len(row.text), place)
    if assumed is None:
        raise StartError(f"{place}: this row has no 'label' or 'spans'. Add one, or pass --assume.")
    return assumed


def _given(row: Row, key: str) -> Any:
    value = row.fields.get(key)
    return None if isinstance(value, str) and not value.strip() else value


def _marked(spans: Any, length: int, place: str) -> list[LabelledSpan]:
    try:
        marked = [
            LabelledSpan(
                int(span["start"]), int(span["end"]), str(span.get("type") or span["category"])
            )
            for span in (json.loads(spans) if isinstance(spans, str) else spans)
        ]
    except (ValueError, TypeError, KeyError):
        problem = "'spans' should be a JSON list of objects with start, end and type."
        raise StartError(f"{place}: {problem}") from None
    if not all(0 <= start < end <= length for start, end, _ in marked):
        raise StartError(f"{place}: a span lies outside the text. Offsets are code points.")
    return marked
