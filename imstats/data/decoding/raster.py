"""PNG, JPEG, BMP, Netpbm and WebP. Pillow reads headers, and OpenCV pixels, with all their bits."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from imstats.data.decoding.picture import DAMAGED, Picture, check_size
from imstats.errors import ImstatsError, require

NETPBM = (".pgm", ".ppm", ".pbm", ".pnm")
SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".webp", *NETPBM)
FORMATS = ("PNG", "JPEG", "BMP", "PPM", "WEBP")  # as Pillow names them


def read(path: Path) -> Picture:
    with _listening(), _header(path) as header:
        check_size(header.height, header.width, 1 if header.mode in ("1", "L", "I", "I;16") else 3)
        # A JPEG's later frames are previews or depth maps.
        animated = getattr(header, "is_animated", False) and header.format != "MPO"
        require(not animated, "it is an animation; save its frames as separate images")
        content = np.fromfile(path, np.uint8)
        pixels, kinds, metadata = cv2.imdecodeWithMetadata(content, flags=cv2.IMREAD_UNCHANGED)
        if pixels is None:
            raise ImstatsError(DAMAGED)
        alpha = None
        if header.has_transparency_data:  # OpenCV ignores a grey PNG's transparent value
            alpha = (
                pixels[..., 3]
                if pixels.shape[2:] == (4,)
                else np.array(header.convert("LA"))[..., 1]
            )
        exif = Image.Exif()
        exif.load(header.info.get("exif", b""))  # a PNG's may follow its pixels, where OpenCV looks
        for kind, block in zip(np.ravel(kinds), metadata, strict=True):
            if kind == cv2.IMAGE_METADATA_EXIF:
                exif.load(block.tobytes())
        picture = Picture(pixels[..., 2::-1] if pixels.ndim == 3 else pixels, alpha)
        return picture.upright(exif.get(ExifTags.Base.Orientation, 1))


def _header(path: Path) -> Image.Image:
    """`check_size` takes the place of Pillow's limit, which large photographs pass."""
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        return Image.open(path, formats=FORMATS)
    except UnidentifiedImageError:
        raise ImstatsError(DAMAGED) from None
    finally:
        Image.MAX_IMAGE_PIXELS = limit


@contextmanager
def _listening() -> Iterator[None]:
    """Codecs report damage on standard error, and libjpeg returns pixels all the same."""
    with tempfile.TemporaryFile() as log:
        original = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)
        log.seek(0)
        require(b"Corrupt JPEG" not in log.read(), DAMAGED)
