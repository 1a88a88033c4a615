"""The CUDA path: its images and gradients against the CPU's, then both methods on the demo scene, and plain gsplat.

With no --data it needs no nerfstudio and no install, only Python 3.12 or later, and:
torch, gsplat, Numba, SciPy, OpenCV, psutil, platformdirs, rich, jaxtyping, roma, pytorch-msssim.
"""

import sys
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.common import HOLDOUT_EVERY, now, parser, prepared
from benchmarks.plain_gsplat import PlainGsplat
from minute4d_ns.fit import Fit
from minute4d_ns.settings import Minute4DSettings
from motionsplicer_ns.fit import Fit as RigFit
from motionsplicer_ns.settings import MotionSplicerSettings
from splat4d.demo.film import Shoot, film_rig, film_video
from splat4d.fit.loss import PictureLoss
from splat4d.metrics import mean_psnr
from splat4d.prepare.settings import PreparationSettings
from splat4d.recording import Recording
from splat4d.render.conventions import TALLIES, Rasterizer
from splat4d.render.cpu.rasterizer import CpuRasterizer
from splat4d.render.cuda import GsplatRasterizer
from splat4d.render.device import usable_device
from splat4d.render.picture import render_scene
from splat4d.scene.look import Look
from splat4d.splits import Splits, split_rig

TOLERANCE = 0.02
"""gsplat cuts each splat off at the tiles within three sigma, and the CPU kernels do not."""
PLAIN_STEPS = 2
"""For each of ours."""
POINTS = 20
Curve = list[tuple[float, float]]
"""Seconds, and the held-out PSNR after them."""


def differences(fit: Fit, device: torch.device) -> dict[str, float]:
    """Relative, between the CPU kernels and gsplat, for the same gradient on the picture."""
    cpu, index = torch.device("cpu"), len(fit.footage) // 2
    camera, frame, target = fit.footage.cameras[index], fit.footage.frames[index], fit.footage.to(cpu).target(index)
    loss = PictureLoss(0.2, 0.4)(
        CpuRasterizer().forward(fit.gaussians.to(cpu), camera.to(cpu), frame), target, Look(torch.ones(3))
    )

    def results(rasterizer: Rasterizer, where: torch.device) -> list[torch.Tensor]:
        planes = rasterizer.forward(fit.gaussians.to(where), camera.to(where), frame)
        tally = torch.zeros(TALLIES, len(fit.gaussians), device=where)
        gradients = rasterizer.backward(loss.plane_grads.to(where), loss.error.to(where), tally)
        return [planes.cpu(), torch.where(gradients.visible, gradients.table, 0).cpu(), tally[1:].cpu()]

    pairs = zip(
        ("picture", "gradients", "tally"),
        results(CpuRasterizer(), cpu),
        results(GsplatRasterizer(), device),
        strict=True,
    )
    return {name: float((ours - theirs).norm() / ours.norm()) for name, ours, theirs in pairs}


def report(name: str, method: Fit | PlainGsplat | RigFit, splits: Splits, device: torch.device) -> Curve:
    """Scoring is not timed."""
    torch.cuda.reset_peak_memory_stats(device)
    seconds, curve = 0.0, []
    for steps in torch.arange(method.steps).chunk(POINTS):
        start = now(device)
        for step in steps.tolist():
            method.step(step)
        seconds += now(device) - start
        curve.append((seconds, mean_psnr(method.scene, splits.held_out.views)))
    scene, views = method.scene, [(view.camera.to(device), view.frame) for view in splits.train.views]
    start = now(device)
    for view in views:
        render_scene(scene, *view)
    fps, megabytes = len(views) / (now(device) - start), torch.cuda.max_memory_allocated(device) / 1e6
    print(
        f"{name}: {1e3 * seconds / method.steps:.2f} ms a step, {seconds:.1f} s, {fps:.0f} fps, {megabytes:.0f} MB, "
        f"{len(scene.gaussians):,} Gaussians, {curve[-1][1]:.2f} dB held out",
        flush=True,
    )
    return curve


def race(ours: Curve, plain: Curve) -> str:
    """To the highest PSNR that both reach."""
    goal = min(max(psnr for _, psnr in curve) for curve in (ours, plain))
    one, other = (next(seconds for seconds, psnr in curve if psnr >= goal) for curve in (ours, plain))
    return f"to {goal:.2f} dB: {one:.1f} s, and plain gsplat {other:.1f} s, which is {other / one:.1f} times as long"


def compare_video(video: Recording, downscale_factor: float, steps: int | None, device: torch.device) -> None:
    splits = prepared(video, downscale_factor, HOLDOUT_EVERY, PreparationSettings(sam2_model=None))  # it may be offline
    fit = Fit(splits, Minute4DSettings(), device, steps)
    found, plain_steps = differences(fit, device), PLAIN_STEPS * fit.steps
    print("CPU against CUDA:", ", ".join(f"{name} {value:.1e}" for name, value in found.items()), flush=True)
    ours = report("minute4d", fit, splits, device)
    del fit
    plain = PlainGsplat(Fit(splits, Minute4DSettings(seg_track=False), device, plain_steps))
    print(race(ours, report("plain gsplat", plain, splits, device)))
    if not all(value < TOLERANCE for value in found.values()):
        raise SystemExit("The CPU and CUDA paths disagree.")


def time_rig(rig: Recording, steps: int | None, device: torch.device) -> None:
    splits = split_rig(rig)
    report("motionsplicer", RigFit(splits, MotionSplicerSettings(), device, steps), splits, device)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--steps", type=int)
    given, device = options.parse_args(), usable_device()
    if device.type != "cuda":
        raise SystemExit("This benchmark needs a GPU on which gsplat runs.")
    print(torch.cuda.get_device_name(device), "with torch", torch.__version__)
    if given.data:
        from dataparsers.formats import read_video  # the readers need more libraries

        compare_video(read_video(given.data), given.downscale_factor, given.steps, device)
    else:
        compare_video(film_video(Shoot(300, 360, 480)), given.downscale_factor, given.steps, device)
        time_rig(film_rig(), given.steps, device)
