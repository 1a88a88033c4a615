"""SAM, which gives the mask round a point, and SAM2, which carries masks through a video. Labels count from 1."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
import transformers
from jaxtyping import Bool, Float, Int, UInt8
from torch import Tensor
from torch.nn.functional import interpolate

from splat4d.priors.hub import fast_precision, load, load_model
from splat4d.progress import shown

Image = UInt8[np.ndarray, "H W 3"]
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""Both models take pictures normalised as ImageNet's."""
AREA = 0.001, 0.3
"""The least and most of a picture that one mask may cover."""
CPU_SIDE = 512
"""SAM2 was trained at twice this, which costs a CPU ten times as much."""
PROMPT_SIDE = 448
"""On a CPU too. Its attention windows tile this size, where at 512 they are nearly half padding."""


def _normalised(image: Image, width: int, height: int) -> Float[Tensor, "3 h w"]:
    resized = torch.from_numpy(cv2.resize(image, (width, height))) / 255
    return ((resized - torch.tensor(MEAN)) / torch.tensor(DEVIATION)).permute(2, 0, 1)


def _sam2(kind: Any, name: str, device: torch.device, cpu_side: int) -> Any:
    config = load(kind.config_class, name)
    if device.type == "cpu" and config.prompt_encoder_config.image_size > cpu_side:
        config.image_size = config.prompt_encoder_config.image_size = cpu_side
        config.memory_attention_rope_feat_sizes = [cpu_side // 16] * 2
        config.vision_config.backbone_feature_sizes = [[cpu_side // stride] * 2 for stride in (4, 8, 16)]
    return load_model(kind, name, config=config).to(device)


@torch.no_grad()
def segment(
    name: str, image: Image, interest: Float[np.ndarray, "H W"], most: int, device: torch.device
) -> Int[np.ndarray, "H W"]:
    """Prompts at the most interesting pixel that has no mask yet, for as long as one is above 0."""
    model, (height, width) = load_model(transformers.SamModel, name).to(device), image.shape[:2]
    side = model.config.vision_config.image_size
    zoom = side / max(width, height)
    inner = _normalised(image, round(width * zoom), round(height * zoom))
    padded = torch.nn.functional.pad(inner, (0, side - inner.shape[2], 0, side - inner.shape[1]))
    embedding = model.get_image_embeddings(padded[None].to(device))
    labels, interest = np.zeros((height, width), np.int64), interest.copy()
    for _ in range(4 * most):
        if interest.max() <= 0 or labels.max() == most:
            break
        y, x = divmod(int(interest.argmax()), width)
        result = model(image_embeddings=embedding, input_points=torch.tensor([[[[x * zoom, y * zoom]]]], device=device))
        logits = interpolate(result.pred_masks[0], (max(width, height),) * 2, mode="bilinear")[0, :, :height, :width]
        masks = (logits[result.iou_scores[0, 0].argsort(descending=True)] > 0).cpu().numpy() & (labels == 0)
        if fitting := [mask for mask in masks if AREA[0] < mask.mean() < AREA[1]]:
            labels[fitting[0]] = labels.max() + 1
        interest[cv2.dilate((labels > 0).astype(np.uint8), np.ones((5, 5), np.uint8)) > 0] = 0
        cv2.circle(interest, (x, y), max(width, height) // 30, 0, cv2.FILLED)
    return labels


@torch.no_grad()
def propagate(
    name: str, images: Sequence[Image], first: Int[np.ndarray, "H W"], device: torch.device
) -> list[Int[np.ndarray, "H W"]]:
    """Labels for each image, from those of the first."""
    model = _sam2(transformers.Sam2VideoModel, name, device, CPU_SIDE)
    side = model.config.image_size
    session = transformers.Sam2VideoInferenceSession(
        video_height=side, video_width=side, inference_device=device, inference_state_device=device, dtype=torch.float32
    )
    session.obj_with_new_inputs = list(range(1, first.max() + 1))
    for label in session.obj_with_new_inputs:
        mask = interpolate(torch.from_numpy(first == label)[None, None].float(), (side, side), mode="bilinear") > 0.5
        session.add_mask_inputs(session.obj_id_to_idx(label), 0, mask.float().to(device))
    results = []
    for image in shown(images, "Carrying masks with SAM2"):
        logits = model(session, frame=_normalised(image, side, side).to(device)).pred_masks
        best, labels = interpolate(logits, image.shape[:2], mode="bilinear")[:, 0].max(0)
        results.append(((labels + 1) * (best > 0)).cpu().numpy())
    return results


class Prompter:
    """SAM2 on single pictures, each of which is encoded once."""

    def __init__(self, name: str, images: Sequence[Image], device: torch.device) -> None:
        self._model = _sam2(transformers.Sam2Model, name, device, PROMPT_SIDE)
        self._images, self._side, self._device = images, self._model.config.prompt_encoder_config.image_size, device
        self._embeddings: dict[int, list[Tensor]] = {}

    @torch.no_grad()
    def __call__(
        self, index: int, points: Float[np.ndarray, "P K 2"], kinds: Int[np.ndarray, "P K"]
    ) -> tuple[Bool[np.ndarray, "C H W"], Float[np.ndarray, "C"]]:
        """Three masks for each prompt, and SAM2's faith in them. Kinds: 1 inside, 2 and 3 a box's corners, -1 none."""
        image, side, device = self._images[index], self._side, self._device
        with fast_precision(device):
            if index not in self._embeddings:
                self._embeddings[index] = self._model.get_image_embeddings(
                    _normalised(image, side, side)[None].to(device)
                )
            result = self._model(
                image_embeddings=self._embeddings[index],
                input_points=torch.tensor(points * side / image.shape[1::-1] - 0.5).float()[None].to(device),
                input_labels=torch.tensor(kinds)[None].to(device),
            )
        masks = interpolate(result.pred_masks[0].float(), image.shape[:2], mode="bilinear") > 0
        return masks.flatten(0, 1).cpu().numpy(), result.iou_scores.flatten().float().cpu().numpy()
