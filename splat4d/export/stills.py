"""Layers as plain Gaussians, for formats that know nothing of handles, ghosts or a backdrop."""

import math
from dataclasses import replace

import torch

from splat4d.fit.surfels import discs
from splat4d.scene.gaussians import COLOUR, FOREVER, Gaussians4D
from splat4d.scene.harmonics import Harmonics
from splat4d.scene.layer import Layer
from splat4d.scene.similarity import sphere_points

SKY_GAUSSIANS, SKY_RADIUS = 300, 7.0


def still(layer: Layer, degree: int) -> Gaussians4D:
    """Every Gaussian at the layer's moment, for ever, with harmonics of at least its own degree. The dead are clear."""
    gaussians, harmonics = layer.posed().gaussians, Harmonics(degree, 0, 0, 0)
    moment = gaussians.at(layer.frame)
    held = Gaussians4D(torch.zeros(COLOUR + harmonics.size, len(gaussians)), gaussians.parts, harmonics)
    held.means[:], held.log_durations[:] = moment.means + torch.tensor(layer.shift), FOREVER
    held.log_scales[:], held.quaternions[:] = gaussians.log_scales, gaussians.quaternions
    held.opacity_logits[:, 0] = (moment.opacities * moment.alive * (layer.opacity * layer.ghost)).logit(1e-7)
    held.coefficients[:, : 3 * gaussians.harmonics.directions] = moment.coefficients.flatten(1)
    return held


def living(layer: Layer) -> Layer:
    """Without the Gaussians that belong to other moments."""
    if layer.binding:
        return layer
    return replace(layer, gaussians=layer.gaussians[layer.gaussians.alive(layer.frame).nonzero()[:, 0]])


def sky(backdrop: tuple[float, ...]) -> list[Layer]:
    """A sphere of that colour round the whole scene, unless it is black."""
    if not any(backdrop):
        return []
    normals, radius = sphere_points(SKY_GAUSSIANS), SKY_RADIUS * math.sqrt(4 * math.pi / SKY_GAUSSIANS)
    surfels = torch.cat([SKY_RADIUS * normals, normals, torch.tensor([*backdrop, radius]).expand(len(normals), 4)], 1)
    gaussians = discs(surfels, torch.tensor([[0.0, 0, 1]]), Harmonics(0, 0, 0, 0), part=0)
    gaussians.opacity_logits[:], gaussians.log_durations[:] = 6, FOREVER
    return [Layer(gaussians, 0)]
