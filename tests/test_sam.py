"""The paper's discovery, with the real architectures at a tiny size and random weights."""

import numpy as np
import pytest
import torch
import transformers

from motionsplicer_ns import sam_masks
from motionsplicer_ns.footage import RigFootage
from motionsplicer_ns.settings import MotionSplicerSettings
from splat4d.errors import InputError
from splat4d.priors import sam
from splat4d.splits import split_rig

from rigs import RIG

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("models")
    vision = {
        "hidden_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "global_attn_indexes": [],
        "mlp_dim": 32,
    }
    transformers.SamModel(transformers.SamConfig(vision_config=vision)).save_pretrained(folder / "sam")
    config = transformers.Sam2VideoConfig(memory_attention_num_layers=1)
    transformers.Sam2VideoModel(config).save_pretrained(folder / "sam2")
    return MotionSplicerSettings(discovery="sam", sam_model=str(folder / "sam"), sam2_model=str(folder / "sam2"))


def test_sam2_keeps_its_prompt_and_labels_every_picture_at_its_own_size(settings):
    first = np.zeros((60, 80), np.int64)
    first[10:30, 10:30], first[35:55, 50:70] = 1, 2
    images = [np.zeros((60, 80, 3), np.uint8), np.zeros((80, 50, 3), np.uint8)]
    same, later = sam.propagate(settings.sam2_model, images, first, CPU)
    assert (same == first).mean() > 0.99 and later.shape == (80, 50)


def test_masks_go_along_the_tour_come_back_in_the_cameras_order_and_are_cached(settings, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(sam, "AREA", (0, 2))
    calls = []

    def propagate(name, images, first, device):
        calls.append(first)
        return [(image.max(2) > 60).astype(np.int64) for image in images]

    monkeypatch.setattr(sam, "propagate", propagate)
    footage = RigFootage(split_rig(RIG, frames=(0, 3)).train, CPU)
    masks, again = (sam_masks.sam_masks(footage, footage.cameras, settings) for _ in range(2))
    assert len(calls) == 1 and calls[0].any() and all(map(np.array_equal, masks, again, strict=True))
    for mask, views in zip(masks, RIG.rig.values(), strict=False):
        moved = np.abs(views[2].image().astype(int) - views[0].image()).max(2) > 20
        assert (mask == moved).mean() > 0.999


def test_a_missing_model_gets_one_line(tmp_path):
    with pytest.raises(InputError, match="this model cannot be loaded"):
        sam.propagate(str(tmp_path), [], np.ones((4, 4), np.int64), CPU)


def test_the_tour_goes_from_neighbour_to_neighbour():
    assert sam_masks.tour(torch.tensor([[0.0, 0, 0], [3, 0, 0], [1, 0, 0], [2, 0, 0]]), 1) == [1, 3, 2, 0]
