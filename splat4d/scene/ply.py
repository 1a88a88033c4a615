"""Static splats in the PLY layout of 3D Gaussian Splatting."""

from pathlib import Path

import numpy as np
import torch

from splat4d.errors import InputError
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.static import static_gaussians

HEADER_BYTES = 8192


def read_ply(file: Path) -> Gaussians4D:
    """Plain, or compressed as SuperSplat does."""
    import gsply

    try:
        with file.open("rb") as stream:
            header = stream.read(HEADER_BYTES).split(b"end_header")[0]
        if b"element chunk" not in header and header.count(b"property ") != header.count(b"property float "):
            raise ValueError("gsply would misread columns that are not floats")
        data = gsply.plyread(file)
    except OSError as error:
        raise InputError(f"{file}: this splat cannot be read ({error.strerror}). Check the path.") from error
    except (ValueError, IndexError, KeyError) as error:
        raise InputError(
            f"{file}: this is not a whole Gaussian splat in binary PLY. Export it again as one."
        ) from error
    coefficients = np.hstack([data.sh0, data.shN.reshape(len(data), -1)]) if len(data) else np.zeros((0, 3))
    fields = data.means, data.scales, data.quats, data.opacities.clip(-20, 20), coefficients
    gaussians = static_gaussians(*map(torch.tensor, fields))
    return gaussians[gaussians.table.isfinite().all(0).nonzero()[:, 0]]


def write_ply(gaussians: Gaussians4D, file: Path, degree: int) -> None:
    """Of Gaussians that neither move nor change. Harmonics are padded with zeros, or cut, to this degree."""
    count, terms = len(gaussians), (degree + 1) ** 2
    coefficients = gaussians.coefficients.reshape(count, gaussians.harmonics.directions, 3).mT
    coefficients = torch.nn.functional.pad(coefficients, (0, terms - gaussians.harmonics.directions))
    columns = {
        "f_dc_": coefficients[..., 0],
        "f_rest_": coefficients[..., 1:].flatten(1),
        "opacity": gaussians.opacity_logits,
        "scale_": gaussians.log_scales,
        "rot_": torch.nn.functional.normalize(gaussians.quaternions, dim=1),
    }
    names = ["x", "y", "z", "nx", "ny", "nz"]
    for name, values in columns.items():
        names += [f"{name}{index}" for index in range(values.shape[1])] if name.endswith("_") else [name]
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"element vertex {count}",
        *(f"property float {n}" for n in names),
    ]
    rows = torch.cat([gaussians.means, torch.zeros_like(gaussians.means), *columns.values()], 1)
    with file.open("wb") as stream:
        stream.write("\n".join([*header, "end_header\n"]).encode())
        rows.numpy().astype("<f4", copy=False).tofile(stream)
