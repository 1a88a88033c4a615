"""A benchmark's own test views, through the real commands."""

import json

import numpy as np
from PIL import Image

import layouts
from commands import run


def test_dycheck_is_scored_on_its_validation_camera_within_its_masks(tmp_path):
    data = layouts.write_dycheck(tmp_path / "cart")
    for file in data.glob("rgb/2x/1_*.png"):  # spoilt where the masks are 0
        picture = np.array(Image.open(file))
        picture[:, 52:] = 255
        Image.fromarray(picture).save(file)
    run("ns-train", "minute4d", "--data", data, "--vis", "tensorboard", "--max-num-iterations", 60, cwd=tmp_path)
    (config,) = tmp_path.glob("outputs/cart/minute4d/*/config.yml")
    run("ns-eval", "--load-config", config, cwd=tmp_path)
    scores = json.loads((tmp_path / "output.json").read_text())["results"]
    assert scores["mpsnr"] > 15 > 10 > scores["psnr"] and scores["mssim"] > scores["ssim"]
    run("ns-render", "dataset", "--load-config", config, "--rendered-output-names", "rgb", cwd=tmp_path)
    assert sorted(file.name for file in tmp_path.glob("renders/test/rgb/cam1/*")) == ["00001.jpg", "00003.jpg"]
