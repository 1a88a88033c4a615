"""Picture files of any ordinary kind, as 8-bit RGB."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from PIL import ExifTags, Image, ImageOps

from dataparsers.checks import reading
from dataparsers.limits import require_frames, require_size
from dataparsers.listing import files_in
from splat4d.errors import InputError

File = Path | zipfile.Path
SUFFIXES = ".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp"
FORMATS = "JPEG", "PNG", "TIFF", "BMP", "WEBP"
"""Pillow goes by content, and would hand some other formats to an outside program."""
SIDEWAYS = 5, 6, 7, 8
"""The EXIF orientations that swap width and height."""


def pictures_in(folder: Path) -> list[Path]:
    files = files_in(folder, *SUFFIXES)
    require_frames(folder, len(files))
    return files


def frames_in(folder: Path) -> list[Path]:
    """Its own pictures, or those of a subfolder with a usual name."""
    return max((pictures_in(folder / place) for place in (".", "images", "frames", "rgb")), key=len)


@contextmanager
def opened(file: File) -> Iterator[Image.Image]:
    """Not decoded yet."""
    with reading(file, "a picture", SyntaxError, Image.DecompressionBombError):
        source = file if isinstance(file, Path) else io.BytesIO(file.read_bytes())
        with Image.open(source, formats=FORMATS) as image:
            require_size(file, *image.size)
            yield image


def picture_size(file: File, upright: bool = True) -> tuple[int, int]:
    with opened(file) as image:
        # PNG's own `getexif` decodes the whole picture, in search of tags behind the pixels.
        sideways = upright and Image.Image.getexif(image).get(ExifTags.Base.Orientation) in SIDEWAYS
        return (image.height, image.width) if sideways and image.format != "TIFF" else image.size  # TIFF opens turned


def common_size(files: Sequence[File], upright: bool = True) -> tuple[int, int]:
    """Of one camera's frames. This also finds, before training, any that is missing."""
    width, height = picture_size(files[0], upright)
    for file in files[1:]:
        if (size := picture_size(file, upright)) != (width, height):
            raise InputError(
                f"{file}: it is {size[0]}x{size[1]}, but {files[0].name} is {width}x{height}. "
                "Give one camera's frames one size, and move other pictures away."
            )
    return width, height


def read_rgba(file: File, upright: bool = True) -> UInt8[np.ndarray, "H W 4"]:
    """`upright` turns it as its EXIF tag says."""
    with opened(file) as image:
        return np.asarray(_eight_bit(image, upright).convert("RGBA"))


def read_picture(file: File, upright: bool = True, backdrop: str | None = "black") -> UInt8[np.ndarray, "H W 3"]:
    """With no backdrop, alpha is ignored."""
    with opened(file) as stored:
        image = _eight_bit(stored, upright)
        if backdrop and image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, backdrop), image.convert("RGBA"))
        return np.asarray(image.convert("RGB"))


def read_mask(file: File) -> UInt8[np.ndarray, "H W"]:
    """1 where the picture is not black."""
    return read_picture(file).any(-1).astype(np.uint8)


def _eight_bit(image: Image.Image, upright: bool) -> Image.Image:
    if upright:
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # Pillow's own conversion of 16-bit grey clips it at 255
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image
