"""Speech to text with a local Whisper model."""

from collections.abc import Sequence
from typing import Literal

from gateway.scorers.base import BuildContext, OptionError, Options
from gateway.scorers.local.hub import Device, Source, locate
from gateway.scorers.local.runner import shared
from gateway.scorers.local.torch_models import load, torch_device
from gateway.scorers.media.decoding import RATE
from gateway.scorers.media.transcriber import Transcriber

TINY = "openai/whisper-tiny"
TINY_REVISION = "169d4a4341b33bc18d8881c4b69c2e104e1cc0af"
_SECOND = 2 * RATE
_WINDOW = 30 * _SECOND
"""Bytes. The model hears no more at once."""
_OVERLAP = 8 * _SECOND
"""So that a phrase cut by one window's end is whole in the next."""
_FILES = (
    *("generation_config.json", "preprocessor_config.json", "processor_config.json"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.json", "merges.txt", "normalizer.json"),
)


class WhisperOptions(Options):
    type: Literal["whisper"]
    model: str = TINY
    """A hub name, or a ./folder."""
    revision: str | None = None
    device: Device = "auto"
    language: str | None = None
    """Such as `en`. It is detected if left out."""

    def build(self, context: BuildContext) -> Transcriber:
        return Whisper(self, context)


class Whisper(Transcriber):
    def __init__(self, options: WhisperOptions, context: BuildContext) -> None:
        revision = options.revision or (TINY_REVISION if options.model == TINY else None)
        try:
            source = locate(options.model, revision, context.folder, "model")
        except OptionError as error:
            raise OptionError(str(error), "transcriber", "model") from None
        self._runner = shared(options.model, _Model, source, options.device, options.language)
        self.queue, self.identity = "whisper", revision or ""

    async def start(self) -> None:
        await self._runner.model()

    async def transcribe(self, samples: bytes) -> str:
        starts = range(0, max(len(samples) - _OVERLAP, 1), _WINDOW - _OVERLAP)
        windows = [samples[start : start + _WINDOW] for start in starts]
        # Given silence, Whisper makes words up.
        return "\n".join(await self._runner.infer([w for w in windows if w.strip(b"\0")]))


class _Model:
    def __init__(self, source: Source, device: Device, language: str | None) -> None:
        self._device = torch_device(device)
        import transformers

        folder = source.first("config.json").parent
        source.first("model.safetensors", advice=". Pickled weights are never loaded")
        for name in _FILES:
            source.file(name)
        transformers.logging.set_verbosity_error()  # It warns of its own defaults on each call.
        model = load(source, folder, "WhisperForConditionalGeneration", "Whisper model")
        self._model = model.to(self._device)
        self._processor = transformers.WhisperProcessor.from_pretrained(
            folder, local_files_only=True
        )
        multilingual = getattr(model.generation_config, "is_multilingual", False)
        self._task = {"task": "transcribe", "language": language} if multilingual else {}
        self.infer([bytes(_SECOND)])

    def infer(self, batch: Sequence[bytes]) -> list[str]:
        import numpy
        import torch

        sounds = [numpy.frombuffer(window, "<i2").astype("float32") / 32768 for window in batch]
        heard = self._processor(sounds, sampling_rate=RATE, return_tensors="pt")
        with torch.inference_mode():
            # With timestamps it goes on past a pause, where it would otherwise stop.
            ids = self._model.generate(
                heard.input_features.to(self._device), return_timestamps=True, **self._task
            )
        return [
            text.strip() for text in self._processor.batch_decode(ids, skip_special_tokens=True)
        ]
