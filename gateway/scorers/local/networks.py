"""A transformer that gives a vector for each token, run by ONNX Runtime or by torch."""

import json
from collections.abc import Sequence
from typing import Any, Literal

from gateway.scorers.base import Failure
from gateway.scorers.extras import require
from gateway.scorers.local.hub import Device, ModelSource
from gateway.scorers.local.tokens import Ids, ModelTokenizer, padded
from gateway.scorers.local.torch_models import fetch_weights, load, load_tokenizer, torch_device

type Runtime = Literal["auto", "onnx", "torch"]
type Network = OnnxNetwork | TorchNetwork

ONNX_MODULES = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")
_GRAPHS = ("onnx/model.onnx", "model.onnx")
_GPU = "CUDAExecutionProvider"
_LONGEST_INPUT = 512


class OnnxNetwork:
    """A model's ONNX graph, with its tokenizer and its `config.json`."""

    def __init__(self, source: ModelSource, device: Device) -> None:
        require("embeddings", *ONNX_MODULES)
        import onnxruntime
        from tokenizers import Tokenizer

        no_gpu = Failure(
            "device is cuda, but that needs a GPU and onnxruntime-gpu. Use cpu or auto"
        )
        gpu = device != "cpu" and _GPU in onnxruntime.get_available_providers()
        if device == "cuda" and not gpu:
            raise no_gpu
        self.config = json.loads(source.first("config.json").read_bytes())
        limit = min(self.config.get("max_position_embeddings") or _LONGEST_INPUT, _LONGEST_INPUT)
        vocabulary = source.first("tokenizer.json", "onnx/tokenizer.json")
        self.tokens = ModelTokenizer(Tokenizer.from_file(str(vocabulary)), limit)
        graph = source.first(*_GRAPHS, advice=". Name an ONNX build")
        settings = onnxruntime.SessionOptions()
        # Idle threads would spin, on cores that the proxy needs.
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers = [*([_GPU] if gpu else []), "CPUExecutionProvider"]
        self._session = onnxruntime.InferenceSession(str(graph), settings, providers=providers)
        if device == "cuda" and _GPU not in self._session.get_providers():
            raise no_gpu

    def run(self, batch: Sequence[Ids]) -> list[Any]:
        """Return an array for each input, with a row for each of its tokens."""
        import numpy as np

        pad = self.config.get("pad_token_id") or 0
        ids, mask = (np.array(rows, dtype=np.int64) for rows in padded(batch, pad))
        known = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        inputs = {wanted.name: known[wanted.name] for wanted in self._session.get_inputs()}
        return _unpadded(self._session.run(None, inputs)[0], batch)


class TorchNetwork:
    """A model's safetensors weights as a class of transformers, with its tokenizer and config."""

    def __init__(self, source: ModelSource, device: Device, auto_class: str, kind: str) -> None:
        self._device, folder = torch_device(device), fetch_weights(source)
        self._model = load(source, folder, auto_class, kind).to(self._device)
        self.config = self._model.config.to_dict()
        self.tokens = load_tokenizer(source, folder, self._model.config)

    def run(self, batch: Sequence[Ids]) -> list[Any]:
        """Return an array for each input, with a row for each of its tokens."""
        import torch

        pad = self.config.get("pad_token_id") or 0
        with torch.inference_mode():
            ids, mask = (torch.as_tensor(rows, device=self._device) for rows in padded(batch, pad))
            output = self._model(input_ids=ids, attention_mask=mask)[0]
            return _unpadded(output.cpu().numpy(), batch)


def _unpadded(output: Any, batch: Sequence[Ids]) -> list[Any]:
    import numpy as np

    if output.ndim != 3:
        raise Failure("the model's first output is not a vector for each token")
    if not np.isfinite(output).all():
        raise Failure("the model gave a number that is not finite")
    return [rows[: len(ids)] for rows, ids in zip(output, batch, strict=True)]


def require_runtime(runtime: Runtime) -> None:
    """Raise `Failure` with the install command if this machine cannot provide the runtime."""
    if runtime == "onnx" or (runtime == "auto" and _has_onnx_runtime()):
        require("embeddings", *ONNX_MODULES)
    else:
        require("transformers", "torch", "transformers")


def _has_onnx_runtime() -> bool:
    try:
        require("embeddings", *ONNX_MODULES)
    except Failure:
        return False
    return True


def open_network(
    source: ModelSource, runtime: Runtime, device: Device, auto_class: str, kind: str
) -> Network:
    """Load a model. `auto` takes ONNX if ONNX Runtime is installed and the model has a graph."""
    if runtime == "onnx" or (
        runtime == "auto" and _has_onnx_runtime() and any(map(source.file, _GRAPHS))
    ):
        return OnnxNetwork(source, device)
    return TorchNetwork(source, device, auto_class, kind)
