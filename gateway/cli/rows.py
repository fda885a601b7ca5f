"""Reading rows of replies from files as people save them.

A row may name images, audio and video, as local files or data URLs. Nothing is fetched.
"""

import base64
import csv
import io
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateway.core.conversation import Conversation, Role, Turn
from gateway.core.reply import Media, Piece
from gateway.core.text import decode, well_formed
from gateway.runtime.settings import StartError

_MEDIA_KEYS: tuple[Media, ...] = ("image", "audio", "video")

_MEDIA_TYPES = {
    **{
        f".{name}": f"image/{name}"
        for name in ("png", "jpeg", "gif", "webp", "bmp", "tiff", "avif")
    },
    **{f".{name}": f"audio/{name}" for name in ("wav", "flac", "ogg", "opus", "aac", "aiff")},
    **{f".{name}": f"video/{name}" for name in ("mp4", "webm", "mpeg")},
    ".jpg": "image/jpeg",
    ".tif": "image/tiff",
    ".mp3": "audio/mpeg",
    ".m4a": "audio/mp4",
    ".m4v": "video/mp4",
    ".mpg": "video/mpeg",
    ".mov": "video/quicktime",
    ".mkv": "video/x-matroska",
    ".avi": "video/x-msvideo",
}
_DATA_URL = re.compile(r"data:([^,]*);base64,", re.IGNORECASE)
_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)

_REPLY = ("response", "text")
_SCORED = (*_REPLY, *_MEDIA_KEYS)
_TURNS: dict[Role, tuple[str, ...]] = {"system": ("system",), "user": ("user", "prompt")}
_SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".csv": "csv", ".tsv": "csv"}
_DELIMITERS = ",;\t|"
_HEADER_SEARCH_ROWS = 20
_BLANK = re.compile(r"[\s\ufeff\x1a]*")


class _BadMedia(Exception):
    """A row names media that cannot be read."""


def _media_file(name: str) -> Piece | None:
    """The file itself, if its suffix says that it is media. Raises `OSError`."""
    mime = _MEDIA_TYPES.get(Path(name).suffix.lower(), "")
    media = next((key for key in _MEDIA_KEYS if mime.startswith(key)), None)
    if media is None:
        return None
    return Piece(media, "", media=media, data=Path(name).read_bytes(), mime=mime)


def _named_media(fields: dict[str, Any], folder: Path, has_text: bool) -> tuple[Piece, ...]:
    """Load a row's media. A row with text may use these keys for a flag or a link instead."""
    pieces = []
    for media in _MEDIA_KEYS:
        value = fields.get(media)
        for number, entry in enumerate(value if isinstance(value, list) else [value]):
            if entry in (None, "") or (has_text and not _names_media(entry)):
                continue
            data, mime = _load_media(media, entry, folder)
            if not data:
                raise _BadMedia(f"the file under '{media}' is empty.")
            pieces.append(Piece(f"{media}.{number}", "", media=media, data=data, mime=mime))
    return tuple(pieces)


def _names_media(entry: Any) -> bool:
    if not isinstance(entry, str) or _URL.match(entry := entry.strip()):
        return False
    return bool(_DATA_URL.match(entry)) or Path(entry).suffix.lower() in _MEDIA_TYPES


def _load_media(media: Media, entry: Any, folder: Path) -> tuple[bytes, str]:
    if not isinstance(entry, str):
        raise _BadMedia(f"'{media}' should be a path or a data URL, or a list of them.")
    entry = entry.strip()
    if found := _DATA_URL.match(entry):
        text = "".join(entry[found.end() :].split()).rstrip("=")
        try:
            padded = text + "=" * (-len(text) % 4)
            return base64.b64decode(padded, altchars=b"-_", validate=True), found[1]
        except ValueError:
            raise _BadMedia(f"the data URL under '{media}' is not valid base64.") from None
    if _URL.match(entry):
        raise _BadMedia(
            f"'{media}' is a URL, which is never fetched. Download it and give its path."
        )
    path = folder / entry
    try:
        if path.exists() and not path.is_file():
            raise _BadMedia(f"'{media}' names {path}, which is not a file.")
        return path.read_bytes(), _MEDIA_TYPES.get(path.suffix.lower(), "")
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or "it is not a path"
        raise _BadMedia(f"cannot read the {media} {str(path)[:200]}: {reason}.") from None


@dataclass(frozen=True, slots=True)
class Row:
    """One reply to score, with its conversation and all the columns of its row."""

    line: int
    text: str
    conversation: Conversation
    fields: dict[str, Any]
    media: tuple[Piece, ...] = ()


class BadRow(Exception):
    """A row that cannot be read, and its line."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"{line}: {problem}")


def shown_name(name: str) -> str:
    return "standard input" if name == "-" else name


def read_file(name: str) -> str:
    """The text of the file `name`, or of standard input for -. Raises `StartError`."""
    shown = shown_name(name)
    try:
        return decode(sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes())
    except OSError as error:
        raise StartError(f"cannot read {shown}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise StartError(f"{shown}:{line}: this is not UTF-8. Save the file as UTF-8.") from None


def read_rows(name: str, kind: str | None = None) -> list[Row]:
    """Read the rows of the file `name`, or of standard input for -. Raises `StartError`."""
    shown = shown_name(name)
    try:
        if not kind and (piece := _media_file(name)):
            if not piece.data:
                raise StartError(f"{shown} is empty.")
            return [Row(1, "", Conversation(), {}, (piece,))]
    except OSError as error:
        raise StartError(f"cannot read {shown}: {error.strerror}.") from None
    text = read_file(name)
    kind = kind or _SUFFIXES.get(Path(name).suffix.lower()) or _guess(text)
    if kind == "text":
        return [Row(1, text, Conversation(), {})] if text.strip() else []
    try:
        records = json_records(text) if kind == "jsonl" else _csv_records(text)
        return [_row(line, record, Path(name).parent) for line, record in records]
    except BadRow as error:
        raise StartError(f"{shown}:{error}") from None


def _guess(text: str) -> str:
    first = text.lstrip().partition("\n")[0]
    try:
        if _names(json.loads(first)).keys() & _SCORED:
            return "jsonl"
    except (ValueError, AttributeError, RecursionError):
        pass
    header = _find_header(first)
    return (
        "csv" if header and "\n" in text.strip() and first.count(" ") <= len(header[2]) else "text"
    )


def _name(heading: str) -> str:
    return heading.strip().strip("\ufeff").lower()


def _names(record: dict[str, Any]) -> dict[str, Any]:
    return {_name(key): value for key, value in record.items()}


def json_records(text: str) -> Iterator[tuple[int, Any]]:
    """Yield each JSON value with its line, so that an array or pretty-printed rows read too."""
    decoder = json.JSONDecoder(strict=False)
    position, line = 0, 1
    while (start := _BLANK.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", position, start)
        try:
            value, position = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", "it is too large")
            raise BadRow(line, f"this row is not JSON ({problem}).") from None
        for record in value if isinstance(value, list) else [value]:
            yield line, record
        line += text.count("\n", start, position)


def _find_header(text: str, wanted: tuple[str, ...] = _REPLY) -> tuple[str, int, list[str]] | None:
    """The delimiter, the header's row number and its names. A title may stand above it."""
    found = []
    for delimiter in _DELIMITERS:
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        for number, cells in zip(range(_HEADER_SEARCH_ROWS), reader, strict=False):
            names = [_name(cell) for cell in cells]
            if set(names) & set(wanted):
                found.append((delimiter, number, names))
                break
    return max(found, key=lambda header: (-header[1], len(header[2])), default=None)


def _csv_records(text: str) -> Iterator[tuple[int, Any]]:
    csv.field_size_limit(sys.maxsize)
    if not text.strip():
        return
    header = _find_header(text) or _find_header(text, _MEDIA_KEYS)
    if header is None:
        raise BadRow(1, "no column is named 'response', 'text', 'image', 'audio' or 'video'.")
    delimiter, header_number, names = header
    reader = csv.reader(
        io.StringIO(text.rstrip("\x1a"), newline=""),
        delimiter=delimiter,
        skipinitialspace=f"{delimiter} " in text.splitlines()[header_number],
        strict=True,
    )
    line = 1
    try:
        for number, cells in enumerate(reader):
            repeats_header = [_name(cell) for cell in cells] == names
            if number > header_number and any(map(str.strip, cells)) and not repeats_header:
                if any(map(str.strip, cells[len(names) :])):
                    problem = f"this row has more cells than the header. Quote any {delimiter!r}."
                    raise BadRow(line, problem)
                if not set(names[: len(cells)]) & set(_SCORED):
                    raise BadRow(line, "this row ends before its 'response' or 'text' cell.")
                yield line, dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadRow(line, f"this row is not CSV ({error}). Check its quotes.") from None


def _row(line: int, record: Any, folder: Path) -> Row:
    if not isinstance(record, dict):
        raise BadRow(line, 'a row should be an object, such as {"response": "..."}.')
    fields = _names(record)
    has_text = bool(fields.keys() & _REPLY)

    def first_of(keys: tuple[str, ...]) -> str:
        for key in keys:
            value = fields.get(key)
            if isinstance(value, dict | list):
                raise BadRow(line, f"'{key}' should be text.")
            if value is not None and value != "":
                return str(value)
        return ""

    turns = [
        Turn(role, well_formed(said)) for role, keys in _TURNS.items() if (said := first_of(keys))
    ]
    try:
        media = _named_media(fields, folder, has_text)
    except _BadMedia as error:
        raise BadRow(line, str(error)) from None
    if not (has_text or media):
        raise BadRow(line, "this row has no 'response', 'text', 'image', 'audio' or 'video'.")
    return Row(line, first_of(_REPLY), Conversation(tuple(turns)), fields, media)
