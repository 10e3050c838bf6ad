"""The files that go with a scan: materials and textures. A scan can name none outside its own folder."""

import io
import re
import zlib
from pathlib import Path, PureWindowsPath

from facelab.core.formats.cameras import Calibration
from facelab.core.formats.reading import MAX_TEXT_BYTES, decode, file_key, read_bytes, unzipped

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".ppm", ".tga", ".webp", ".ppm.gz")
MAX_TEXTURES = 256
MAX_TEXTURE_SIDE = 16_384
MAX_TEXTURE_PIXELS = 2 * MAX_TEXTURE_SIDE**2  # of all of a scan's textures together
_IMAGE_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "PPM", "TGA", "WEBP")
_NOT_ASCII = re.compile(r"[^ -~]")


class Companions:
    """Finds and reads what the scan at `path` refers to, and keeps `notes` on what was amiss.

    `calibration` is what the user has said of the camera, should the scan be a depth image.
    """

    def __init__(self, path: Path, calibration: Calibration | None = None) -> None:
        self.path = path
        self.calibration = calibration or Calibration()
        self.notes: list[str] = []
        self.files: list[Path] = []  # those that were found
        self._pixels = 0
        self._textures: dict[str, bytes | None] = {}

    def find(self, name: str, suffixes: tuple[str, ...]) -> Path | None:
        """A named file in the scan's folder or below. A path from another machine counts for its last part."""
        named, folder = PureWindowsPath(name.strip().strip('"')), self.path.parent
        if not named.name.lower().endswith(suffixes) or "\0" in name or len(name) > 250:
            return None
        candidates = [] if named.anchor or ".." in named.parts else [folder.joinpath(*named.parts)]
        candidates.append(folder / named.name)
        if not any(candidate.is_file() for candidate in candidates):
            candidates = self._alike(named)
        inside = folder.resolve()
        found = [file for file in candidates if file.is_file() and file.resolve().is_relative_to(inside)][:1]
        self.files += found
        return next(iter(found), None)

    def text(self, data: bytes) -> str:
        """Names or a header from inside the scan's file."""
        return decode(data.replace(b"\0", b" "), self.notes)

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

    def image(self, file: Path) -> bytes | None:
        """An image file as `encoded` gives it."""
        try:
            return self.encoded(unzipped(read_bytes(file, MAX_TEXT_BYTES)), file.name)
        except (OSError, ValueError, zlib.error):
            self.notes.append(f"Its texture {file.name} cannot be read, and was left out.")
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
        return self.image(file)

    def _alike(self, named: PureWindowsPath) -> list[Path]:
        """The files that differ from a name in letter case or, as one from another code page does, in its accents."""
        folder, inner = self.path.parent, [file_key(part) for part in named.parts[-2:-1]]
        folders = [*(each for each in folder.iterdir() if [file_key(each.name)] == inner and each.is_dir()), folder]
        files = {file_key(file.name): file for each in folders[::-1] for file in each.iterdir()}
        if (key := file_key(named.name)) in files:
            return [files[key]]
        masked = [file for name, file in files.items() if _NOT_ASCII.sub("?", name) == _NOT_ASCII.sub("?", key)]
        if len(masked) == 1:
            self.notes.append(f"The file that it calls {named.name} was taken to be {masked[0].name}.")
        return masked if len(masked) == 1 else []
