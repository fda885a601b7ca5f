"""A frozen sentence encoder, run by ONNX Runtime."""

import json
from collections.abc import Sequence
from typing import Any, Literal

from gateway.scorers.base import Failure
from gateway.scorers.extras import require
from gateway.scorers.local.hub import Device, ModelSource
from gateway.scorers.local.runner import Runner, shared
from gateway.scorers.local.tokens import Ids, ModelTokenizer, padded

type Pooling = Literal["mean", "cls"]

MINILM = "Xenova/all-MiniLM-L6-v2"
PINNED = {MINILM: "751bff37182d3f1213fa05d7196b954e230abad9"}
MODULES = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")
_GPU = "CUDAExecutionProvider"
_LONGEST_INPUT = 512


class Encoder:
    """A loaded encoder. `infer` gives a vector of length 1 for each input."""

    def __init__(self, source: ModelSource, pooling: Pooling, device: Device) -> None:
        require("embeddings", *MODULES)
        import onnxruntime
        from tokenizers import Tokenizer

        no_gpu = Failure(
            "device is cuda, but that needs a GPU and onnxruntime-gpu. Use cpu or auto"
        )
        gpu = device != "cpu" and _GPU in onnxruntime.get_available_providers()
        if device == "cuda" and not gpu:
            raise no_gpu
        config = json.loads(source.first("config.json").read_bytes())
        limit = min(config.get("max_position_embeddings") or _LONGEST_INPUT, _LONGEST_INPUT)
        self.tokens = ModelTokenizer(
            Tokenizer.from_file(str(source.first("tokenizer.json"))), limit
        )
        graph = source.first("onnx/model.onnx", "model.onnx", advice=". Name an ONNX build")
        settings = onnxruntime.SessionOptions()
        # Idle threads would spin, on cores that the proxy needs.
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers = [*([_GPU] if gpu else []), "CPUExecutionProvider"]
        self._session = onnxruntime.InferenceSession(str(graph), settings, providers=providers)
        if device == "cuda" and _GPU not in self._session.get_providers():
            raise no_gpu
        self._pad = config.get("pad_token_id") or 0
        self._pooling = pooling
        self.width = len(self.infer([self.tokens.marked(self.tokens.ids("Warming up."))])[0])

    def infer(self, batch: Sequence[Ids]) -> list[Any]:
        import numpy as np

        ids, mask = (np.array(rows, dtype=np.int64) for rows in padded(batch, self._pad))
        known = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        inputs = {wanted.name: known[wanted.name] for wanted in self._session.get_inputs()}
        states = self._session.run(None, inputs)[0]
        if states.ndim != 3:
            raise Failure("the encoder's first output is not a vector for each token")
        pooled = states[:, 0] if self._pooling == "cls" else (states * mask[..., None]).sum(axis=1)
        return list((pooled / np.linalg.norm(pooled, axis=1, keepdims=True)).astype(np.float32))


def encoder(source: ModelSource, pooling: Pooling, device: Device) -> Runner[Encoder]:
    return shared(source.name, Encoder, source, pooling, device)


def declared_pooling(source: ModelSource) -> Pooling:
    """The pooling that sentence-transformers recorded, or else the mean, as most use."""
    path = source.file("1_Pooling/config.json")
    config = json.loads(path.read_bytes()) if path else {}
    cls = config.get("pooling_mode_cls_token") or config.get("pooling_mode") == "cls"
    return "cls" if cls else "mean"
