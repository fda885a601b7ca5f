"""A configured scorer says which of the three kinds it is."""

import pytest

from gateway.scorers import registry


@pytest.mark.parametrize(
    ("spec", "kind"),
    [
        ({"type": "pii"}, "span"),
        ({"type": "refusal"}, "whole_text"),
        ({"type": "hf_classifier", "model": "some/model"}, "slow"),
    ],
)
def test_only_the_attribute_for_its_kind_holds_the_scorer(spec, kind):
    configured = registry.build("mine", spec)
    held = {"span": configured.span, "whole_text": configured.whole_text, "slow": configured.slow}
    assert held.pop(kind) is configured.scorer
    assert list(held.values()) == [None, None]
