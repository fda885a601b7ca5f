"""A prompt cut into the words that the `text` category counts."""

import re
from collections.abc import Iterable
from itertools import compress, count, islice

MAX_DISGUISED_WORDS = 1 << 14

_DENSE = "\u3040-\u30ff\u3400-\u9fff\U00020000-\U000323af"
# A link is one word. A stretch too long to be a word comes from a script without spaces, and is
# cut into word lengths. Punctuation and spacing go with the word before them.
_WORD = re.compile(
    rf"(https?://[!-~]+|[{_DENSE}]{{1,2}}|[^\s{_DENSE}]{{1,20}}(?![^\s{_DENSE}])"
    rf"|[^\s{_DENSE}]{{6}})[\W_]*"
)
_OPENING = re.compile(r"[\W_]*")


class Words:
    """The words of a prompt, and which of them are protected."""

    def __init__(self, text: str, unprotected: Iterable[tuple[int, int]]) -> None:
        opening = _OPENING.match(text)
        found = list(_WORD.finditer(text, opening.end() if opening else 0))
        mask = bytearray(b"\1") * len(text)
        for start, end in unprotected:
            mask[start:end] = bytes(end - start)
        self.written = [word[0] for word in found]
        # Both ends, since a tag or a quotation mark may join a word to the text before it.
        self.protected = bytes([mask[word.start()] & mask[word.end(1) - 1] for word in found])
        """One byte per word: 1 where it counts towards a leak."""

    def worth_disguising(self) -> list[int]:
        """The numbers of the words that are also looked for in disguise, protected ones first."""
        chosen = list(islice(compress(count(), self.protected), MAX_DISGUISED_WORDS))
        others = (number for number, protected in enumerate(self.protected) if not protected)
        chosen += islice(others, MAX_DISGUISED_WORDS - len(chosen))
        return sorted(chosen)
