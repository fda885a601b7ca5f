"""What the fuzzers have found."""

import pytest

from gateway.policy.loading import load
from gateway.policy.mistakes import PolicyError


@pytest.mark.parametrize("value", ["!!bool maybe", "!!int ''", "!!omap [{a: 1}, {a: 2}]"])
def test_a_tag_that_does_not_fit_its_value_is_a_policy_error(value):
    with pytest.raises(PolicyError, match="not YAML that can be read"):
        load(f"notice: {value}\nrules: []")
