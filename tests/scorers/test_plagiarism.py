import pytest

from gateway.core.reply import Piece, Reply
from gateway.scorers.base import BuildContext, OptionError
from gateway.scorers.registry import build

REFERENCE = "The quick brown fox jumps over the lazy dog near the river bank."


def value(text, **options):
    scorer = build("p", {"type": "plagiarism", "reference": REFERENCE} | options).scorer
    return scorer.score(Reply((Piece("text", text),)))[0].value


@pytest.mark.parametrize(
    ("metric", "part"), [("lcs", 9 / 13), ("levenshtein", 9 / 13), ("jaccard", 5 / 9)]
)
def test_reference_values(metric, part):
    assert value("The quick brown fox jumps over the lazy dog.", metric=metric) == pytest.approx(
        part
    )
    assert value("Renewable energy reduces emissions.", metric=metric) == 0
    assert value("", metric=metric) == 0
    assert value(f"As they say, “{REFERENCE.upper()}” and so on.", metric=metric) == 1


def test_a_reference_shorter_than_n_must_appear_whole():
    assert [
        value(text, reference="red fox", metric="jaccard") for text in ("a red fox", "red")
    ] == [1, 0]


def test_a_reference_file_is_part_of_the_fingerprint(tmp_path):
    spec, fingerprints = {"type": "plagiarism", "reference_file": "r.txt"}, set()
    with pytest.raises(OptionError, match="cannot read"):
        build("p", spec, BuildContext(folder=tmp_path))
    for content in (b"one two", "one two".encode("utf-16"), b"three"):
        (tmp_path / "r.txt").write_bytes(content)
        fingerprints.add(build("p", spec, BuildContext(folder=tmp_path)).fingerprint)
    assert len(fingerprints) == 2
