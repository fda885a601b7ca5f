"""Bringing an image within a vendor's limits."""

import asyncio
import io
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

from gateway.scorers.base import Failure
from gateway.scorers.extras import require

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 50_000_000
"""A small file can unpack to gigabytes, so a larger image is never decoded."""

# Of all that Pillow opens, some formats start other programs.
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
# Few threads, since each may hold a decoded image of some hundreds of megabytes.
_decoders = ThreadPoolExecutor(2, thread_name_prefix="scoregate-images")


class ImageLimits(NamedTuple):
    """A vendor's largest file in bytes, and its shortest and longest side in pixels."""

    size: int
    shortest: int
    longest: int


async def fitted(data: bytes, limits: ImageLimits, convert: bool = False) -> bytes:
    """The image as a JPEG that fits, or as it is if it fits already and `convert` is off."""
    require("azure", "PIL")
    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(_decoders, _fit, data, limits, convert)


def _fit(data: bytes, limits: ImageLimits, convert: bool) -> bytes:
    from PIL import Image

    too_large = Failure(f"an image has more than {MAX_PIXELS:,} pixels")
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            sides_fit = limits.shortest <= min(image.size) and max(image.size) <= limits.longest
            if sides_fit and len(data) <= limits.size and not convert:
                return data
            return _jpeg(_rescaled(image, limits), limits.size)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise too_large from None
    except (OSError, ValueError, SyntaxError, EOFError):
        raise Failure(f"an image is damaged, or is not one of {', '.join(_FORMATS)}") from None


def _rescaled(image: "Image", limits: ImageLimits) -> "Image":
    """Scale an image in proportion. A strip too thin for both limits gets a margin."""
    from PIL import Image

    scale = min(max(1, limits.shortest / min(image.size)), limits.longest / max(image.size))
    width, height = (max(1, round(side * scale)) for side in image.size)
    scaled = image.convert("RGBA").resize((width, height), Image.Resampling.LANCZOS)
    # Grey, so that both black and white strokes on a clear ground stay visible.
    canvas = Image.new("RGB", (max(width, limits.shortest), max(height, limits.shortest)), "grey")
    canvas.paste(scaled, mask=scaled)
    return canvas


def _jpeg(image: "Image", size: int) -> bytes:
    for quality in (90, 70, 40):
        image.save(file := io.BytesIO(), "JPEG", quality=quality)
        if file.tell() <= size:
            return file.getvalue()
    raise Failure(f"an image could not be brought under {size:,} bytes")
