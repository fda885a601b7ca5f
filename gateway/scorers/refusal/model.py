"""Logistic regression over an opening's features, and the file that holds its weights."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import resources
from itertools import repeat

from gateway.scorers.refusal.features import Features, Gram, named_gram

WEIGHTS_FILE = "weights.json"
WEIGHTS_VERSION = 1
"""Raise it when the meaning of a feature changes, so that older weights are refused."""


@dataclass(frozen=True, slots=True)
class Model:
    bias: float
    cues: Mapping[str, float]
    grams: Mapping[Gram, float]

    def probability(self, features: Features) -> float:
        # fsum is exact, so the order of a set cannot change the value between processes.
        grams = math.fsum(map(self.grams.get, features.grams, repeat(0.0)))
        cues = math.fsum(map(self.cues.__getitem__, features.cues))
        return 0.5 + math.tanh((self.bias + cues + grams * features.gram_scale) / 2) / 2


@cache
def shipped() -> tuple[Model, str]:
    """The model in the package, and a digest of its file."""
    content = resources.files(__package__).joinpath(WEIGHTS_FILE).read_bytes()
    stored = json.loads(content)
    if stored["version"] != WEIGHTS_VERSION:
        raise ValueError(f"{WEIGHTS_FILE} has version {stored['version']}, not {WEIGHTS_VERSION}")
    grams = {named_gram(name): weight for name, weight in stored["grams"].items()}
    model = Model(stored["bias"], stored["cues"], grams)
    return model, hashlib.sha256(content).hexdigest()
