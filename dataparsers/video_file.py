"""A video's frames by number. Reading on is cheap; going back decodes from the keyframe before."""

import threading
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from jaxtyping import UInt8

from dataparsers.checks import reading
from splat4d.errors import InputError

SUFFIXES = ".mp4", ".mov", ".avi", ".mkv", ".webm", ".m4v"


class VideoFile:
    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        with reading(path, "a video", av.FFmpegError, IndexError):
            self._file = av.open(str(path.absolute()))
            self._stream = self._file.streams.video[0]
            self.fps = float(self._stream.guessed_rate)
            packets = [
                (packet.dts or 0 if packet.pts is None else packet.pts, packet.is_keyframe)
                for packet in self._file.demux(self._stream)
                if packet.size and not packet.is_discard
            ]
        packets.sort()
        self._stamps = [stamp for stamp, _ in packets]
        self._keyframes = [0, *(number for number, (_, is_key) in enumerate(packets) if is_key)]
        self._frames: Iterator[av.VideoFrame] = iter(())
        self._next = len(self) + 1

    def __len__(self) -> int:
        return len(self._stamps)

    def read(self, number: int) -> UInt8[np.ndarray, "H W 3"]:
        """Upright, as a player shows it."""
        with self._lock, reading(self.path, "a video", av.FFmpegError, IndexError):
            keyframe = self._keyframes[bisect_right(self._keyframes, number) - 1]
            if not keyframe <= self._next <= number:
                self._file.seek(self._stamps[keyframe], stream=self._stream)
                self._frames = self._file.decode(self._stream)
            self._next = number + 1
            for frame in self._frames:
                if frame.pts is None or frame.pts >= self._stamps[number]:
                    return np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), frame.rotation // 90))
        raise InputError(f"{self.path}: it ends before frame {number}. Copy it again, or stop sooner with --frames.")
