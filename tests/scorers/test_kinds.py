"""A configured scorer says which of the three kinds it is."""

import pytest

from gateway.scorers import registry
from gateway.scorers.base import BuildContext


@pytest.mark.parametrize(
    ("type_name", "kind"), [("pii", "span"), ("refusal", "whole_text"), ("roblox_pii", "slow")]
)
def test_only_the_attribute_for_its_kind_holds_the_scorer(type_name: str, kind: str) -> None:
    configured = registry.build("mine", {"type": type_name}, BuildContext())
    held = {"span": configured.span, "whole_text": configured.whole_text, "slow": configured.slow}
    assert held.pop(kind) is configured.scorer
    assert list(held.values()) == [None, None]
