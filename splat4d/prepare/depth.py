"""Depth for every frame: the keyframes' plates of the background, with the moving objects stood in front."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

import cv2
import numpy as np
import torch
from jaxtyping import Float
from scipy.ndimage import gaussian_filter1d, median_filter

from splat4d.camera import Camera
from splat4d.prepare.bundle import Bundle
from splat4d.prepare.instances import Labels
from splat4d.prepare.outlines import Mask, grown
from splat4d.prepare.plates import HALO, Nearness, Plate, aligned, consensus, level_ground, sweep
from splat4d.prepare.reel import Reel
from splat4d.priors.flow import sample
from splat4d.priors.inpaint import inpaint
from splat4d.progress import map_in_threads, shown

PLATE_SIDE = 256
CONTACT = 97
"""The percentile of the nearness of the background behind an object at which it stands."""
HELD = 1.15
"""How much nearer than that ground something must be, for an object beside it to hang from it."""
ROUNDNESS = 0.6
"""Of an object whose shape is not known. At 1, a disc becomes half a ball."""
STEADYING = 2.5
"""Frames over which an object's distance is smoothed."""


def dense_depth(
    reel: Reel,
    cameras: Sequence[Camera],
    bundle: Bundle,
    labels: Sequence[Labels],
    keys: list[int],
    predict: Callable[[int], Nearness] | None,
) -> list[Float[np.ndarray, "H W"]]:
    """`predict` is a depth model on a frame."""
    small = [camera.within(PLATE_SIDE).to("cpu") for camera in cameras]
    plates, predictions = _plates(reel, small, bundle, labels, keys, predict)
    backgrounds = list(map_in_threads(lambda i: _background(i, small[i], plates), range(len(reel)), "Filling in depth"))
    reliefs = _carried(reel, predictions)
    depths = [1 / _enlarged(background, reel.size) for background in backgrounds]
    for name in shown(range(1, max(map(np.max, labels)) + 1), "Placing the objects"):
        masks = {index: mask for index, each in enumerate(labels) if (mask := each == name).any()}
        if reliefs:
            distances = [float(1 / np.median(reliefs[index][mask])) for index, mask in masks.items()]
        else:
            distances = _contacts(masks, backgrounds)
        for (index, mask), distance in zip(masks.items(), _steadied(masks, distances, cameras), strict=True):
            if reliefs:
                shape = np.median(reliefs[index][mask]) / reliefs[index][mask]
            else:
                shape = 1 - _bulge(mask)[mask] / float(cameras[index].intrinsics[0, 0])
            depths[index][mask] = np.minimum(distance * shape, 0.99 * depths[index][mask])
    return depths


def _plates(
    reel: Reel,
    cameras: list[Camera],
    bundle: Bundle,
    labels: Sequence[Labels],
    keys: list[int],
    predict: Callable[[int], Nearness] | None,
) -> tuple[dict[int, Plate], dict[int, Nearness]]:
    """With no holes; and the model's predictions, aligned to them."""

    def shrunk(picture: np.ndarray) -> np.ndarray:
        return cv2.resize(picture, (cameras[0].width, cameras[0].height), interpolation=cv2.INTER_AREA)

    def agreed(nearnesses: Mapping[int, Nearness]) -> dict[int, Nearness]:
        plates = {key: Plate(cameras[key], nearness) for key, nearness in nearnesses.items()}
        return dict(zip(keys, map_in_threads(lambda key: consensus(key, plates), keys, "Comparing depth"), strict=True))

    images, moving = list(map(shrunk, reel.images)), [grown(shrunk(each * np.float32(1)) > 0, 1) for each in labels]
    known: dict[int, Nearness] = {}
    if bundle.usual:
        swept = map_in_threads(lambda key: sweep(key, cameras, images, moving, bundle), keys, "Finding depth")
        known = agreed(dict(zip(keys, swept, strict=True)))
    predictions: dict[int, Nearness] = {}
    if predict:
        for key in shown(keys, "Running the depth model"):
            reference = known.get(key, np.full(moving[key].shape, np.nan, np.float32))
            if not bundle.usual and predictions:  # with no parallax, the keyframe before is all there is to meet
                before = max(predictions)
                still = np.where(moving[before], np.float32(np.nan), predictions[before])
                reference = Plate(cameras[before], still).seen_from(cameras[key])
            predictions[key] = aligned(shrunk(predict(key)), reference, ~moving[key])
        own = {key: np.where(moving[key], np.float32(np.nan), predictions[key]) for key in keys}
        for key, shared in agreed(own).items():
            modelled = np.where(np.isnan(shared), own[key], shared)
            known[key] = np.where(np.isnan(known[key]), modelled, known[key]) if key in known else modelled
    filled = {key: inpaint(each, np.isfinite(each), bundle.usual or 1) for key, each in known.items()}
    return {
        key: Plate(cameras[key], filled[key] if known else level_ground(cameras[key], cameras[0])) for key in keys
    }, predictions


def _background(index: int, camera: Camera, plates: Mapping[int, Plate]) -> Nearness:
    if index in plates:
        return plates[index].nearness
    before, after = max(key for key in plates if key < index), min(key for key in plates if key > index)
    near, far = (plates[key].seen_from(camera) for key in sorted((before, after), key=lambda key: abs(key - index)))
    blend = near + (far - near) * min(index - before, after - index) / (after - before)
    nearness = np.where(np.abs(far - near) < 0.1 * near, blend, np.where(np.isnan(near), far, near))
    return cv2.medianBlur(inpaint(nearness, np.isfinite(nearness), float(np.median(plates[before].nearness))), 3)


def _enlarged(nearness: Nearness, size: tuple[int, int]) -> Nearness:
    smooth, sharp = (
        cv2.resize(nearness, size, interpolation=way) for way in (cv2.INTER_LINEAR, cv2.INTER_NEAREST_EXACT)
    )
    return np.where(np.abs(smooth - sharp) < 0.02 * sharp, smooth, sharp)


def _carried(reel: Reel, keyframes: Mapping[int, Nearness]) -> dict[int, Nearness]:
    """To every frame by flow, fading from one keyframe into the next."""
    results = {key: _enlarged(nearness, reel.size) for key, nearness in keyframes.items()}
    for before, after in pairwise(keyframes):
        for key, last in (before, after - 1), (after, before + 1):
            for index, origins, _ in reel.origins(key, last) if after - before > 1 else ():
                inside = origins.clamp(torch.tensor(0.5), torch.tensor(reel.size) - 0.5)
                share = (1 - abs(index - key) / (after - before)) * sample(results[key], inside, nearest=True).numpy()
                results[index] = share + results.get(index, 0)
    return results


def _contacts(masks: Mapping[int, Mask], backgrounds: Sequence[Nearness]) -> list[float]:
    """An object stands on the nearest ground that it covers, unless it always touches something nearer still."""
    nearnesses = np.zeros((len(masks), 2))
    for row, (index, mask) in enumerate(masks.items()):
        share = cv2.resize(mask * np.float32(1), backgrounds[index].shape[::-1], interpolation=cv2.INTER_AREA)
        covered = share >= min(0.99, share.max())
        beside = grown(covered, 2 * HALO + 1)
        nearnesses[row] = (
            np.percentile(backgrounds[index][covered], CONTACT),
            np.percentile(backgrounds[index][beside], 99),
        )
    is_held = bool(masks) and np.percentile(nearnesses[:, 1] / nearnesses[:, 0], 25) > HELD
    return (1 / nearnesses[:, int(is_held)]).tolist()


def _bulge(mask: Mask) -> Float[np.ndarray, "H W"]:
    """In pixels."""
    inwards = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 5).clip(max=min(mask.shape) / 4)
    inwards = cv2.GaussianBlur(inwards, (0, 0), 2)
    return ROUNDNESS * np.sqrt(inwards * (2 * inwards.max() - inwards))


def _steadied(masks: Mapping[int, Mask], distances: Sequence[float], cameras: Sequence[Camera]) -> list[float]:
    """An object moves smoothly in the world, however the camera shakes."""
    if not masks:
        return []
    centres = []
    for (index, mask), distance in zip(masks.items(), distances, strict=True):
        moments, camera = cv2.moments(mask.view(np.uint8)), cameras[index].to("cpu")
        middle = torch.tensor([moments["m10"], moments["m01"]]) / moments["m00"]
        centres.append(camera.unproject(middle, torch.tensor(float(distance))).numpy())
    path = gaussian_filter1d(median_filter(np.stack(centres), (7, 1), mode="nearest"), STEADYING, 0, mode="nearest")
    depths = (
        cameras[index].to("cpu").project(torch.from_numpy(centre))[1] for index, centre in zip(masks, path, strict=True)
    )
    return [float(depth.clamp(0.7 * own, 1.4 * own)) for depth, own in zip(depths, distances, strict=True)]
