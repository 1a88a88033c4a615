"""A DAVIS sequence, `JPEGImages/<resolution>/<name>`, with its annotations as object masks."""

from pathlib import Path

from dataparsers import frames
from dataparsers.listing import folders_in, the_only
from dataparsers.masks import with_masks
from splat4d.recording import Recording

ANNOTATIONS = "Annotations", "Annotations_unsupervised"


def recognises(path: Path) -> bool:
    return bool(_sequences(path))


def read(path: Path) -> Recording:
    sequence = the_only(path, _sequences(path), "sequences")
    *root, _, resolution, name = sequence.resolve().parts
    masks = next(filter(Path.is_dir, (Path(*root, kind, resolution, name) for kind in ANNOTATIONS)), None)
    return with_masks(frames.read(sequence), masks) if masks else frames.read(sequence)


def _sequences(path: Path) -> list[Path]:
    """From the sequence's own folder, or any of the three above it."""
    folders = [path / "JPEGImages"] if (path / "JPEGImages").is_dir() else [path]
    above = [folder.name for folder in (folders[0].resolve(), *folders[0].resolve().parents)][:3]
    if "JPEGImages" not in above:
        return []
    for _ in range(2 - above.index("JPEGImages")):
        folders = [inner for folder in folders for inner in folders_in(folder)]
    return list(filter(frames.recognises, folders))
