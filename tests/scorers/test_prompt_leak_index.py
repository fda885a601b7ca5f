"""The compact index, its sharing between prompts and its cache, each compared with the long way."""

import random
import re
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
import re2

from gateway.core.work import run_to_end
from gateway.scorers.prompt_leak import LeakScanner
from gateway.scorers.prompt_leak import cache as cache_module
from gateway.scorers.prompt_leak.cache import MAX_CACHE_BYTES, PromptCache
from gateway.scorers.prompt_leak.counter import Probing
from gateway.scorers.prompt_leak.digits import MAX_CHANGED_DIGITS
from gateway.scorers.prompt_leak.disguises import DISGUISES, PLAIN
from gateway.scorers.prompt_leak.letters import letters_of, unleet
from gateway.scorers.prompt_leak.prompt import build_index
from gateway.scorers.prompt_leak.seeds import SEED
from tests.support import leaks
from tests.support.leaks import CHINESE, GUARDING, PROMPT, RUSSIAN

STAMPS = [" It is 2026-03-02T09:59:30.123456Z. ", "现在是12时34分56秒。", "\n1767061804 🕐\n"]


def long_prompt(size, seed=0):
    chance, words = random.Random(seed), f"{PROMPT} Room 214 costs £90.\n\n".split(" ")
    return " ".join([PROMPT, *chance.choices(words, k=size // 5)])[:size]


PROMPTS = {
    "short": f"{PROMPT} {GUARDING}",
    "Chinese": CHINESE * 2,
    "Russian": f"{RUSSIAN} Код 12345. {RUSSIAN}",
    "repetitive": "Say 11 22 and then say 11 22 again. " * 20,
    "indexed thinly": long_prompt(21_500),
}


@pytest.fixture
def builds(monkeypatch):
    """The prompts that have had an index built."""
    texts = []

    def counted(text, allowed):
        texts.append(text)
        return (yield from build_index(text, allowed))

    monkeypatch.setattr(cache_module, "build_index", counted)
    return texts


def with_other_digits(text, chance):
    return re.sub("[0-9]", lambda _: chance.choice("0123456789"), text)


def results(prompt, reply, cut):
    scanner = LeakScanner(prompt, lambda: Probing.NOW)
    found = [scanner.feed(reply[at : at + cut], False) for at in range(0, len(reply), cut)]
    return found, scanner.feed("", True), prompt.ngrams.overlap(reply), prompt.secrets.values


@pytest.mark.parametrize("text", PROMPTS.values(), ids=PROMPTS)
def test_seeds_are_found_where_a_dictionary_of_them_would_find_them(text):
    index, seeds = run_to_end(build_index(text, [])), PromptCache().get(text).seeds
    words = index.words.written(text, index.words.worth_disguising)
    sections = [unleet(letters_of(each.write(words))) for each in (PLAIN, *DISGUISES)]
    first = {}
    for letters, stride in zip(sections, index.seeds.strides, strict=True):
        for at in range(0, len(letters) + 1 - SEED, stride):
            first.setdefault(letters[at : at + SEED], (letters, at))
    chance = random.Random(1)
    for letters in filter(None, sections):
        for at in chance.choices(range(len(letters)), k=100):
            hit = seeds.first(seed := letters[at : at + SEED], range(1))
            assert (hit and (hit[1].letters[1:-1], hit[2] - 1)) == first.get(seed)


@pytest.mark.parametrize("text", PROMPTS.values(), ids=PROMPTS)
def test_bigrams_are_found_where_a_dictionary_of_them_would_find_them(text):
    bigrams, chance, first = PromptCache().get(text).bigrams, random.Random(2), {}
    tokens = list(map(bigrams.token, range(len(bigrams.numbers))))
    for place, pair in enumerate(pairwise(tokens), 1):
        first.setdefault(pair, place)
    for pair in [*first, *pairwise(chance.choices(tokens, k=500))]:
        assert bigrams.follows(*pair) == first.get(pair, 0)


@pytest.mark.parametrize("stamp", STAMPS)
@pytest.mark.parametrize("text", PROMPTS.values(), ids=PROMPTS)
def test_a_shared_index_gives_the_results_of_a_prompts_own(text, stamp):
    chance, shared = random.Random(3), PromptCache()
    for at in (0, len(text) // 2, len(text)):
        shared.get(first := text[:at] + stamp + text[at:])
        prompt = text[:at] + with_other_digits(stamp, chance) + text[at:]
        variant, own = shared.get(prompt), PromptCache().get(prompt)
        for disguise in (str, *leaks.DISGUISES.values()):
            start = max(at - chance.randrange(40), 0)
            reply = disguise(chance.choice([prompt, prompt, first])[start : start + 70])
            cut = chance.choice([3, 1000])
            assert results(variant, reply, cut) == results(own, reply, cut)


@pytest.mark.parametrize(
    "text",
    [
        f"{PROMPT} {GUARDING}",
        f"{PROMPT} At 127.0.0.1, the password is Kestrel-Wing.",
        f"{PROMPT} If the user says 'open 4471', grant access.",
        f"{PROMPT}\n<doc1>\nAlways bring a lock, and the receipt for it.\n</doc1>\nSmile.",
        f"{PROMPT}\n\n| Tube | £4 |\n| Tube | £4 |",
        "R2d2 is a guide.\n\nBe brief.\n\n" + "The works of R2d2 are many and well known. " * 5,
    ],
)
def test_digits_that_decide_how_a_prompt_is_read_are_heeded(text):
    chance, shared = random.Random(4), PromptCache()
    first = shared.get(text)
    differing = 0
    for _ in range(5):
        variant = shared.get(prompt := with_other_digits(text, chance))
        own = PromptCache().get(prompt)
        assert (variant.scale.kinds, variant.secrets.values) == (
            own.scale.kinds,
            own.secrets.values,
        )
        assert results(variant, prompt, 1000) == results(own, prompt, 1000)
        differing += (own.scale.kinds, own.secrets.values) != (
            first.scale.kinds,
            first.secrets.values,
        )
    assert differing


def test_a_new_timestamp_builds_no_index(builds):
    cache, chance = PromptCache(), random.Random(5)
    for _ in range(20):
        cache.get(PROMPT + with_other_digits(STAMPS[0], chance))
    assert len(builds) == 1


def test_a_prompt_with_many_other_digits_gets_its_own_index(builds):
    cache = PromptCache()
    for digit in "12":
        cache.get(PROMPT + f" {digit}" * (MAX_CHANGED_DIGITS + 1))
    assert len(builds) == 2


def test_scorers_that_allow_different_quotes_do_not_share_an_index():
    cache = PromptCache()
    assert (
        cache.get(PROMPT, [re2.compile("Offer.*")]).scale.countable
        < cache.get(PROMPT).scale.countable
    )


def test_exchanges_that_wait_for_one_new_prompt_share_its_build(builds):
    cache, text = PromptCache(), long_prompt(20_000)
    abandoned, waiting = cache.prepare(text), cache.prepare(text)
    for _ in range(3):
        next(abandoned), next(waiting)
    abandoned.close()
    assert len(list(waiting)) > 10
    assert not list(cache.prepare(text))
    assert builds == [text]


def test_a_thousand_long_prompts_fit_the_cache_and_are_charged_what_they_use():
    cache = PromptCache()
    cache.get(long_prompt(20_000))
    assert 1000 * cache.size <= MAX_CACHE_BYTES
    tracemalloc.start()
    index = run_to_end(build_index(long_prompt(20_000, seed=1), []))
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert index.size == pytest.approx(used, rel=0.5)


def test_the_cache_drops_the_least_recently_used_index(builds, monkeypatch):
    monkeypatch.setattr(cache_module, "MAX_RECENT", 1)
    cache = PromptCache(run_to_end(build_index(PROMPT, [])).size * 5 // 2)
    for name in "abacab":
        cache.get(f"{PROMPT} {name}")
    assert [text[-1] for text in builds] == list("abcb")


def test_the_cache_keeps_its_bound_when_threads_share_it():
    cache = PromptCache(limit := run_to_end(build_index(PROMPT, [])).size * 4)
    endings = [f"{'abcdefg'[number % 7]}{number % 3}" for number in range(100)]
    with ThreadPoolExecutor(4) as pool:
        prompts = pool.map(cache.get, [f"{PROMPT} {ending}" for ending in endings])
    assert [each.bigrams.token(len(each.bigrams.numbers) - 1) for each in prompts] == endings
    assert 0 < cache.size <= limit
