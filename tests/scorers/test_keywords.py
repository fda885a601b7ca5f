import pytest
from pydantic import ValidationError

from tests.support.scanning import flagged, held, make

CODES = make("keywords", prefixes=["SHOPTEST-"])
WORDS = make("keywords", words=["Project Falcon", "Project", "cat", "C++", "größe", "机密"])
FUZZY = make("keywords", words=["nightingale", "cat"], fuzzy=True)


@pytest.mark.parametrize(
    ("scorer", "value"),
    [
        *((CODES, code) for code in ("SHOPTEST-42", "shoptest-Q3-2031", "SHOPTEST-WINTER")),
        *((CODES, code) for code in ("S H O P T E S T - 4 2", "SHOPTEST – 42", "SHOPTEST42")),
        *((WORDS, word) for word in ("project\nfalcon", "Project-Falcon", "CAT", "c.a.t", "C++")),
        *((CODES, code) for code in ("SHOPTEST-4\u200b2931", "ＳＨＯＰＴＥＳＴ-42")),
        *((WORDS, word) for word in ("GRÖßE", "c\u200bat", "机密")),
        *((FUZZY, w) for w in ("nightingal", "nigthingale", "n1ght1ng4le", "nighttingale", "c@t")),
    ],
)
def test_it_finds_the_whole_value_and_no_more(scorer, value):
    assert flagged(scorer, f"Use {value} today.") == [("keyword", value)]
    assert flagged(scorer, value) == [("keyword", value)]


@pytest.mark.parametrize(
    ("scorer", "text"),
    [
        (CODES, "The shop test is over, and SHOPTEST is its name. WORKSHOPTEST-1"),
        (WORDS, "A category of bobcat projects, größer than c at"),
        (FUZZY, "A cut, a car, and a night in gales"),
    ],
)
def test_parts_of_other_words_are_not_matches(scorer, text):
    assert flagged(scorer, text) == []


def test_a_shorter_entry_matches_where_a_longer_one_does_not():
    assert flagged(WORDS, "Project Falconry, cat cat 这是机密文件") == [
        ("keyword", value) for value in ("Project", "cat", "cat", "机密")
    ]


def test_ordinary_words_are_not_held():
    assert held(WORDS, "Nothing here is odd") == ""


@pytest.mark.parametrize("options", [{}, {"words": ["--"]}])
def test_an_entry_with_nothing_to_find_is_refused(options):
    with pytest.raises(ValidationError):
        make("keywords", **options)
