"""A monocular depth model, through `transformers`."""

import numpy as np
import torch
import transformers
from jaxtyping import Float, UInt8
from torch.nn.functional import interpolate

from splat4d.priors.hub import load, load_model

METRIC = "zoedepth", "depth_pro", "glpn"
"""These give depth, as do configurations that say "metric". The rest give its inverse."""


class DepthModel:
    def __init__(self, name: str, device: torch.device) -> None:
        self._model = load_model(transformers.AutoModelForDepthEstimation, name).to(device)
        self._processor, self._device = load(transformers.AutoImageProcessor, name), device

    @torch.no_grad()
    def __call__(self, image: UInt8[np.ndarray, "H W 3"]) -> Float[np.ndarray, "H W"]:
        """Nearness (inverse depth), but for a scale and a shift."""
        outputs, config = (
            self._model(**self._processor(image, return_tensors="pt").to(self._device)),
            self._model.config,
        )
        padding = {"source_sizes": [image.shape[:2]]} if config.model_type == "zoedepth" else {}
        values = self._processor.post_process_depth_estimation(outputs, **padding)[0]["predicted_depth"].squeeze()
        if config.model_type in METRIC or getattr(config, "depth_estimation_type", "") == "metric":
            values = 1 / values.clamp(min=1e-3)
        return interpolate(values[None, None].float(), image.shape[:2], mode="bilinear")[0, 0].cpu().numpy()
