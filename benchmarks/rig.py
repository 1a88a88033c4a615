"""The real `ns-train motionsplicer`, start to finish: time, peak memory, and scores. Other flags go to `ns-train`."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.command import run
from benchmarks.common import parser
from benchmarks.rig_scores import object_shares, part_overlaps, score
from dataparsers.formats import read_rig
from motionsplicer_ns.keyframes import well_spread
from splat4d.demo.film import RIG_SHOOT
from splat4d.recording import Recording
from splat4d.scene.runs import load_scene
from splat4d.splits import split_rig


def spread_cameras(recording: Recording, count: int | None) -> list[str]:
    names = [name for name in recording.rig if name not in recording.test_cameras]
    chosen = well_spread([recording.rig[name][0].camera for name in names], count or len(names))
    return [names[index] for index in chosen]


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--cameras", type=int, help="train on so many, well spread")
    options.add_argument("--output-dir", type=Path, help="keep the run there")
    given, flags = options.parse_known_args()
    recording = read_rig(given.data)
    cameras = spread_cameras(recording, given.cameras)
    with tempfile.TemporaryDirectory() as name:
        outputs = (given.output_dir or Path(name)).absolute()
        flags += [
            "--vis",
            "tensorboard",
            "--output-dir",
            outputs,
            *(["--data", given.data.absolute()] if given.data else []),
        ]
        data_flags = "rig-data", "--downscale-factor", given.downscale_factor, "--cameras", *cameras
        seconds, gigabytes = run(Path(name), "ns-train", "motionsplicer", *flags, *data_flags)
        scene = load_scene(max(outputs.glob("*/motionsplicer/*"), key=lambda folder: folder.name))
    splits = split_rig(recording, given.downscale_factor, cameras=cameras)
    print(f"{len(cameras)} cameras: {seconds:.0f} s, {gigabytes:.2f} GB, {len(scene.gaussians):,} Gaussians")
    print("held-out cameras:" if splits.held_out.views else "training cameras:", score(scene, splits))
    shares = object_shares(scene, splits)
    print("each object's share of the movers' pixels: mean", shares.mean(0).round(3), "least", shares.min(0).round(3))
    if not given.data:
        overlaps = part_overlaps(scene, splits, RIG_SHOOT, recording.downscaled(given.downscale_factor))
        print(f"IoU {np.mean([*overlaps.values()]):.3f}:", ", ".join(f"{k} {v:.2f}" for k, v in overlaps.items()))
