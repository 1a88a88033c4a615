"""The named pictures of an edited scene, each [H, W, C]."""

from collections import UserDict
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from splat4d.camera import Camera
from splat4d.edit.edited import EditedScene
from splat4d.render.labels import painted, part_ids, recoloured
from splat4d.render.picture import clipped, draw
from splat4d.scene.layer import Layer
from splat4d.scene.look import Look


class Outputs(UserDict):
    """Those that take another pass are rendered only if they are asked for. Numbers are floats, for colour maps."""

    def __init__(
        self,
        edited: EditedScene,
        camera: Camera,
        frame: float,
        look: Look | None = None,
        backdrop: Float[Tensor, "3"] | None = None,
        within: Callable[[Float[Tensor, "N 3"]], Bool[Tensor, "N"]] | None = None,
    ) -> None:
        self._camera = clipped(camera.to(edited.scene.gaussians.table.device), edited.near)
        self._look = look or Look(torch.ones(()))
        self._layers = [layer.posed() for layer in edited.layers(frame)]
        if within:
            self._layers = [_cropped(layer, within) for layer in self._layers]
        picture, self._objects = draw(self._layers, self._camera), edited.object_of_part
        if backdrop is None:
            rgb = self._look(picture.over(edited.backdrop))
        else:
            rgb = replace(picture, rgb=self._look(picture.rgb)).over(backdrop)
        super().__init__(rgb=rgb.clamp_(0, 1), depth=picture.depth, accumulation=picture.accumulation)
        self._rgb = rgb
        self.data |= {"part_id": Outputs._part_id, "object_id": Outputs._object_id, "parts": Outputs._parts}

    def __getitem__(self, name: str) -> Tensor:
        value = super().__getitem__(name)
        return value(self) if callable(value) else value

    @cached_property
    def ids(self) -> Int[Tensor, "H W"]:
        return part_ids(self._layers, self._camera)

    def _part_id(self) -> Float[Tensor, "H W 1"]:
        return self.ids[..., None].float()

    def _object_id(self) -> Float[Tensor, "H W 1"]:
        return self._rgb.new_tensor(self._objects)[self.ids, None]

    def _parts(self) -> Float[Tensor, "H W 3"]:
        return painted(self._rgb, self.ids)

    def matte(self) -> Float[Tensor, "H W 4"]:
        """The selection's own colour, not premultiplied, and how much of each pixel it makes up."""
        shades = self._rgb.new_zeros(2, len(self._objects), 3)
        shades[1] = 1
        lit = [layer if layer.selected else recoloured(layer, shades[0]) for layer in self._layers]
        flat = [recoloured(layer, shades[int(layer.selected)]) for layer in self._layers]
        colour, alpha = draw(lit, self._camera).rgb, draw(flat, self._camera).rgb[..., :1]
        colour = replace(self._look, taps=None)(colour)  # softening would part it from its alpha
        return torch.cat([colour / alpha.clamp(min=1e-4), alpha], -1).clamp(0, 1)


def _cropped(layer: Layer, within: Callable[[Tensor], Tensor]) -> Layer:
    means = layer.gaussians.at(layer.frame).means
    return replace(layer, gaussians=layer.gaussians[within(means + means.new_tensor(layer.shift)).nonzero()[:, 0]])
