"""A frozen sentence encoder."""

import json
from collections.abc import Sequence
from typing import Any, Literal

from gateway.scorers.local.hub import Device, ModelSource
from gateway.scorers.local.networks import ONNX_MODULES, Runtime, open_network
from gateway.scorers.local.runner import Runner, shared
from gateway.scorers.local.tokens import Ids

type Pooling = Literal["mean", "cls"]

MINILM = "Xenova/all-MiniLM-L6-v2"
PINNED = {MINILM: "751bff37182d3f1213fa05d7196b954e230abad9"}
MODULES = ONNX_MODULES


class Encoder:
    """A loaded encoder. `infer` gives a vector of length 1 for each input."""

    def __init__(
        self, source: ModelSource, pooling: Pooling, device: Device, runtime: Runtime = "onnx"
    ) -> None:
        self._network = open_network(source, runtime, device, "AutoModel", "sentence encoder")
        self.tokens = self._network.tokens
        self._pooling = pooling
        self.width = len(self.infer([self.tokens.marked(self.tokens.ids("Warming up."))])[0])

    def infer(self, batch: Sequence[Ids]) -> list[Any]:
        import numpy as np

        states = self._network.run(batch)
        pooled = np.stack([s[0] if self._pooling == "cls" else s.sum(axis=0) for s in states])
        return list((pooled / np.linalg.norm(pooled, axis=1, keepdims=True)).astype(np.float32))


def encoder(source: ModelSource, pooling: Pooling, device: Device) -> Runner[Encoder]:
    return shared(source.name, Encoder, source, pooling, device)


def declared_pooling(source: ModelSource) -> Pooling:
    """The pooling that sentence-transformers recorded, or else the mean, as most use."""
    path = source.file("1_Pooling/config.json")
    config = json.loads(path.read_bytes()) if path else {}
    cls = config.get("pooling_mode_cls_token") or config.get("pooling_mode") == "cls"
    return "cls" if cls else "mean"
