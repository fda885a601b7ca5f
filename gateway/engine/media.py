"""A reply's images, audio and video, kept only where a rule's scorer reads them."""

import binascii
from collections.abc import Iterable
from dataclasses import dataclass, field

from gateway.core.limits import Limits, PastLimit
from gateway.core.reply import Media, Piece
from gateway.policy.policy import Rule
from gateway.wire.content import Attachment, Source

_URL_SAFE = bytes.maketrans(b"-_", b"+/")


@dataclass(slots=True, eq=False)
class File:
    """One image, audio or video file, whose parts may come in several frames."""

    source: Source
    media: Media
    mime: str
    parts: list[bytes] = field(default_factory=list)
    error: str | None = None
    elsewhere: bool = False
    """The reply only names the file, by a URL or an id."""

    def as_piece(self) -> Piece:
        self.parts = [b"".join(self.parts)]
        source, data = self.source, self.parts[0]
        return Piece(source.key, "", source.channel, self.media, source.tool, data, self.mime)


class Files:
    """The files of one response."""

    def __init__(self, rules: Iterable[Rule], limits: Limits) -> None:
        self.wanted = {media for rule in rules for media in rule.scorer.scorer.accepts} - {"text"}
        self.size = 0
        self._limits = limits
        self._files: dict[str, File] = {}

    def add(self, attachment: Attachment) -> None:
        """Raises `PastLimit` for too many."""
        source, media, mime, data = attachment
        if media not in self.wanted or (source.repeats_request):
            return
        if len(self._files) >= self._limits.pieces:
            raise PastLimit("its number of files", self._limits, "pieces")
        file = self._files.setdefault(source.key, File(source, media, mime))
        if data is None:
            file.elsewhere = True
            return
        try:
            data = _decode(data) if isinstance(data, str) else data
        except ValueError:
            file.error = f"the reply's {media} is not valid base64"
            return
        if self.size + len(data) > self._limits.media_bytes:
            file.error = str(PastLimit(f"the reply's {media}", self._limits, "media_bytes"))
        elif not file.error:
            file.parts.append(data)
            self.size += len(data)

    def distinct(self) -> list[File]:
        """Closing events repeat what a stream has already sent."""
        found: dict[object, File] = {}
        for file in self._files.values():
            place = (file.source.choice, file.source.channel, file.source.tool)
            found.setdefault((place, file.media, file.error, file.as_piece().data), file)
        return list(found.values())


def _decode(text: str) -> bytes:
    plain = text.encode("ascii").translate(_URL_SAFE, b"\r\n ").rstrip(b"=")
    return binascii.a2b_base64(plain + b"=" * (-len(plain) % 4), strict_mode=True)
