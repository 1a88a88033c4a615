"""A video's pictures by their place in it. Reading on is cheap; going back decodes from the keyframe before."""

import threading
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import av
import cv2
import numpy as np
import torch
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter
from jaxtyping import UInt8

from dataparsers.checks import reading
from dataparsers.clock import frame_numbers
from dataparsers.limits import require_frames, require_size
from dataparsers.listing import files_in
from splat4d.errors import InputError
from splat4d.recording import USUAL_FPS

SUFFIXES = ".mp4", ".mov", ".avi", ".mkv", ".webm", ".m4v"
CONTAINERS = "mov,avi,matroska,mpegts"
"""FFmpeg goes by content, and some other kinds are playlists that would open further files."""
HDR = ColorTrc.ARIB_STD_B67, ColorTrc.SMPTE2084
TO_SDR = {"dst_color_trc": ColorTrc.BT709, "dst_color_primaries": ColorPrimaries.BT709}
LOST_SECONDS = 0.5
"""A file whose data ends this long before its header says is cut short."""


def videos_in(folder: Path) -> list[Path]:
    return files_in(folder, *SUFFIXES)


def open_media(path: Path) -> av.container.InputContainer:
    return av.open(str(path.absolute()), options={"format_whitelist": CONTAINERS})


class VideoFile:
    def __init__(self, path: Path, alone: bool = False) -> None:
        """A video that is not one of many can afford threads, and to keep pictures for readers that come late."""
        self.path, self._lock, self._converter = path, threading.Lock(), VideoReformatter()
        with self._reading():
            self._file = open_media(path)
            self._stream = self._file.streams.video[0]
            decoder = self._stream.codec_context
            require_size(path, decoder.width, decoder.height)
            decoder.thread_type = "AUTO" if alone else "SLICE"
            packets = sorted(self._packets())
            self._stamps = [stamp for stamp, _ in packets]
            self.seconds = (np.array(self._stamps) - self._stamps[0]) * float(self._stream.time_base or 0)
        self._keyframes = [0, *(place for place, (_, is_key) in enumerate(packets) if is_key)]
        self._frames: Iterator[av.VideoFrame] = iter(())
        self._next: int | None = None
        self._recent: dict[int, av.VideoFrame] = {}
        self._window = 8 + torch.get_num_threads() if alone else 1
        if len(self) < 2 or np.diff(self.seconds).min() <= 0:
            self.frames, self.fps = np.arange(len(self)), float(self._stream.guessed_rate or USUAL_FPS)
            self.seconds = self.frames / self.fps
        else:
            self.frames, rate = frame_numbers(self.seconds)
            self.fps = float(f"{rate:.6g}")

    def __len__(self) -> int:
        return len(self._stamps)

    def read(self, place: int) -> UInt8[np.ndarray, "H W 3"]:
        """As a player shows it: upright, with square pixels, and HDR brought to the ordinary range."""
        with self._lock, self._reading():
            frame = self._recent.get(place) or self._decode(place)
            tones = TO_SDR if frame.color_trc in HDR else {}
            picture = self._converter.reformat(frame, format="rgb24", **tones).to_ndarray()
        if (stretch := self._stream.sample_aspect_ratio or 1) != 1:
            size = round(frame.width * max(stretch, 1)), round(frame.height / min(stretch, 1))
            require_size(self.path, *size)
            picture = cv2.resize(picture, size, interpolation=cv2.INTER_CUBIC)
        return np.ascontiguousarray(np.rot90(picture, round(frame.rotation / 90)))

    def _reading(self) -> AbstractContextManager[None]:
        return reading(self.path, "a video", av.FFmpegError, IndexError, AttributeError)

    def _packets(self) -> list[tuple[int, bool]]:
        """The time stamp of each picture, and whether it is a keyframe."""
        pictures, end, cut = [], 0.0, False
        for packet in self._file.demux():
            if packet.size:
                stamp, cut = packet.dts or 0 if packet.pts is None else packet.pts, packet.is_corrupt
                end = max(end, float((stamp + (packet.duration or 0)) * (packet.time_base or 0)))
                if packet.stream is self._stream and not packet.is_discard:
                    pictures.append((stamp, packet.is_keyframe))
                    require_frames(self.path, len(pictures))
        if cut or not pictures or end < (self._file.duration or 0) / av.time_base - LOST_SECONDS:
            raise InputError(f"{self.path}: it is cut short, after {len(pictures)} frames. Copy or export it again.")
        return pictures

    def _decode(self, place: int) -> av.VideoFrame:
        keyframe = self._keyframes[bisect_right(self._keyframes, place) - 1]
        if self._next is None or not min(keyframe, place - self._window) <= self._next <= place:
            self._file.seek(self._stamps[keyframe], stream=self._stream)
            self._frames, self._next = self._file.decode(self._stream), keyframe
        for frame in self._frames:
            found = self._next if frame.pts is None else bisect_left(self._stamps, frame.pts)
            self._next = found + 1
            self._recent = {at: kept for at, kept in self._recent.items() if found - self._window < at < found}
            self._recent[found] = frame
            if found >= place:
                return frame
        self._next = None
        raise InputError(f"{self.path}: it ends before frame {place}. Copy it again, or stop sooner with --frames.")
