"""The files that go with a scan: materials and textures. A scan can name none outside its own folder."""

import io
from pathlib import Path, PureWindowsPath

from facelab.core.formats.reading import MAX_TEXT_BYTES, read_bytes

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".ppm", ".tga", ".webp")
MAX_TEXTURES = 256
MAX_TEXTURE_SIDE = 16_384
MAX_TEXTURE_PIXELS = 2 * MAX_TEXTURE_SIDE**2  # of all of a scan's textures together
_IMAGE_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "PPM", "TGA", "WEBP")


class Companions:
    """Finds and reads what the scan at `path` refers to, and keeps `notes` on what was amiss."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.notes: list[str] = []
        self._pixels = 0
        self._textures: dict[str, bytes | None] = {}

    def find(self, name: str, suffixes: tuple[str, ...]) -> Path | None:
        """A named file in the scan's folder or below. A path from another machine counts for its last part."""
        named, folder = PureWindowsPath(name.strip().strip('"')), self.path.parent
        if named.suffix.lower() not in suffixes or "\0" in name or len(name) > 250:
            return None
        candidates = [] if named.anchor or ".." in named.parts else [folder.joinpath(*named.parts)]
        candidates.append(folder / named.name)
        if not any(candidate.is_file() for candidate in candidates):  # Windows and macOS ignore case
            candidates = [file for file in folder.iterdir() if file.name.lower() == named.name.lower()]
        inside = folder.resolve()
        return next((file for file in candidates if file.is_file() and file.resolve().is_relative_to(inside)), None)

    def texture(self, name: str) -> bytes | None:
        if name not in self._textures:
            self._textures[name] = self._read_texture(name) if len(self._textures) < MAX_TEXTURES else None
        return self._textures[name]

    def namesake_texture(self, stem: str = "") -> bytes | None:
        """The image named like the scan, which is how formats that cannot name a texture come with one."""
        for suffix in (*IMAGE_SUFFIXES, *map(str.upper, IMAGE_SUFFIXES)):
            if (self.path.parent / (name := (stem or self.path.stem) + suffix)).is_file():
                return self.texture(name)
        return None

    def encoded(self, data: bytes, name: str) -> bytes | None:
        """An image as PNG or JPEG, if it decodes whole and is within the limits."""
        from PIL import Image

        try:
            with Image.open(io.BytesIO(data), formats=_IMAGE_FORMATS) as image:
                self._pixels += image.width * image.height
                if max(image.size) > MAX_TEXTURE_SIDE or self._pixels > MAX_TEXTURE_PIXELS:
                    raise Image.DecompressionBombError
                image.draft("RGB", (64, 64))  # a JPEG is checked at an eighth of its size
                image.load()
                if image.format in ("JPEG", "PNG"):
                    return data
                packed = io.BytesIO()
                image.convert("RGB").save(packed, "JPEG", quality=95, subsampling=0)
                return packed.getvalue()
        except Image.DecompressionBombError:
            self.notes.append(f"Its texture {name} is too large, and was left out.")
        except (OSError, ValueError, SyntaxError):
            self.notes.append(f"Its texture {name} is damaged, and was left out.")
        return None

    def _read_texture(self, name: str) -> bytes | None:
        shown = PureWindowsPath(name).name[:100]
        if (file := self.find(name, IMAGE_SUFFIXES)) is None:
            self.notes.append(f"Its texture {shown} is not in the scan's folder, so it is shown without.")
            return None
        try:
            return self.encoded(read_bytes(file, MAX_TEXT_BYTES), shown)
        except (OSError, ValueError):
            self.notes.append(f"Its texture {shown} cannot be read, and was left out.")
            return None
