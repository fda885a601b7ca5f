"""Text and image classifiers, run by transformers. No code or pickle of a model's is ever run."""

import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gateway.scorers.base import Failure
from gateway.scorers.extras import require
from gateway.scorers.local.hub import Device, ModelSource
from gateway.scorers.local.tokens import Ids, ModelTokenizer, padded

_TOKENIZER_FILES = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
_VOCABULARIES = (
    *("vocab.txt", "vocab.json", "merges.txt"),
    *("sentencepiece.bpe.model", "spiece.model", "spm.model", "tokenizer.model"),
)
_SAFE = {"local_files_only": True, "trust_remote_code": False}
_LONGEST_INPUT = 8192
_USUAL_INPUT = 512
_MOST_PIXELS = 50_000_000


def torch_device(device: Device) -> str:
    require("transformers", "torch", "transformers")
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        raise Failure("device is cuda, but torch finds no GPU. Use cpu or auto")
    return "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"


def load(source: ModelSource, folder: Path, class_name: str, kind: str) -> Any:
    """The model in `folder`, as that class of transformers. An error says it is not a `kind`."""
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    model, report = getattr(transformers, class_name).from_pretrained(
        folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **_SAFE
    )
    # transformers would fill missing weights at random, and the scores would mean nothing.
    if report["missing_keys"]:
        raise Failure(f"{source.name} is not a {kind}: it lacks some weights")
    return model.eval()


def load_tokenizer(source: ModelSource, folder: Path, config: Any) -> ModelTokenizer:
    from transformers import AutoTokenizer

    for name in _TOKENIZER_FILES:
        source.file(name)
    if not source.file("tokenizer.json") and not any([*map(source.file, _VOCABULARIES)]):
        raise Failure(f"{source.name} has no tokenizer.json or vocabulary")
    tokenizer = AutoTokenizer.from_pretrained(folder, **_SAFE)
    # RoBERTa's family keeps two positions for itself.
    positions = getattr(config, "max_position_embeddings", None) or _USUAL_INPUT
    positions -= 2 if "roberta" in config.model_type else 0
    limit = min(tokenizer.model_max_length, positions, _LONGEST_INPUT)
    return ModelTokenizer(tokenizer.backend_tokenizer, limit)


class Classifier:
    """A loaded classifier. `infer` gives each input's logits, in the order of `labels`."""

    def __init__(self, source: ModelSource, device: Device, auto_class: str) -> None:
        self._device, self._folder = torch_device(device), fetch_weights(source)
        self._model = load(source, self._folder, auto_class, "trained classifier").to(self._device)
        self._config = self._model.config
        self.labels = [str(label) for _, label in sorted(self._config.id2label.items())]
        self.exclusive = (
            len(self.labels) > 1 and self._config.problem_type != "multi_label_classification"
        )
        """Exactly one label is true of each input, so the logits take a softmax."""

    def _logits(self, **inputs: Any) -> list[list[float]]:
        import torch

        with torch.inference_mode():
            tensors = {k: torch.as_tensor(v, device=self._device) for k, v in inputs.items()}
            logits: list[list[float]] = self._model(**tensors).logits.tolist()
        return logits


class TextClassifier(Classifier):
    """A classifier of token ids."""

    def __init__(self, source: ModelSource, device: Device) -> None:
        super().__init__(source, device, "AutoModelForSequenceClassification")
        self.tokens = load_tokenizer(source, self._folder, self._config)
        self._pad = getattr(self._config, "pad_token_id", None)
        self.infer([self.tokens.marked(self.tokens.ids("Warming up."))])

    def infer(self, batch: Sequence[Ids]) -> list[list[float]]:
        if self._pad is None and len(batch) > 1:
            return [self.infer([ids])[0] for ids in batch]
        ids, mask = padded(batch, self._pad or 0)
        return self._logits(input_ids=ids, attention_mask=mask)


class ImageClassifier(Classifier):
    """A classifier of pixels."""

    def __init__(self, source: ModelSource, device: Device) -> None:
        require("media", "PIL")
        super().__init__(source, device, "AutoModelForImageClassification")
        from PIL import Image
        from transformers import AutoImageProcessor

        source.first("preprocessor_config.json")
        self._processor = AutoImageProcessor.from_pretrained(self._folder, **_SAFE)
        self.infer([self._prepared(Image.new("RGB", (64, 64)))])

    def pixels(self, data: bytes) -> Any:
        """An image file as an input. It is apart from `infer`, so a bad one fails no other job."""
        from PIL import Image, ImageOps

        try:
            with Image.open(
                io.BytesIO(data), formats=("PNG", "JPEG", "WEBP", "GIF", "BMP")
            ) as file:
                if file.width * file.height > _MOST_PIXELS:
                    raise Failure(f"the image has more than {_MOST_PIXELS:,} pixels")
                image = ImageOps.exif_transpose(file).convert("RGB")
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            raise Failure("the image is not a readable PNG, JPEG, WebP, GIF or BMP") from None
        return self._prepared(image)

    def infer(self, batch: Sequence[Any]) -> list[list[float]]:
        import torch

        if len({pixels.shape for pixels in batch}) > 1:
            return [self.infer([pixels])[0] for pixels in batch]
        return self._logits(pixel_values=torch.stack(list(batch)))

    def _prepared(self, image: Any) -> Any:
        return self._processor(images=image, return_tensors="pt")["pixel_values"][0]


def fetch_weights(source: ModelSource) -> Path:
    folder = source.first("config.json").parent
    advice = ". Pickled weights are never loaded"
    weights = source.first("model.safetensors", "model.safetensors.index.json", advice=advice)
    if weights.suffix == ".json":
        for shard in sorted(set(json.loads(weights.read_bytes())["weight_map"].values())):
            if not shard.endswith(".safetensors"):
                raise Failure(f"{source.name} has weights that are not safetensors{advice}")
            source.first(shard)
    return folder
