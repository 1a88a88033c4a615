"""The focal length and the poses of a video, from its corners."""

import math
from collections.abc import Mapping
from dataclasses import replace

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from splat4d.camera import LENS, Camera
from splat4d.errors import InputError
from splat4d.prepare.bundle import OUTLIER, Bundle
from splat4d.prepare.corners import Corners, match
from splat4d.prepare.outlines import grown
from splat4d.prepare.reel import Reel
from splat4d.priors.flow import optical_flow
from splat4d.progress import map_in_threads

FEWEST, SURVIVAL = 12, 0.08
"""Tracking is lost where fewer corners than this, or than this share, reach the next frame."""
ZOOMS, OPENING = (0.65, 1.0, 1.6), 60
"""The first guesses of the focal length, against the usual one; and the frames on which each is tried."""
WINDOW = 6
"""The cameras that are adjusted with each new one."""
MISLED = 0.25
"""A solution is made afresh if this share of the corners that it trusted were on movers."""
TURNS_ONLY = {False: 0.85, True: 0.96}
"""The camera only turns if that explains this share of what a free camera does: less before the movers are masked, as
a free camera can explain a mover away."""
STILL = 0.5
"""It stands still if it turns by less than this many pixels."""


def require_unbroken(corners: Corners, reel: Reel) -> None:
    seen = [corners.firsts[corners.seen_in(index)[0]] for index in range(len(reel))]
    carried = [(firsts < index).sum() for index, firsts in enumerate(seen)]
    breaks = [i for i in range(1, len(reel)) if carried[i] < max(FEWEST, SURVIVAL * carried[i - 1])]
    if not breaks:
        return
    start, stop = max(zip([0, *breaks], [*breaks, len(reel)], strict=True), key=lambda shot: shot[1] - shot[0])
    remedy = f"Train one shot at a time: the longest is --frames {reel.frames[start]} {reel.frames[stop - 1] + 1}."
    raise InputError(
        f"{reel.source}: tracking is lost at frame {reel.frames[breaks[0]]}, where the video cuts, or is too blurred "
        f"or plain to follow. {remedy if stop - start > 1 else 'Give a video of one shot, with texture in view.'}"
    )


def solve(corners: Corners, count: int, size: tuple[int, int], used: Bool[np.ndarray, "N"], masked: bool) -> Bundle:
    """For `count` frames, from the corners in use. The first camera is the world's frame."""
    poses, lenses = (
        np.tile(np.eye(4), (count, 1, 1)),
        np.tile(Camera.unknown(*size).intrinsics.numpy()[LENS], (count, 1)),
    )
    opening = min(OPENING, count)

    def opened(guess: tuple[float, float]) -> Bundle:
        zoom, usual = guess
        bundle = Bundle.at_rest(corners, poses, lenses * [zoom, zoom, 1, 1], usual)
        bundle.log_zoom, bundle.used = math.log(zoom), used
        return _extended(bundle, 1, opening)

    def closed(bundle: Bundle) -> Bundle:
        bundle = _extended(bundle, opening, count)
        bundle.adjust(1, count, 12, focal=True)
        return bundle

    if count == 1:
        return opened((1, 0))
    *tries, turning = map_in_threads(opened, [*((zoom, 1.0) for zoom in ZOOMS), (1, 0)], "Finding the lens")
    best = min(tries, key=lambda bundle: bundle.cost(opening))
    free, turning = map_in_threads(closed, [best, turning], "Finding the cameras")
    if turning.explained() < TURNS_ONLY[masked] * free.explained():
        return free
    if Rotation.from_matrix(turning.poses[:, :3, :3]).magnitude().max() * turning.lenses[0, 0] < STILL:
        return Bundle.at_rest(corners, poses, lenses, 0)
    return turning


def _extended(bundle: Bundle, start: int, stop: int) -> Bundle:
    """Frame by frame, and all of it again whenever it has grown by half."""
    review = max(WINDOW, start * 3 // 2)
    for index in range(start, stop):
        bundle.poses[index], known = bundle.poses[index - 1], index + 1
        bundle.adjust(index, known, 3)
        bundle.adjust(max(1, known - WINDOW), known, 1)
        if known in (review, stop):
            review, focal = known * 3 // 2, known > 2 * WINDOW
            bundle.adjust(1, known, 4, focal)
            if bundle.usual:
                twin = bundle.mirrored(known)
                twin.adjust(1, known, 8, focal)
                bundle = min(bundle, twin, key=lambda each: each.cost(known))
                bundle.rescale(known)
    return bundle


def off_movers(corners: Corners, labels: Mapping[int, UInt8[np.ndarray, "h w"]]) -> Bool[np.ndarray, "N"]:
    """The corners that are on no object. Where objects leave too few of those, they have to serve too."""
    on_object, needed = np.zeros((2, len(corners.firsts)), bool)
    for index, picture in labels.items():
        seen, pixels = corners.seen_in(index)
        on_object[seen] |= grown(picture > 0, 2)[pixels[:, 1].astype(int), pixels[:, 0].astype(int)]
    for index in labels:
        seen = corners.seen_in(index)[0]
        needed[seen] |= (~on_object[seen]).sum() < 4 * FEWEST
    return ~on_object | needed


def refined(first: Bundle, size: tuple[int, int], used: Bool[np.ndarray, "N"]) -> Bundle:
    """Without the corners on movers; and afresh if the first solution leant on them, or may have missed parallax."""
    count, trusted = len(first.poses), first.corners.lengths * (first.errors < OUTLIER) * first.used
    bundle = replace(first.copy(), used=used)
    doubtful = count > 1 and not first.usual and bundle.explained() < TURNS_ONLY[True]
    if doubtful or trusted[~used].sum() > MISLED * trusted.sum():
        return solve(first.corners, count, size, used, masked=True)
    if bundle.moves:
        bundle.adjust(1, count, 8, focal=True)
    return bundle


def of_cameras(corners: Corners, cameras: list[Camera]) -> Bundle:
    """The corners, placed by known cameras, whose unit of length may be any."""
    poses = np.stack([camera.camera_from_world.double().numpy() for camera in cameras])
    lenses = np.stack([camera.intrinsics.double().numpy()[LENS] for camera in cameras])
    eyes = np.linalg.inv(poses)[:, :3, 3]
    extent = float(np.ptp(eyes, axis=0).max())
    if extent <= 1e-6 * np.abs(eyes).max():
        return Bundle.at_rest(corners, poses, lenses, 0)
    usual = 1 / extent
    for _ in range(4):
        bundle = Bundle.at_rest(corners, poses, lenses, usual)
        for _ in range(4):
            bundle.fit_corners(0, len(cameras))
        if (fitting := (bundle.errors < OUTLIER) & (corners.lengths > 3)).sum() > FEWEST:
            usual = max(float(np.median(bundle.nearnesses[fitting])), usual / 10)
    return bundle


def nearnesses_in(bundle: Bundle, index: int, corners: np.ndarray) -> Float[np.ndarray, "K"]:
    """Of corners that this frame sees, along its own axis."""
    firsts, nearnesses = bundle.corners.firsts[corners], bundle.nearnesses[corners]
    rays = _rays(bundle.corners.pixels[bundle.corners.offsets[corners]], bundle.lenses[firsts], nearnesses)
    depths = np.einsum("kj,kj->k", bundle.poses[index, 2] @ np.linalg.inv(bundle.poses[firsts]), rays)
    return nearnesses / depths.clip(1e-3)


def _rays(pixels: np.ndarray, lenses: np.ndarray, nearnesses: np.ndarray) -> Float[np.ndarray, "K 4"]:
    return np.column_stack([(pixels - lenses[..., 2:]) / lenses[..., :2], np.ones(len(pixels)), nearnesses])


def locate(bundle: Bundle, reel: Reel, frame: int, picture: UInt8[np.ndarray, "h w"]) -> Float[np.ndarray, "4 4"]:
    """The pose of a picture that took no part in the bundle, from the corners of the frames beside it."""
    after, points, pixels = int(np.searchsorted(reel.frames, frame)), [], []
    neighbours = sorted({max(after - 1, 0), min(after, len(reel) - 1)})
    start, lens = bundle.poses[neighbours[0]], bundle.lenses[0]
    if not bundle.moves:
        return start
    for index in neighbours:
        corners, seen = bundle.corners.seen_in(index)
        there, found = match(reel.greys[index], picture, seen, optical_flow(reel.greys[index], picture))
        found &= bundle.used[corners] & (bundle.errors[corners] < 2 * OUTLIER)
        rays = _rays(seen[found], lens, nearnesses_in(bundle, index, corners[found]))
        points.append(rays @ np.linalg.inv(bundle.poses[index]).T)
        pixels.append(there[found])

    world, landed = np.concatenate(points) @ start.T, np.concatenate(pixels)

    def change(twist: np.ndarray) -> np.ndarray:
        return np.vstack([np.column_stack([cv2.Rodrigues(twist[:3])[0], twist[3:]]), [0, 0, 0, 1]])

    def errors(twist: np.ndarray) -> np.ndarray:
        seen = world @ change(twist)[:3].T
        missed = seen[:, :2] / seen[:, 2:] * lens[:2] + lens[2:] - landed
        return np.append(missed, twist)  # the twist's own share keeps it defined with few corners

    rough = least_squares(errors, np.zeros(6), loss="soft_l1", x_scale="jac", ftol=1e-3)
    return change(least_squares(errors, rough.x, loss="cauchy", f_scale=0.3, x_scale="jac", ftol=1e-5).x) @ start
