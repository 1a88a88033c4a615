"""gsplat's four calls in plain torch, so that the CUDA path runs on the CPU and is the oracle for the Numba kernels.

Each stand-in is first bound to the real function's signature. Projection is gsplat's own torch reference.
"""

import inspect
from types import SimpleNamespace

import gsplat
import torch
from gsplat.cuda import _torch_impl


def bound_like(real):
    def decorate(stand_in):
        def call(*args, **kwargs):
            bound = inspect.signature(real).bind(*args, **kwargs)
            bound.apply_defaults()
            return stand_in(SimpleNamespace(**bound.arguments))

        return call

    return decorate


@bound_like(gsplat.fully_fused_projection)
def fully_fused_projection(a):
    assert a.covars is None and not a.packed and a.viewmats.shape == (1, 4, 4) and a.Ks.shape == (1, 3, 3)
    covariances, _ = _torch_impl._quat_scale_to_covar_preci(a.quats, a.scales, compute_preci=False)
    radii, *rest = _torch_impl._fully_fused_projection(
        a.means, covariances, a.viewmats, a.Ks, a.width, a.height, eps2d=a.eps2d, near_plane=a.near_plane
    )
    # gsplat drops a splat whose three sigma miss the picture, though an opaque one reaches 3.33. The kernels keep it.
    return (rest[1] > a.near_plane).to(radii), *rest


@bound_like(gsplat.isect_tiles)
def isect_tiles(a):
    """Every splat with a radius, front to back, as if the picture were one tile."""
    assert a.radii.dtype == torch.int32 and a.radii.shape == a.depths.shape == a.means2d.shape[:2]
    order = a.depths[0].argsort(stable=True)
    return None, (a.tile_width, a.tile_height), order if order.is_meta else order[a.radii[0, order] > 0]


@bound_like(gsplat.isect_offset_encode)
def isect_offset_encode(a):
    assert a.isect_ids == (a.tile_width, a.tile_height)
    return torch.empty(a.n_cameras, a.tile_height, a.tile_width)


@bound_like(gsplat.rasterize_to_pixels)
def rasterize_to_pixels(a):
    assert a.colors.shape[:2] == a.opacities.shape == a.means2d.shape[:2]
    assert a.isect_offsets.shape == (1, -(-a.image_height // a.tile_size), -(-a.image_width // a.tile_size))
    (x, y), (xx, xy, yy) = a.means2d[0, a.flatten_ids].T, a.conics[0, a.flatten_ids].T
    dx = torch.arange(a.image_width, device=x.device)[None, :, None] + 0.5 - x
    dy = torch.arange(a.image_height, device=x.device)[:, None, None] + 0.5 - y
    alpha = (a.opacities[0, a.flatten_ids] * torch.exp(-0.5 * (xx * dx**2 + yy * dy**2) - xy * dx * dy)).clamp(
        max=0.999
    )
    alpha = alpha * (alpha >= 1 / 255)
    after = torch.log1p(-alpha).cumsum(-1).exp()
    weights = alpha * after / (1 - alpha) * (after > 1e-4)
    return (weights @ a.colors[0, a.flatten_ids])[None], weights.sum(-1, keepdim=True)[None]


GSPLAT = SimpleNamespace(
    fully_fused_projection=fully_fused_projection,
    isect_tiles=isect_tiles,
    isect_offset_encode=isect_offset_encode,
    rasterize_to_pixels=rasterize_to_pixels,
)
