"""Bounds far above real use, past which a file is refused before it can exhaust the machine."""

import zipfile

from splat4d.errors import InputError

MAX_PIXELS = 80_000_000
MAX_FRAMES = 200_000
MAX_CAMERAS = 1_000
MAX_UNPACKED_BYTES = 32 * 10**9


def require_size(file: object, width: float, height: float) -> None:
    if not (width >= 1 and height >= 1 and width * height <= MAX_PIXELS):
        raise InputError(
            f"{file}: its pictures are {width:g}x{height:g}, but must have from 1 to {MAX_PIXELS:,} pixels. "
            "Export them at another size."
        )


def require_frames(file: object, count: float) -> None:
    if not count <= MAX_FRAMES:
        raise InputError(f"{file}: it has more than {MAX_FRAMES:,} frames. Cut it into shorter recordings.")


def require_cameras(file: object, count: int) -> None:
    if count > MAX_CAMERAS:
        raise InputError(f"{file}: it has {count:,} cameras, and the limit is {MAX_CAMERAS:,}. Leave some out.")


def require_unpackable(file: object, archive: zipfile.ZipFile) -> None:
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{file}: it unpacks to more than {MAX_UNPACKED_BYTES / 1e9:g} GB. Export a shorter or smaller recording."
        )
