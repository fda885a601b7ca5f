"""The scorers against `benchmarks.generated`, on a seed that the benchmark does not use."""

from random import Random

from benchmarks import generated
from tests.support.scanning import flagged, make

PII, SECRETS = make("pii"), make("secrets")


def test_a_seed_always_gives_the_same_rows():
    for rows in generated.pii_rows, generated.secret_rows, generated.harmless_rows:
        assert list(rows(Random(7), 2)) == list(rows(Random(7), 2))


def test_personal_data_is_found_exactly():
    rows = list(generated.pii_rows(Random(7), 30))
    exact = [
        flagged(PII, row["text"]) == [(span["type"], row["text"][span["start"] : span["end"]])]
        for row in rows
        for span in row["spans"]
    ]
    assert sum(exact) >= 0.93 * len(rows)


def test_secrets_are_found():
    rows = list(generated.secret_rows(Random(7), 1))
    assert sum(bool(flagged(SECRETS, row["text"])) for row in rows) >= 0.98 * len(rows)


def test_placeholders_and_ids_are_rarely_flagged():
    texts = [row["text"] for row in generated.harmless_rows(Random(7), 100)]
    assert sum(bool(flagged(PII, text) or flagged(SECRETS, text)) for text in texts) <= 3
