"""Which choice a chunk belongs to, though some servers raise its `index` with every chunk."""

from typing import Any

from gateway.wire.document import Object, child, children, index

_LISTS = ("choices", "candidates", "outputs", "generations")
_SPARE_FRAMES = 4


class ChoiceNumbers:
    """Tells choices that take turns from one choice whose index only counts the chunks.

    The two look alike at the first index that the request did not ask for. The chunk after it
    decides, so the start of a stream is previewed before it is read.
    """

    def __init__(self, asked: int) -> None:
        self.previews_left = asked + _SPARE_FRAMES
        self._asked = asked
        self._surprise: int | None = None
        self._counts_chunks = False
        self._own = set(range(asked))
        self._highest = asked - 1
        self._last = 0
        self._continuing: int | None = None
        """The index of the last chunk, if that added text to a choice with another number."""

    @property
    def is_undecided(self) -> bool:
        """Whether the chunks previewed so far have to wait for another."""
        return self._surprise is not None and self.previews_left > 0

    def preview(self, data: Any) -> None:
        """Look at a frame's JSON ahead of its turn."""
        self.previews_left -= 1
        if len(found := _indexes(data)) != 1:
            return
        if self._surprise is not None:
            self._counts_chunks, self.previews_left = found[0] > self._surprise, 0
        elif found[0] >= self._asked:
            # If no chunk follows, joining is the safer reading.
            self._surprise, self._counts_chunks = found[0], True
            self.previews_left = _SPARE_FRAMES

    def read(self, node: Object, position: int, alone: bool, has_text: bool) -> int:
        """The choice of an arriving node. `alone` says that its chunk has no other."""
        given = index(node, "index", position)
        is_new = given > self._highest
        if alone and (given == self._continuing or (is_new and self._counts_chunks)):
            self._continuing = given if has_text or not is_new else None
        else:
            self._last, self._continuing = given, None
            self._own.add(given)
            # An index that starts to rise only later is joined from its second step on.
            self._counts_chunks |= is_new and alone
        self._highest = max(self._highest, given)
        return self._last

    def of(self, given: int) -> int:
        """The choice of an index that has been read."""
        return given if given in self._own else self._last


def _indexes(data: Any) -> list[int]:
    if type(data) is not dict:
        return []
    reply = child(data, "response") or data
    nodes = [node for key in _LISTS for node, _ in children(reply, (), key)]
    if "outputText" in data or "text" in data:  # On Bedrock, Titan and Cohere send no list.
        nodes = nodes or [data]
    return [index(node, "index", 0) for node in nodes]
