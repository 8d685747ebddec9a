"""One picture in every form that docs/images.md lists. Each entry writes it to a path."""

import cv2
import h5py
import imagecodecs
import numpy as np
import scipy.io
import tifffile
from images import texture
from PIL import Image, ImageOps

# Few enough colours for a palette.
INDEXED = Image.fromarray(np.dstack([texture(seed) for seed in range(3)])).quantize(200)
RGB, GREY = np.array(INDEXED.convert("RGB")), texture(0)
OPAQUE = np.full_like(GREY, 255)
FAINT = np.maximum(texture(5), 1)  # an alpha that hides nothing


def pillow(mode=None, **options):
    return lambda path, x: Image.fromarray(x).convert(mode).save(path, **options)


def opencv(path, x):
    path.write_bytes(cv2.imencode(path.suffix.lower(), x[..., ::-1] if x.ndim == 3 else x)[1])


def tiff(**options):
    def write(path, x):
        kind = {"photometric": "rgb" if x.ndim == 3 else "minisblack"}
        tifffile.imwrite(path, x, **kind | options)

    return write


def npy(path, x):
    with path.open("wb") as file:
        np.save(file, x)


def mat(**options):
    return lambda path, x: scipy.io.savemat(path, {"IMAGES": x, "note": "text", "n": 1}, **options)


def mat73(path, x, **others):
    """As MATLAB writes it: HDF5 after a header of 512 bytes, with the axes reversed."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in ({"IMAGES": x} | others).items():
            dataset = file.create_dataset(name, data=values.T, compression="gzip")
            kind = {"float64": "double", "float32": "single"}.get(values.dtype.name)
            dataset.attrs["MATLAB_class"] = np.bytes_(kind or values.dtype.name)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def of(change, write):
    return lambda path, x: write(path, change(x))


def deep(factor):
    return lambda x: x.astype(np.uint16) * factor


def with_alpha(alpha):
    return lambda x: np.dstack([x, alpha.astype(x.dtype)])


def turned(orientation):
    """Stored so that Pillow's reading of this orientation gives the picture."""
    exif = Image.Exif()

    def write(path, x):
        stored = Image.fromarray(x)
        stored.getexif()[0x0112] = {6: 8, 8: 6}.get(orientation, orientation)  # the inverse
        stored, exif[0x0112] = np.array(ImageOps.exif_transpose(stored)), orientation
        if path.suffix == ".tif":
            tiff(extratags=[(0x0112, "H", 1, orientation, True)])(path, stored)
        else:
            Image.fromarray(stored).save(path, exif=exif, lossless=True, quality=98, subsampling=0)

    return write


def with_thumbnail(path, x):
    tiff()(path, x)
    tiff(append=True, subfiletype=1, metadata=None)(path, x[::2, ::2])


def full_black(x):
    """CMYK whose K takes all that it can, as a printer's does."""
    top = x.max(axis=2, keepdims=True).clip(min=1)
    return np.dstack([255 * (1 - x / top), 255 - top]).round().astype(np.uint8)


EITHER = {
    **{f"plain.{ending}": pillow(lossless=True) for ending in ("png", "bmp", "pnm", "tif", "webp")},
    "é $x <b> upper case.PNG": opencv,
    "really a PNG.jpg": pillow(format="png"),
    "really a PNG.tif": pillow(format="png"),
    "really a TIFF.png": tiff(),
    **{f"16-bit.{ending}": of(deep(257), opencv) for ending in ("png", "pnm", "tif")},
    "shifted to 16-bit.png": of(deep(256), opencv),
    "12-bit in 16.png": of(deep(16), opencv),
    "alpha.png": of(with_alpha(FAINT), pillow()),
    "16-bit alpha.png": of(
        lambda x: deep(257)(with_alpha(OPAQUE)(x)),
        lambda path, x: path.write_bytes(imagecodecs.png_encode(x)),
    ),
    **{f"{c}.tif": tiff(compression=c) for c in ("lzw", "zlib", "packbits", "zstd", "lzma")},
    "predictor.tif": of(deep(257), tiff(compression="lzw", predictor=True)),
    "tiled.tif": tiff(tile=(32, 32)),
    "big-endian.tif": of(deep(257), tiff(byteorder=">")),
    "BigTIFF.tif": tiff(bigtiff=True),
    "thumbnail.tif": with_thumbnail,
    "32-bit.tif": of(lambda x: x.astype(np.uint32) * 16843009, tiff()),
    "float.tif": of(lambda x: x / np.float32(255), tiff()),
    "double.tif": of(lambda x: x / 255, tiff()),
    "8-bit.npy": npy,
    "float.npy": of(lambda x: x.astype(np.float32), npy),
    "half.npy": of(lambda x: x.astype(np.float16), npy),
    "any scale.npy": of(lambda x: x * np.float32(0.0371), npy),
    "tiny scale.npy": of(lambda x: x * 1e-60, npy),
    "Fortran big-endian.npy": of(lambda x: np.asfortranarray(x, ">i4"), npy),
    "stack of one.npy": of(lambda x: x[None], npy),
    **{f"orientation {o}.{e}": turned(o) for o in range(2, 9) for e in ("png", "tif")},
    "orientation 6.webp": turned(6),
}
OF_GREY = EITHER | {
    "plain.pgm": pillow(),
    "ASCII.pgm": lambda path, x: np.savetxt(path, x, "%d", header="P2 130 90 255", comments=""),
    "palette.png": pillow("P"),
    "three equal channels.png": pillow("RGB"),
    "alpha.tif": of(with_alpha(FAINT), tiff(photometric="minisblack", extrasamples=[2])),
    "min-is-white.tif": of(np.invert, tiff(photometric="miniswhite")),
    "16-bit min-is-white.tif": of(lambda x: ~deep(257)(x), tiff(photometric="miniswhite")),
    "float min-is-white.tif": of(lambda x: 1 - x / 255, tiff(photometric="miniswhite")),
    "version 4.mat": mat(format="4"),
    "version 5.mat": of(lambda x: x / 255, mat()),
    "version 7.mat": mat(do_compression=True),
    "version 7.3.mat": of(lambda x: x / 255, mat73),
}
OF_COLOUR = EITHER | {
    **{f"palette.{e}": lambda path, x: INDEXED.save(path) for e in ("png", "tif", "bmp")},
    **{f"alpha.{e}": of(with_alpha(FAINT), pillow(lossless=True)) for e in ("tif", "webp")},
    "unused fourth byte.bmp": of(with_alpha(0 * OPAQUE), pillow()),
    "planar.tif": of(lambda x: deep(257)(x).transpose(2, 0, 1), tiff(planarconfig="separate")),
    "CMYK.tif": pillow("CMYK"),
    "premultiplied.tif": of(
        lambda x: with_alpha(0.5 + (FAINT > 128) / 2)(x * (0.5 + (FAINT > 128) / 2)[..., None]),
        tiff(extrasamples=[1]),
    ),
    "alpha.npy": of(with_alpha(OPAQUE), npy),
    "channels first.npy": of(lambda x: np.stack([x.transpose(2, 0, 1)] * 2), npy),
    "colour stack.mat": of(lambda x: np.stack([x, x], axis=-1), mat()),
    "colour stack 7.3.mat": of(lambda x: np.stack([x, x], axis=-1), mat73),
}
BEST_JPEG = {"quality": 98, "subsampling": 0}
LOSSY = {
    "plain.jpg": pillow(**BEST_JPEG),
    "progressive.JPEG": pillow(progressive=True, **BEST_JPEG),
    "grey.jpg": of(lambda x: (x @ [0.2126, 0.7152, 0.0722]).astype(np.uint8), pillow(**BEST_JPEG)),
    "CMYK.jpg": pillow("CMYK", **BEST_JPEG),
    "with a preview.jpg": pillow(
        format="mpo", save_all=True, append_images=[Image.new("RGB", (9, 9))], **BEST_JPEG
    ),
    **{f"orientation {o}.jpg": turned(o) for o in range(2, 9)},
    "lossy.webp": pillow(quality=100),
    "JPEG.tif": tiff(compression="jpeg", compressionargs={"level": 98}),
    "half float.tif": of(lambda x: (x / 255).astype(np.float16), tiff()),
    "CMYK with black.tif": of(full_black, tiff(photometric="separated")),
}
