"""Each reader: opening a recording and decoding all of it, for each view. Some layouts have no large writer."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.everything.inputs import SIZES, Size
from benchmarks.everything.timing import Timing, timed
from dataparsers.formats import read_rig, read_video
from splat4d.demo.film import film_rig, film_video
from splat4d.recording import Recording

import layouts
import recordings

FIXED_VIDEOS = "dycheck", "nvidia", "davis", "vipe", "depth_anything", "dnerf", "nerfstudio", "colmap"
FIXED_RIGS = "neural_3d_video", "raw_panoptic", "easymocap", "anipose", "caliscope", "colmap_rig"


def _reading(name: str, read: Callable[[Path], Recording], path: Path) -> Timing:
    decoded = []

    def decode() -> None:
        for view in read(path).views:
            decoded.append((view.image().shape, view.depth().shape))

    timing = timed(f"{name}, a view", decode)
    return timing._replace(seconds=timing.seconds / len(decoded))


def measure(size: Size, folder: Path) -> Iterator[Timing]:
    shoot, rig, read_synchronised = size.rig_shoot, film_rig(2, size.rig_shoot), partial(read_rig, align="off")
    images = [view.image() for view in film_video(shoot).views]
    for frame, image in enumerate(images):
        recordings.write_picture(folder / f"frames/{frame}.jpg", image)
    yield _reading("frames", read_video, folder / "frames")
    yield _reading("mp4", read_video, recordings.write_video(folder / "clip.mp4", images))
    yield _reading("record3d", read_video, recordings.write_record3d(folder / "record3d", shoot))
    yield _reading("megasam npz", read_video, recordings.write_megasam_npz(folder / "megasam.npz", shoot))
    yield _reading("megasam folder", read_video, recordings.write_megasam_folder(folder / "megasam", shoot))
    yield _reading("panoptic", read_synchronised, recordings.write_panoptic(folder / "panoptic", rig))
    yield _reading("pose2sim", read_synchronised, recordings.write_toml_rig(folder / "pose2sim", rig))
    if size is SIZES["small"]:
        for name in FIXED_VIDEOS:
            yield _reading(f"{name} at 96x72", read_video, getattr(layouts, f"write_{name}")(folder / name))
        tiny = film_rig(3, layouts.SHOOT)
        tiny = tiny.select(index for index, view in enumerate(tiny.views) if view.camera_name not in tiny.test_cameras)
        for name in FIXED_RIGS:
            path = getattr(layouts, f"write_{name}")(folder / name, tiny)
            yield _reading(f"{name} at 96x72", read_synchronised, path)
