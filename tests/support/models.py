"""Small public models, and replies to give them."""

from importlib.util import find_spec

import pytest

from gateway.core.conversation import Conversation, Turn
from gateway.core.reply import Piece, Reply
from gateway.scorers.base import Failure
from gateway.scorers.local.encoder import MINILM, MODULES, PINNED
from gateway.scorers.local.hub import ModelSource

ENCODER = ModelSource(MINILM, PINNED[MINILM])
SENTIMENT = ModelSource(
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "714eb0fa89d2f80546fda750413ed43d93601a13",
)
IMAGENET = ModelSource("microsoft/resnet-50", "34c2154c194f829b11125337b98c8f5f9965ff19")


def need_encoder(*more_modules):
    """The encoder's folder in the cache. It skips the test where that cannot be had."""
    modules = (*MODULES, *more_modules)
    return _need(ENCODER, modules, "onnx/model.onnx", "tokenizer.json")


def need_classifier(source):
    """The `hf_classifier` entry for a model. It skips the test where that cannot be had."""
    _need(source, ("torch", "transformers", "PIL"), "model.safetensors")
    return {"type": "hf_classifier", "model": source.name, "revision": source.revision}


def need_torch_model(name, revision):
    """The model's folder in the cache. It skips the test where that cannot be had."""
    return _need(ModelSource(name, revision), ("torch", "transformers"), "model.safetensors")


def _need(source, modules, *files):
    if missing := [module for module in modules if not find_spec(module)]:
        pytest.skip(f"needs {', '.join(missing)}")
    try:
        for file in files:
            source.first(file)
        return source.first("config.json").parent
    except Failure as error:
        pytest.skip(str(error))


def reply_of(text, prompt=""):
    return Reply((Piece("text", text),), Conversation((Turn("user", prompt),) if prompt else ()))
