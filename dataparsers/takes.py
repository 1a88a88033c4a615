"""A rig's takes, a video or a folder of frames for each camera, and the recording that they make."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import UInt8

from dataparsers.calibration import Calibration
from dataparsers.limits import require_cameras, require_frames
from dataparsers.listing import folders_in, require_unbroken
from dataparsers.pictures import common_size, frames_in, read_picture
from dataparsers.video_file import VideoFile, videos_in
from splat4d.errors import InputError
from splat4d.recording import USUAL_FPS, Recording

VIDEO_FOLDERS = "videos", "videos-raw", "hdVideos", "."
PICTURE_FOLDERS = "images", "hdImgs", "."
SAME_RATE = 1.01
Size = tuple[int, int]


def takes_in(path: Path) -> list[Path]:
    """Two or more, or none."""
    for place in VIDEO_FOLDERS:
        if len(videos := videos_in(path / place)) > 1:
            return videos
    if videos_in(path) or len(frames_in(path)) > 1:  # one camera's: the folders hold masks and the like
        return []
    for place in PICTURE_FOLDERS:
        if len(folders := [folder for folder in folders_in(path / place) if frames_in(folder)]) > 1:
            return folders
    return []


def required_takes(path: Path) -> list[Path]:
    if not (takes := takes_in(path)):
        raise InputError(
            f"{path}: it has a rig's calibration, but not the pictures of two cameras. "
            "Add a video for each in videos/, or a folder of frames for each in images/."
        )
    require_cameras(path, len(takes))
    return takes


def take_name(take: Path) -> str:
    return take.name if take.is_dir() else take.stem


def paired(file: Path, names: Sequence[str], takes: Sequence[Path]) -> dict[str, Path]:
    """By the calibration's names. Where no names agree but the counts do, in order, as Pose2Sim does."""
    matches = {take: _likest(take_name(take), names) for take in takes}
    if not any(matches.values()) and len(names) == len(takes):
        matches = {take: [name] for take, name in zip(takes, names, strict=True)}
    pairs = {}
    for take, found in matches.items():
        if len(found) != 1 or found[0] in pairs:
            raise InputError(
                f"{take}: it has no camera of its own in {file.name} ({', '.join(names)}). "
                "Name it after its camera, or move it away."
            )
        pairs[found[0]] = take
    return pairs


def _likest(take: str, names: Sequence[str]) -> list[str]:
    """Those equal to it; or else that end it; or else that hold it or are held in it."""

    def holds(whole: str, piece: str, end: str = r"(?!\d)") -> bool:
        return re.search(rf"(?<!\d){re.escape(piece)}{end}", whole, re.IGNORECASE) is not None

    return (
        [name for name in names if name == take]
        or [name for name in names if holds(take, name, "$")]
        or [name for name in names if holds(take, name) or holds(name, take)]
    )


def rig_recording(
    path: Path,
    takes: Mapping[str, Path],
    calibrate: Callable[[str, Size], Calibration],
    fps: float = USUAL_FPS,
    upright: bool = True,
) -> Recording:
    """`calibrate` gets a key of `takes` and the size of its pictures. `fps` and `upright` are for folders of frames."""
    videos = {take: VideoFile(take) for take in takes.values() if not take.is_dir()}
    fps = _common_rate(list(videos.values())) if videos else fps
    views, lengths = [], {}
    for key, take in takes.items():
        pictures = _video_pictures(videos[take], fps) if videos else _folder_pictures(take, upright)
        calibration, name = calibrate(key, pictures.size).fitted(take, key, *pictures.size), take_name(take)
        if name in lengths:
            raise InputError(f"{take}: another video is named {name} too. Give each camera its own name.")
        views += [calibration.view(frame, read, camera_name=name) for frame, read in enumerate(pictures.reads)]
        lengths[name] = len(pictures.reads)
    sounds, in_step = {take_name(take): take for take in videos}, len(set(lengths.values())) == 1
    return Recording(str(path), tuple(views), fps, videos=sounds, in_step=in_step)


@dataclass(frozen=True)
class _Pictures:
    size: Size
    reads: list[Callable[[], UInt8[np.ndarray, "H W 3"]]]


def _common_rate(videos: list[VideoFile]) -> float:
    videos = sorted(videos, key=lambda video: video.fps)
    slowest, fastest = videos[0], videos[-1]
    if fastest.fps > SAME_RATE * slowest.fps:
        raise InputError(
            f"{slowest.path}: it has {slowest.fps:g} frames a second, but {fastest.path.name} has {fastest.fps:g}. "
            "Convert the videos to one rate."
        )
    return videos[len(videos) // 2].fps


def _video_pictures(video: VideoFile, fps: float) -> _Pictures:
    """The one nearest to each tick of the rig's clock, so that dropped frames and drift put no camera out of step."""
    require_frames(video.path, video.seconds[-1] * fps)
    ticks = np.arange(round(video.seconds[-1] * fps) + 1) / fps
    places = np.interp(ticks, video.seconds, np.arange(len(video))).round().astype(int)
    height, width, _ = video.read(0).shape
    return _Pictures((width, height), [partial(video.read, place) for place in places.tolist()])


def _folder_pictures(folder: Path, upright: bool) -> _Pictures:
    files = frames_in(folder)
    require_unbroken(files)
    return _Pictures(common_size(files, upright), [partial(read_picture, file, upright) for file in files])
