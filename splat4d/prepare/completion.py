"""Uses what a recording supplies, and computes the rest: poses, then masks, then depth."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import cv2
import numpy as np
import psutil
import torch
from rich import get_console

from splat4d.camera import Camera, pinholes
from splat4d.errors import InputError
from splat4d.prepare import cameras, masks
from splat4d.prepare.bundle import Bundle
from splat4d.prepare.coarse import CoarseMasks
from splat4d.prepare.corners import Corners, follow_corners
from splat4d.prepare.depth import dense_depth
from splat4d.prepare.instances import Labels
from splat4d.prepare.reel import SIDE, Reel
from splat4d.prepare.settings import PreparationSettings
from splat4d.priors.cache import cached
from splat4d.priors.hub import ModelUnavailable, identity
from splat4d.progress import map_in_threads
from splat4d.recording import Recording, View

KEYFRAME_EVERY = {"cuda": 3, "cpu": 6}
SMALLEST_SIZE = 64
BYTES_PER_PIXEL = 10
"""The least that a whole run needs, for each pixel of each frame."""


@dataclass(frozen=True)
class Context:
    """What a window knows of the whole recording."""

    focal: float | None = None
    """For a video without poses."""
    afar: Recording | None = None
    """A few views with depth from all over it, which show up what moves too slowly for one window to tell."""


ALONE = Context()


def complete(
    train: Recording,
    held_out: Recording,
    settings: PreparationSettings,
    device: torch.device,
    context: Context = ALONE,
) -> tuple[Recording, Recording]:
    """A held-out picture is read only to find its own pose, and only if the recording has none."""
    train, held_out = checked(train, held_out, settings, len(train.views))
    stages = Stages(train, settings, device, context)
    # The source's own masks are read again, as they may be finer.
    views = [
        replace(v, read_labels=v.read_labels or partial(np.asarray, found))
        for v, found in zip(train.views, stages.labels, strict=True)
    ]
    if not stages.has_depth:
        views = [
            replace(v, read_depth=partial(np.asarray, d), depth_scale=stages.depth_unit)
            for v, d in zip(views, stages.depths, strict=True)
        ]
    if not train.posed:
        views = [_seen_by(camera, view) for view, camera in zip(views, stages.cameras, strict=True)]
        located = map_in_threads(stages.located, held_out.views, "Placing the held-out frames")
        held_out = replace(held_out, views=tuple(located), posed=True)
    return replace(train, views=tuple(views), posed=True), held_out


def checked(
    train: Recording, held_out: Recording, settings: PreparationSettings, at_once: int
) -> tuple[Recording, Recording]:
    """At the size at which they train, if memory holds so many frames of it."""
    if settings.max_size < SMALLEST_SIZE or (settings.keyframe_every is not None and settings.keyframe_every < 1):
        raise InputError(f"--max-size must be at least {SMALLEST_SIZE}, and --keyframe-every at least 1.")
    if not train.posed:
        train, held_out = train.within(settings.max_size), held_out.within(settings.max_size)
    width, height = train.views[0].size
    if (most := psutil.virtual_memory().total // (BYTES_PER_PIXEL * width * height)) < at_once:
        raise InputError(
            f"{train.source}: {at_once:,} frames at {width}x{height} do not fit in this machine's memory, which holds "
            f"about {most:,}. Give a lower --pipeline.model.window-frames, or a higher --downscale-factor."
        )
    return train, held_out


def _seen_by(camera: Camera, view: View) -> View:
    return replace(view, camera=camera.resized(*view.size))


def _say(message: str) -> None:
    get_console().print(message, markup=False, highlight=False, soft_wrap=True)


def _depth_and_motion(view: View) -> np.ndarray:
    """A checksum of both."""
    return np.array([zlib.crc32(read().tobytes()) for read in (view.read_depth, view.read_motion) if read])


class Stages:
    """Each is computed when first needed, or taken from the cache. All are at the reel's size."""

    def __init__(
        self, recording: Recording, settings: PreparationSettings, device: torch.device, context: Context = ALONE
    ) -> None:
        # Round the first camera, as float32 cannot hold a scene whose origin is far away.
        first, self._focal = recording.views[0].camera.camera_from_world.double(), context.focal
        recording, self._afar = (
            recording.moved(first, 1),
            context.afar.moved(first, 1).within(SIDE).views if context.afar else (),
        )
        self._settings, self._device, self._posed = settings, device, recording.posed
        self._every = settings.keyframe_every or KEYFRAME_EVERY[device.type]
        self.has_depth = recording.has_depth
        self._reel = Reel(recording)
        self._views = self._reel.recording.views
        self._own_labels = {i: labels for i, view in enumerate(self._views) if (labels := view.labels()) is not None}

    @cached_property
    def _corners(self) -> Corners:
        corners = Corners(*self._reel.cached("corners", (), [], lambda: follow_corners(self._reel).arrays))
        if not self._posed:
            cameras.require_unbroken(corners, self._reel)
        return corners

    @cached_property
    def _first_bundle(self) -> Bundle:
        """Before it is known what moves."""
        if self._posed:
            return cameras.of_cameras(self._corners, [view.camera for view in self._views])
        used = cameras.off_movers(self._corners, self._own_labels)
        return self._cached_bundle(
            [used], lambda: cameras.solve(self._corners, len(self._reel), self._reel.size, used, bool(self._own_labels))
        )

    @cached_property
    def _bundle(self) -> Bundle:
        first, used = self._first_bundle, cameras.off_movers(self._corners, dict(enumerate(self.labels)))
        if self._posed:
            return replace(first, used=used)
        bundle = self._cached_bundle([first.used, used], lambda: cameras.refined(first, self._reel.size, used))
        if self._focal:
            bundle.lenses[:, :2] = self._focal
            if bundle.moves:
                bundle.adjust(1, len(self._reel), 12)
        if not bundle.usual:
            how = "only turns" if bundle.moves else "stands still"
            _say(f"The camera {how}, so there is no parallax: views far from its own rest on a guess of the depth.")
        return bundle

    @property
    def focal(self) -> float | None:
        """As far as the camera's motion tells it."""
        return float(self._first_bundle.lenses[0, 0]) if self._first_bundle.moves else None

    def _cached_bundle(self, inputs: list[np.ndarray], compute: Callable[[], Bundle]) -> Bundle:
        return Bundle.of_arrays(self._corners, self._reel.cached("cameras", (), inputs, lambda: compute().arrays))

    @cached_property
    def cameras(self) -> list[Camera]:
        return pinholes(self._bundle.poses, self._bundle.lenses, *self._reel.size)

    def located(self, view: View) -> View:
        picture = cv2.cvtColor(replace(view, camera=self.cameras[0]).image(), cv2.COLOR_RGB2GRAY)
        pose = cameras.locate(self._bundle, self._reel, view.frame, picture)
        return _seen_by(replace(self.cameras[0], camera_from_world=torch.tensor(pose)), view)

    @cached_property
    def labels(self) -> list[Labels]:
        reel, own = self._reel, self._own_labels
        if len(own) == len(reel):
            return list(own.values())
        if own:
            return reel.cached("masks", list(own), list(own.values()), lambda: masks.fill_in(reel, own))
        bundle = None if self.has_depth else self._first_bundle
        posed = pinholes(bundle.poses, bundle.lenses, *reel.size) if bundle else [view.camera for view in self._views]
        given = [matrix.numpy() for camera in posed for matrix in (camera.camera_from_world, camera.intrinsics)]
        given += map_in_threads(_depth_and_motion, self._views + self._afar, "Reading depth") if self.has_depth else []

        def segment(model: str | None) -> list[Labels]:
            return masks.segment(reel, CoarseMasks(reel, posed, bundle, self._afar), model, self._every, self._device)

        return self._with_model(
            "masks", self._settings.sam2_model, given, segment, "Objects are outlined by their motion"
        )

    @property
    def depth_unit(self) -> float:
        return 1 / (self._bundle.usual or 1)

    @cached_property
    def depths(self) -> list[np.ndarray]:
        """In their unit, so that float16 holds them whatever the recording's own."""
        reel = self._reel

        def find(model: str | None) -> list[np.ndarray]:
            predict = partial(self._predicted, model) if model else None
            if predict:
                predict(0)  # so that a model that is not to be had fails before the slow work
            depths = dense_depth(reel, self.cameras, self._bundle, self.labels, reel.keyframes(self._every), predict)
            return [(depth / self.depth_unit).astype(np.float16) for depth in depths]

        given = [*self._bundle.arrays, *self.labels]
        return self._with_model(
            "depth", self._settings.depth_model, given, find, "Depth comes from the camera's motion"
        )

    @cached_property
    def _depth_model(self) -> Callable[[np.ndarray], np.ndarray]:
        from splat4d.priors.depth_model import DepthModel  # transformers takes seconds to import

        return DepthModel(str(self._settings.depth_model), self._device)

    def _predicted(self, model: str, index: int) -> np.ndarray:
        image = self._reel.images[index]
        return cached("predictions", identity(model), [image], lambda: [self._depth_model(image)])[0]

    def _with_model(
        self,
        stage: str,
        model: str | None,
        inputs: list[np.ndarray],
        compute: Callable[[str | None], list[np.ndarray]],
        otherwise: str,
    ) -> list[np.ndarray]:
        try:
            return self._reel.cached(
                stage, (model and identity(model), self._every, self._device.type), inputs, partial(compute, model)
            )
        except ModelUnavailable as error:
            _say(f"{error.problem} {otherwise} alone.")
            return self._with_model(stage, None, inputs, compute, otherwise)
