"""Any photo's bytes, turned into a small, upright RGB JPEG."""

import io

import pic_scale
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from windowshop.storage.images.outcome import PhotoError, Status

# Pillow knows many more, some of which start other programs.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "AVIF", "BMP", "TIFF")
MAX_PIXELS = 64_000_000

# Encoders look at 224 to 336 pixels, so more would only cost disk and time.
SHORT_SIDE = 336
LONG_SIDE = 1024
QUALITY = 92
_LARGEST_KEPT_BYTES = 150_000


def normalise(data: bytes) -> bytes:
    """Decode `data` in full. A JPEG that needs no change is returned as it is."""
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if len(data) <= _LARGEST_KEPT_BYTES and _is_ready(image):
                image.load()
                return data
            return _reencode(image)
    except Image.DecompressionBombError as error:
        raise PhotoError(Status.TOO_LARGE, f"more than {MAX_PIXELS:,} pixels; scale it down") from error
    except UnidentifiedImageError as error:
        raise PhotoError(Status.BROKEN, _describe(data)) from error
    except MemoryError:
        raise  # the machine's fault, which must not be recorded against the photo
    except Exception as error:  # Pillow's decoders report damage with many kinds of exception
        raise PhotoError(Status.BROKEN, f"a damaged or truncated image ({error})") from error


def _is_ready(image: Image.Image) -> bool:
    upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    return (image.format, image.mode) == ("JPEG", "RGB") and upright and _reduced_size(image) == image.size


def _reduced_size(image: Image.Image) -> tuple[int, int]:
    scale = min(1, SHORT_SIDE / min(image.size), LONG_SIDE / max(image.size))
    return max(1, round(image.width * scale)), max(1, round(image.height * scale))


def _reencode(image: Image.Image) -> bytes:
    image.draft(None, _reduced_size(image))  # a large JPEG is still read to its end, but at a fraction of the cost
    ImageOps.exif_transpose(image, in_place=True)
    small = _scaled(_on_white(image), _reduced_size(image))
    small.info.clear()
    buffer = io.BytesIO()
    small.save(buffer, "JPEG", quality=QUALITY, subsampling=0)
    return buffer.getvalue()


def _scaled(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Pillow's own Lanczos filter has no SIMD, and would take longer than decoding the photo."""
    # Averaging blocks first keeps the filter short. Down to three times the final size, it changes nothing visible.
    if (factor := max(image.size) // (3 * max(size))) > 1:
        image = image.reduce(factor)
    return image if image.size == size else pic_scale.resize(image, size, pic_scale.Resampling.LANCZOS)


def _on_white(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # `convert` would clip 16-bit grey to white instead of scaling it
        image = image.convert("I").point(lambda value: value / 257).convert("L")
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    layer = image if image.mode == "RGBA" else image.convert("RGBA")
    page = Image.new("RGB", image.size, "white")
    page.paste(layer, mask=layer)
    return page


def _describe(data: bytes) -> str:
    if not data:
        return "an empty file"
    if data[:1024].lstrip().startswith(b"<"):
        return "an HTML page or other markup, not a photo"
    return f"not an image in a known format ({', '.join(FORMATS)})"
