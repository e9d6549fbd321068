"""Image files, as grey pixels."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from pcbench.errors import InputError
from pcbench.io.limits import MAX_PIXELS, checked_size

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".pgm", ".ppm")
# Whatever the suffix says, no other decoder is tried: that of EPS would run Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM")


def read_image(path: Path) -> np.ndarray:
    """Grey pixels `(H, W)` as uint8, upright by EXIF, and white where the image is transparent."""
    checked_size(path)
    too_large = InputError(f"{path}: has over {MAX_PIXELS:,} pixels, the limit. Scale it down.")
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height <= MAX_PIXELS:
                return _grey(ImageOps.exif_transpose(image))
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError, EOFError):
        raise InputError(f"{path}: is not a whole image file. Replace or remove it.") from None
    raise too_large


def _grey(image: Image.Image) -> np.ndarray:
    if image.mode[0] in "IF":  # Pillow would clip these at 255 instead of scaling them
        values = np.nan_to_num(np.asarray(image, np.float32))
        top = values.max()
        scale = 1 if image.mode == "F" and top <= 1 else 255 if top <= 255 else 65535
        return np.rint(values.clip(0, scale) * (255 / scale)).astype(np.uint8)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return np.array(image.convert("L"))
