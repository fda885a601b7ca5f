"""The engine, through the `regex` scorer and with RE2's own search as the reference."""

import base64
import random
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import pytest
import re2
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gateway.core.conversation import Conversation
from gateway.scorers.patterns import compiled
from gateway.scorers.patterns.native import ANYWHERE, matcher
from gateway.scorers.patterns.pattern import Pattern
from gateway.scorers.patterns.syntax import nullable, parse
from tests.support import fakes
from tests.support.scanning import held, make, scan

ATOMS = [
    r"a",
    r"b",
    r"a",
    r"b",
    r".",
    r"\w",
    r"\s",
    r"[^a]",
    r"é",
    r"\pL",
    r"[[:upper:]]",
    r"[]a]",
    r"\x61",
    r"\141",
    r"\Qa.\E",
    r"{",
    r"\n",
    r"\b",
    r"\B",
    r"^",
    r"$",
    r"\A",
    r"\z",
]
REPEATS = ["*", "+", "?", "*?", "+?", "??", "{2}", "{1,3}", "{2,}", "{0,2}?", "{0}"]
GROUPS = ["(", "(?:", "(?i:", "(?s:", "(?m:", "(?U:", "((?i)"]

regexes = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.one_of(
        st.lists(inner, min_size=2, max_size=3).map("".join),
        st.lists(inner, min_size=2, max_size=3).map("|".join),
        st.builds("{}{})".format, st.sampled_from(GROUPS), inner),
        st.builds("(?:{}){}".format, inner, st.sampled_from(REPEATS)),
    ),
    max_leaves=8,
).filter(lambda source: not nullable(parse(source)))
texts = st.text("aaabbA é😀\n.{]\0", max_size=30)
cuts = st.lists(st.integers(0, 9), min_size=1, max_size=5).filter(any)


def spans(source, text, sizes):
    return [(f.start, f.end) for f in scan(make("regex", patterns={"p": source}), text, sizes)]


def reference(source, text):
    return [match.span() for match in re2.finditer(source, text)]


@settings(max_examples=300)
@given(regexes, texts, cuts)
def test_any_pattern_finds_what_re2_finds_however_the_text_is_cut(source, text, sizes):
    expected = reference(source, text)
    assert spans(source, text, [1]) == spans(source, text, sizes) == expected
    assert spans(source, text, [100]) == expected


@settings(max_examples=200)
@given(regexes, texts, cuts)
def test_the_sweep_finds_what_re2_finds(source, text, sizes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiled, "SWEEP_AFTER_MATCHES", 0)
        patch.setattr(compiled, "SWEEP_OVER_BYTES", 0)
        assert spans(source, text, sizes) == reference(source, text)


@given(st.lists(regexes, min_size=2, max_size=4), texts, cuts)
def test_patterns_do_not_hide_each_other(sources, text, sizes):
    assume(text)
    scorer = make("regex", patterns={str(i): source for i, source in enumerate(sources)})
    found = [(f.category, f.start, f.end) for f in scan(scorer, text, sizes)]
    expected = [(str(i), *span) for i, s in enumerate(sources) for span in reference(s, text)]
    assert sorted(found) == expected


BUILDERS = [
    getattr(fakes, name)
    for name in (
        *("openai_key", "anthropic_key", "github_token", "aws_key_id", "private_key", "jwt"),
        *("email", "phone", "card", "ssn", "iban"),
    )
]
FILLER = [
    *" \n.-_:@\"'\0\ufffd7a",
    *(r"\n", "call ", "card ", "token=", "password: ", "Bearer ", "db://u:", "日本語 😀" * 30),
    *("81.2.69.142", "word " * 250, fakes.key_marker("BEGIN"), "+44 "),
]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(BUILDERS + FILLER), max_size=12), st.integers(0, 99), cuts)
def test_built_in_findings_do_not_depend_on_the_cut(parts, seed, sizes):
    rng = random.Random(seed)
    text = "".join(part(rng) if callable(part) else part for part in parts)
    for scorer in make("pii"), make("secrets"):
        assert scan(scorer, text, sizes) == scan(scorer, text, [1]) == scan(scorer, text)


cached_matcher = lru_cache(1)(matcher)


def assert_same_as_one_search(patterns, text, rng):
    """Compares the set's shortcuts with a plain search for all of its patterns."""
    one_search = cached_matcher("|".join([*(m.partial_source for m in patterns.members), r"\z"]))
    for _ in range(8):
        start = rng.randint(0, len(text))
        data = text[: start + rng.randint(0, rng.choice([12, 90, 400]))].encode()
        at, size = len(text[:start].encode()), len(data)
        assert patterns.first_partial(data, at, size) == one_search(ANYWHERE, data, at, size)[0]
        for final in False, True:
            worth = patterns.worth_searching(data, at, final)
            for index, member in enumerate(patterns.members):
                assert index in worth or member.search(data, at, final) == ([], size)


@settings(max_examples=60)
@given(st.lists(regexes, min_size=1, max_size=4), texts, st.integers(0, 99))
def test_shortcuts_for_any_patterns_change_no_result(sources, text, seed):
    patterns = compiled.PatternSet(tuple(Pattern("p", source) for source in sources))
    assert_same_as_one_search(patterns, text, random.Random(seed))
    assert_same_as_one_search(patterns, "-" * 150 + text * 8, random.Random(seed))


@pytest.mark.parametrize("kind", ["pii", "secrets"])
def test_shortcuts_for_built_in_patterns_change_no_result(kind):
    rng, patterns = random.Random(5), make(kind)._folded
    noise = [
        lambda rng: base64.b64encode(rng.randbytes(rng.randrange(120))).decode(),
        lambda rng: rng.randbytes(rng.randrange(60)).hex(),
        lambda rng: "".join(rng.choices("0123456789 ", k=rng.randrange(60))),
        lambda rng: "the café’s key is here, at ana dot no. "[rng.randrange(30) :],
    ]
    for _ in range(60):
        parts = rng.choices(BUILDERS + FILLER + noise * 4, k=8)
        text = "".join(part(rng) if callable(part) else part[:60] for part in parts)
        assert_same_as_one_search(patterns, text, rng)


@pytest.mark.parametrize(
    ("source", "text", "tail"),
    [
        (r"SHOP-\d+", "Use SHO", "SHO"),
        (r"SHOP-\d+", "Use SHOP-12", "SHOP-12"),
        (r"SHOP-\d+", "Use SHOP-12 now", ""),
        (r"\bcat\b", "a concat", ""),
        (r"^Dear", "My Dea", ""),
        (r"end$", "the end", "end"),
        (r"(?s)<a>.*?</a>", "<a>x</a> and so on", ""),
        (r"(?s)<a>.*</a>", "so <a>x</a> on", "<a>x</a> on"),
    ],
)
def test_only_what_could_still_match_is_held(source, text, tail):
    assert held(make("regex", patterns={"p": source}), text) == tail


def test_prose_is_held_by_less_than_five_characters_on_average():
    prose = (
        "Thanks for getting in touch. Your order left our warehouse on 3 March, and should arrive "
        "within 5 working days. If it doesn't, reset your password and open the tracking page."
    )
    scanners = [make(kind).scanner(Conversation()) for kind in ("pii", "secrets")]
    lags = []
    for end in range(4, len(prose), 4):
        for scanner in scanners:
            scanner.feed(prose[end - 4 : end], False)
        lags.append(end - min(scanner.settled for scanner in scanners))
    assert sum(lags) / len(lags) < 5


def test_the_start_of_the_text_is_not_found_again_after_old_text_is_dropped():
    assert spans(r"^é+x|\bq", "éx" * 3000 + " q", [7]) == [(0, 2), (6001, 6002)]


@pytest.fixture
def bytes_searched(monkeypatch):
    """Counts the text offered to RE2, which bounds its work without a clock."""
    sizes = []

    def counting(source, real=compiled.matcher):
        match = real(source)

        def counted(anchor, text, start, end):
            sizes.append(end - start)
            return match(anchor, text, start, end)

        return counted

    monkeypatch.setattr(compiled, "matcher", counting)
    yield sizes
    compiled.compile_pattern.cache_clear()
    compiled.compile_set.cache_clear()


@pytest.mark.parametrize(
    ("source", "unit", "matches"),
    [("c+", "c", 1), ("(c+)+d", "c", 0), ("c.*d|c", "c", 30_000), ("e.*d|c", "ec", 30_000)],
)
def test_work_is_linear_on_repetitive_text_in_tiny_chunks(bytes_searched, source, unit, matches):
    text = unit * 30_000
    assert len(spans(source, text, [3])) == matches
    assert 0 < sum(bytes_searched) < 300 * len(text)


def test_scanners_of_one_scorer_run_on_several_threads():
    scorer, rng = make("pii"), random.Random(0)
    replies = [" and ".join(fakes.email(rng) for _ in range(40)) for _ in range(6)]
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(lambda text: scan(scorer, text, [3]), replies))
    assert found == [scan(scorer, text) for text in replies]
