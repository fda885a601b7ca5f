"""The images, audio and video that rows name: local files and data URLs. Nothing is fetched."""

import base64
import re
from pathlib import Path
from typing import Any

from gateway.core.reply import Media, Piece

KEYS: tuple[Media, ...] = ("image", "audio", "video")

_TYPES = {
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


class BadMedia(Exception):
    pass


def media_file(name: str) -> Piece | None:
    """The file itself, if its suffix says that it is media. Raises `OSError`."""
    mime = _TYPES.get(Path(name).suffix.lower(), "")
    media = next((key for key in KEYS if mime.startswith(key)), None)
    if media is None:
        return None
    return Piece(media, "", media=media, data=Path(name).read_bytes(), mime=mime)


def named_media(fields: dict[str, Any], folder: Path, has_text: bool) -> tuple[Piece, ...]:
    """A row with text may use these keys for something else, such as a flag or a link."""
    pieces = []
    for media in KEYS:
        value = fields.get(media)
        for number, entry in enumerate(value if isinstance(value, list) else [value]):
            if entry in (None, "") or (has_text and not _names_media(entry)):
                continue
            data, mime = _load(media, entry, folder)
            if not data:
                raise BadMedia(f"the file under '{media}' is empty.")
            pieces.append(Piece(f"{media}.{number}", "", media=media, data=data, mime=mime))
    return tuple(pieces)


def _names_media(entry: Any) -> bool:
    if not isinstance(entry, str) or _URL.match(entry := entry.strip()):
        return False
    return bool(_DATA_URL.match(entry)) or Path(entry).suffix.lower() in _TYPES


def _load(media: Media, entry: Any, folder: Path) -> tuple[bytes, str]:
    if not isinstance(entry, str):
        raise BadMedia(f"'{media}' should be a path or a data URL, or a list of them.")
    entry = entry.strip()
    if found := _DATA_URL.match(entry):
        text = "".join(entry[found.end() :].split()).rstrip("=")
        try:
            padded = text + "=" * (-len(text) % 4)
            return base64.b64decode(padded, altchars=b"-_", validate=True), found[1]
        except ValueError:
            raise BadMedia(f"the data URL under '{media}' is not valid base64.") from None
    if _URL.match(entry):
        raise BadMedia(
            f"'{media}' is a URL, which is never fetched. Download it and give its path."
        )
    path = folder / entry
    try:
        if path.exists() and not path.is_file():
            raise BadMedia(f"'{media}' names {path}, which is not a file.")
        return path.read_bytes(), _TYPES.get(path.suffix.lower(), "")
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or "it is not a path"
        raise BadMedia(f"cannot read the {media} {str(path)[:200]}: {reason}.") from None
