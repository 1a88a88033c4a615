"""Cameras for the demo scene, and what they record."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch
from jaxtyping import Bool, Float, Int, UInt8
from torch import Tensor

from splat4d.camera import Camera
from splat4d.demo.trace import Hits, cast, photograph, retouch
from splat4d.demo.world import Solid, solids_at, visitor_at
from splat4d.recording import Recording, View

FPS = 30.0
UP = np.array([0.0, 0.0, 1.0])
SUBJECT = np.array([-0.1, 0.0, 0.35])


@dataclass(frozen=True)
class Tracks:
    """Points followed in 3D, with a row for each frame."""

    positions: Float[Tensor, "T N 3"]
    visible: Bool[Tensor, "T N"]


@dataclass(frozen=True)
class Shoot:
    """One length and size of the demo. Angles are in degrees."""

    frames: int = 60
    width: int = 320
    height: int = 240
    visitor: bool = False

    def solids(self, frame: float) -> list[Solid]:
        time = frame / max(self.frames - 1, 1)
        return [*solids_at(time), visitor_at(time)] if self.visitor else solids_at(time)

    def camera(self, azimuth: float, elevation: float, distance: float = 3.0) -> Camera:
        around, above = np.radians([azimuth, elevation])
        forward = np.array([-np.sin(around) * np.cos(above), np.cos(around) * np.cos(above), -np.sin(above)])
        right = np.array([np.cos(around), np.sin(around), 0])
        pose = np.eye(4)
        pose[:3, :3] = right, np.cross(forward, right), forward
        pose[:3, 3] = -pose[:3, :3] @ (SUBJECT - distance * forward)
        focal = 0.95 * self.width
        intrinsics = np.array([[focal, 0, self.width / 2], [0, focal, self.height / 2], [0, 0, 1]])
        return Camera(torch.from_numpy(pose), torch.from_numpy(intrinsics), self.width, self.height)

    def path_camera(self, frame: float, aside: float = 0, above: float = 0) -> Camera:
        """The moving camera, or one that has swung off its path, round the subject."""
        time = frame / max(self.frames - 1, 1)
        return self.camera(-20 + 40 * time + aside, 18 + 3 * np.sin(5 * time) + above, 3 - 0.2 * np.sin(3 * time))

    def hits(self, camera: Camera, frame: float) -> Hits:
        return cast(self.solids(frame), camera, camera.pixel_centres().numpy())

    def parts(self, hits: Hits) -> Int[np.ndarray, "*N"]:
        return np.array([solid.part for solid in self.solids(0)])[hits.solid]

    def follow(self, hits: Hits, frame: float) -> Float[np.ndarray, "*N 3"]:
        """Where those surface points are at any frame."""
        poses = np.array([solid.world_from_solid for solid in self.solids(frame)])[hits.solid]
        return np.einsum("...ij,...j->...i", poses[..., :3, :3], hits.point) + poses[..., :3, 3]

    def sees(self, camera: Camera, frame: float, points: Float[np.ndarray, "*N 3"]) -> Bool[np.ndarray, "*N"]:
        pixels, depths = (tensor.numpy() for tensor in camera.project(torch.from_numpy(points)))
        inside = ((pixels >= 0) & (pixels <= (camera.width, camera.height))).all(-1)
        return inside & (np.abs(cast(self.solids(frame), camera, pixels).depth - depths) < 1e-4)

    def view(self, camera: Camera, frame: int) -> View:
        read_image = partial(photograph, self.solids(frame), camera)
        return View(frame, camera, read_image, lambda: self.hits(camera, frame).depth)

    def still_views(self, camera: Camera, name: str) -> list[View]:
        """Of every frame, from a camera that stands still."""
        empty = cache(partial(photograph, [solid for solid in self.solids(0) if not solid.part], camera))

        def read_image(frame: int) -> UInt8[np.ndarray, "H W 3"]:
            return retouch(empty(), self.solids(frame), camera)

        return [View(frame, camera, partial(read_image, frame), camera_name=name) for frame in range(self.frames)]

    def tracks(self, spacing: int = 4, every: int = 10) -> Tracks:
        """Of the moving points that the moving camera sees on a grid of pixels, in every so many frames."""
        frames, seeds = range(self.frames), []
        for frame in frames[::every]:
            camera = self.path_camera(frame)
            seeds.append(cast(self.solids(frame), camera, camera.pixel_centres().numpy()[::spacing, ::spacing]))
        fields = ([getattr(hits, name)[self.parts(hits) > 0] for hits in seeds] for name in ("depth", "solid", "point"))
        followed = Hits(*map(np.concatenate, fields))
        positions = np.stack([self.follow(followed, frame) for frame in frames])
        visible = np.stack([self.sees(self.path_camera(frame), frame, positions[frame]) for frame in frames])
        return Tracks(torch.from_numpy(positions).float(), torch.from_numpy(visible))


RIG_SHOOT = Shoot(frames=40)


def film_video(shoot: Shoot = Shoot()) -> Recording:
    """What a phone with a depth sensor would give: pictures, depth and poses, but no masks or tracks."""
    views = (shoot.view(shoot.path_camera(frame), frame) for frame in range(shoot.frames))
    return Recording("the demo scene", tuple(views), FPS, torch.from_numpy(UP))


def film_rig(cameras: int = 16, shoot: Shoot = RIG_SHOOT) -> Recording:
    """A ring of cameras, alternately low and high, open where the pillar stands; and three test cameras within it."""
    ring = {f"ring{i:02d}": shoot.camera(a, 15 + 20 * (i % 2)) for i, a in enumerate(np.linspace(165, 465, cameras))}
    tests = {f"test{i}": shoot.camera(azimuth, 25) for i, azimuth in enumerate((215, 315, 415))}
    views = (view for name, camera in (ring | tests).items() for view in shoot.still_views(camera, name))
    return Recording("the demo rig", tuple(views), FPS, torch.from_numpy(UP), test_cameras=tuple(tests))
