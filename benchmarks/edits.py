"""Each edit of a demo rig's run, against the demo scene truly edited the same way, on the pixels that it changes."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from splat4d.api import Edit, Run, load
from splat4d.demo.film import RIG_SHOOT, Shoot
from splat4d.demo.trace import photograph
from splat4d.demo.world import Part, Solid

CHANGED = 4
"""Levels of 255."""
Change = Callable[[Solid, int, float], Solid]
"""Takes a solid, its index and the output frame."""


def numbers(run: Run, shoot: Shoot) -> dict[Part, int]:
    """The part that covers most of each true one, midway through."""
    frame, found, true = shoot.frames // 2, [], []
    for camera in held_out(run):
        found.append(run.render(camera, frame)["part_id"].long().numpy().ravel())
        true.append(shoot.parts(shoot.hits(camera, frame)).ravel())
    return {part: int(np.bincount(np.hstack(found)[np.hstack(true) == part]).argmax()) for part in Part}


def held_out(run: Run) -> list:
    return [replace(c, intrinsics=c.intrinsics.double()) for name, c in run.cameras.items() if name.startswith("test")]


def cases(run: Run, path: Path, shoot: Shoot) -> dict[str, tuple[list[Edit], list[tuple[float, Change]]]]:
    """For each name, the edits; and the true scenes whose mixture they should give."""
    last, part = shoot.frames - 1, numbers(run, shoot)
    ball, lid, crate, cart = {Part.BALL}, {Part.LID}, {Part.CRATE}, {Part.CART, Part.LID}
    movers, cart_index = set(Part) - {Part.BACKGROUND}, [solid.part for solid in shoot.solids(0)].index(Part.CART)

    def edit(parts: set[Part], **fields: object) -> list[Edit]:
        return [Edit(parts=tuple(part[each] for each in parts), **fields)]

    def posed(parts: set[Part], pose: Callable[[int, float], np.ndarray]) -> list[tuple[float, Change]]:
        return [(1, lambda s, index, f: replace(s, world_from_solid=pose(index, f)) if s.part in parts else s)]

    def at(index: int, frame: float) -> np.ndarray:
        return shoot.solids(min(max(frame, 0), last))[index].world_from_solid

    def retimed(parts: set[Part], clock: Callable[[float], float]) -> list[tuple[float, Change]]:
        return posed(parts, lambda index, frame: at(index, clock(frame)))

    def moved(parts: set[Part], shift=(0, 0, 0), angles=(0, 0, 0), scale=1.0) -> list[tuple[float, Change]]:
        def pose(index: int, frame: float) -> np.ndarray:
            matrix = at(index, frame).copy()
            matrix[:3, :3] = scale * Rotation.from_euler("xyz", angles, degrees=True).as_matrix() @ matrix[:3, :3]
            matrix[:3, 3] += shift
            return matrix

        return posed(parts, pose)

    def hidden(parts: set[Part], share: float = 1) -> list[tuple[float, Change]]:
        return [(share, moved(parts, (0, 0, 100))[0][1]), (1 - share, lambda solid, *_: solid)]

    def isolated(solid: Solid, index: int, frame: float) -> Solid:
        black = replace(solid, colours=((0, 0, 0), (0, 0, 0)))
        return solid if solid.part in cart else black if index == 0 else hidden(set(Part))[0][1](solid, index, frame)

    begin, end, freeze = round(0.2 * last), round(0.55 * last), round(0.4 * last)
    return {
        "speed 0.5": ([Edit(speed=0.5)], retimed(movers, lambda f: f / 2)),
        "speed -1": (edit(cart, speed=-1), retimed(cart, lambda f: last - f)),
        "delay": (edit(ball, delay=6), retimed(ball, lambda f: f - 6)),
        "loop": (
            edit(cart, loop=(begin, end)),
            retimed(cart, lambda f: f if f <= end else end - (end - f) % (end - begin)),
        ),
        "freeze": (edit(ball, freeze=freeze), retimed(ball, lambda f: min(f, freeze))),
        "freeze the lid on the cart": (
            edit(lid, freeze=freeze),
            posed(
                lid,
                lambda i, f: at(cart_index, f) @ np.linalg.inv(at(cart_index, min(f, freeze))) @ at(i, min(f, freeze)),
            ),
        ),
        "ghost": (edit(cart, ghost=0.4), hidden(cart, 0.6)),
        "ghost-others": (edit(cart, ghost_others=0.3), hidden(movers - cart, 0.7)),
        "ghost-others, but for the stalk": (edit(cart | {Part.STALK}, ghost_others=0.3), hidden(ball | crate, 0.7)),
        "hide": (edit(cart, hide=True), hidden(cart)),
        "isolate": (edit(cart, isolate=True), [(1, isolated)]),
        "translate": (edit(cart, translate=(0.2, -0.1, 0.3)), moved(cart, (0.2, -0.1, 0.3))),
        "rotate": (edit(crate, rotate=(0, 0, 50)), moved(crate, angles=(0, 0, 50))),
        "scale": (edit(ball, scale=0.7), moved(ball, scale=0.7)),
        "insert": (edit(ball, hide=True) + edit(ball, insert=path, translate=(0, 0, 0.5)), moved(ball, (0, 0, 0.5))),
    }


def measure(path: Path, shoot: Shoot, every: int) -> dict[str, float]:
    run = load(path, "cpu")
    views = [(camera, frame) for camera in held_out(run) for frame in range(2, shoot.frames, every)]
    plain = [photograph(shoot.solids(frame), camera) for camera, frame in views]

    def psnr(edited: Run, truths: list[np.ndarray], masks: list[np.ndarray]) -> float:
        rendered = (edited.render(*view)["rgb"].numpy() for view in views)
        errors = [(rgb - truth / 255)[mask] for rgb, truth, mask in zip(rendered, truths, masks, strict=True)]
        return float(-10 * np.log10(np.square(np.vstack(errors)).mean()))

    scores = {"unedited moving pixels": psnr(run, plain, [shoot.parts(shoot.hits(*view)) > 0 for view in views])}
    for part in Part.LID, Part.BALL, Part.CRATE:
        scores[f"unedited {part.name.lower()}"] = psnr(run, plain, [shoot.parts(shoot.hits(*v)) == part for v in views])
    for name, (edits, mixture) in cases(run, path, shoot).items():
        truths = [
            sum(
                float(share) * photograph([change(s, i, frame) for i, s in enumerate(shoot.solids(frame))], camera)
                for share, change in mixture
                if share
            )
            for camera, frame in views
        ]
        changed = [np.abs(truth - before).max(2) > CHANGED for truth, before in zip(truths, plain, strict=True)]
        scores[name] = psnr(run.edit(*edits), truths, changed)
    return scores


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("run", type=Path, help="of ns-train motionsplicer with no --data")
    for name, score in measure(options.parse_args().run, RIG_SHOOT, every=6).items():
        print(f"{name}: {score:.2f} dB")
