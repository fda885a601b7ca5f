import pytest
from pydantic import ValidationError

from gateway.scorers.base import Finding, OptionError
from tests.support.scanning import flagged, make, scan


def test_a_match_scores_one_under_its_name_with_offsets_in_code_points():
    scorer = make("regex", patterns={"staff.code": r"SHOPTEST-(\d+)"})
    assert scorer.categories == {"staff.code"}
    assert scan(scorer, "😀é SHOPTEST-42.") == [Finding(3, 14, "staff.code", 1.0)]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("a(?=b)", "look-around"),
        ("(?<!a)b", "look-around"),
        (r"(a)\1", "backreferences"),
        ("(?P<x>a)(?P=x)", "backreferences"),
        ("a*", "empty string"),
        (r"a|\b", "empty string"),
        ("", "empty string"),
        ("(a", "missing"),
        (r"a\C", "split a character"),
        ("a\ud800", "lone surrogate"),
        ("a{5000}", "repetition"),
        ("(" * 200 + "a" + ")" * 200, "nested"),
    ],
)
def test_an_unusable_pattern_is_refused_at_its_key_and_nothing_is_logged(source, reason, capfd):
    with pytest.raises(OptionError, match=reason) as caught:
        make("regex", patterns={"good": "x", "bad": source})
    assert caught.value.key == ("patterns", "bad")
    assert capfd.readouterr().err == ""


def test_a_name_that_would_break_a_marker_is_refused():
    with pytest.raises(OptionError, match="only letters") as caught:
        make("regex", patterns={'a"b': "x"})
    assert caught.value.key == ("patterns", 'a"b')


def test_patterns_are_required():
    with pytest.raises(ValidationError, match="at least 1"):
        make("regex", patterns={})


def test_allow_takes_normalised_literals_and_regexes_for_the_whole_value():
    scorer = make("regex", patterns={"code": r"C-\d+"}, allow=["c 1", {"regex": "C-2"}])
    assert flagged(scorer, "C-1 C-2 C-12 C-23") == [("code", "C-12"), ("code", "C-23")]


@pytest.mark.parametrize("entry", [{"regex": "("}, {"regexp": "a"}, 4420794, "--", None])
def test_a_bad_allow_entry_is_one_mistake_at_its_index(entry):
    with pytest.raises(ValidationError) as caught:
        make("regex", patterns={"p": "x"}, allow=["fine", entry])
    assert [error["loc"] for error in caught.value.errors()] == [("allow", 1)]
