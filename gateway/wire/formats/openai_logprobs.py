"""Log probabilities, whose tokens spell the text a second time."""

import codecs
from collections.abc import Iterable
from dataclasses import replace

from gateway.wire.content import DerivedField, FrameContent, Source, Text
from gateway.wire.document import Object, Path, children, string


class LogprobReader:
    """Reads logprob tokens as pieces of their own, since they can run ahead of their text."""

    def __init__(self, text: Source, blank: list[object] | None = None) -> None:
        self._chosen = replace(text, key=f"{text.key}.logprobs", kind="spelling")
        self._others = replace(self._chosen, key=f"{self._chosen.key}.top", json=False)
        self._blank = blank
        self.is_open = False
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def read(self, chosen: str, others: Iterable[str], path: Path, out: FrameContent) -> None:
        """Read the next tokens of a text, and the alternatives that the model passed over."""
        out.derived.append(DerivedField(path, self._blank, self._chosen.choice))
        self.is_open = True
        listed = "".join(f"{token}\n\n" for token in others)
        for source, text in ((self._chosen, chosen), (self._others, listed)):
            if text:
                out.items.append(Text(source, text, path, lambda _: self._blank))

    def read_entries(self, node: Object, at: Path, out: FrameContent) -> None:
        """Read a `logprobs` list of objects with `token`, `bytes` and `top_logprobs`."""
        if entries := [entry for entry, _ in children(node, at, "logprobs")]:
            del node["logprobs"]
            others = (other for e in entries for other, _ in children(e, (), "top_logprobs"))
            chosen = "".join(spelling(entry, self._decoder) for entry in entries)
            self.read(chosen, (string(o, "token") for o in others), (*at, "logprobs"), out)

    def end(self, out: FrameContent) -> None:
        if self.is_open:
            out.end(self._chosen)
            out.end(self._others)
        self.is_open = False


def spelling(entry: Object, decoder: codecs.IncrementalDecoder) -> str:
    """A token's text. A token may be part of a character, and then only its bytes spell it."""
    try:
        if type(entry.get("bytes")) is list and entry["bytes"]:
            return decoder.decode(bytes(entry["bytes"]))
    except (TypeError, ValueError):
        pass
    return string(entry, "token")
