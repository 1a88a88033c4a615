"""Serves a recording's views to nerfstudio's viewer, renderer and evaluation. Training reads the recording itself."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from jaxtyping import UInt8
from nerfstudio.data.datamanagers.base_datamanager import DataManager, VanillaDataManager
from nerfstudio.data.datamanagers.full_images_datamanager import FullImageDatamanagerConfig
from nerfstudio.data.dataparsers.base_dataparser import DataparserOutputs
from nerfstudio.data.datasets.base_dataset import InputDataset
from nerfstudio.data.utils.dataloaders import FixedIndicesEvalDataloader, RandIndicesEvalDataloader
from nerfstudio.utils.rich_utils import CONSOLE

from splat4d.errors import InputError
from splat4d.host.dataparser import RecordingDataParser

if TYPE_CHECKING:
    from splat4d.long.workshop import Workshop
    from splat4d.recording import Recording
    from splat4d.splits import Splits


@dataclass
class RecordingDataManagerConfig(FullImageDatamanagerConfig):
    """Where the frames come from."""

    _target: type = field(default_factory=lambda: RecordingDataManager)
    stored = None
    """A finished run's `StoredViews`. They are no option, but `ns-render dataset` builds a second manager from here."""

    def parser(self) -> RecordingDataParser:
        self.dataparser.data = self.data or self.dataparser.data
        parser = self.dataparser.setup()
        if not isinstance(parser, RecordingDataParser):
            raise InputError(f"{type(parser).__name__} gives no frame times. Use video-data or rig-data.")
        return parser


class RecordingDataset(InputDataset):
    def __init__(self, outputs: DataparserOutputs, recording: "Recording") -> None:
        # `ns-render dataset` strips what the names have in common, which could be the camera, or all of a lone view's.
        names = [*outputs.image_filenames, Path("unused")]
        super().__init__(replace(outputs, image_filenames=names))
        self._views = recording.views

    def __len__(self) -> int:
        return len(self._views)

    def get_numpy_image(self, image_idx: int) -> UInt8[np.ndarray, "H W 3"]:
        return self._views[image_idx].image()

    def get_metadata(self, data: dict[str, Any]) -> dict[str, torch.Tensor]:
        scored = self._views[data["image_idx"]].scored()
        return {} if scored is None else {"scored": torch.from_numpy(scored)}


class RecordingDataManager(VanillaDataManager):
    """`ns-render spiral` insists on this base class, and `ns-render dataset` on that of the config."""

    run_folder = Path()

    def __init__(
        self,
        config: RecordingDataManagerConfig,
        device: torch.device | str = "cpu",
        test_mode: str = "val",
        workshop: "Workshop | None" = None,
        **kwargs: Any,
    ) -> None:
        self.config, self.device, self.test_mode, self.world_size = config, device, test_mode, 1
        self.dataparser = config.parser()
        self.dataparser.device, self.dataparser.workshop = torch.device(device), workshop
        if config.stored:
            self.dataparser.splits = config.stored.splits
        elif config.camera_res_scale_factor != 1:
            raise InputError(
                "--pipeline.datamanager.camera-res-scale-factor is not used. Give the dataparser --downscale-factor."
            )
        self.splits: Splits = self.dataparser.splits
        self.includes_time = True
        self.train_dataparser_outputs = self.dataparser.get_dataparser_outputs("train")
        self.train_dataset = RecordingDataset(self.train_dataparser_outputs, self.splits.train)
        self.eval_dataset = RecordingDataset(self.dataparser.get_dataparser_outputs("test"), self.splits.evaluation)
        if test_mode != "inference" and not self.splits.held_out.views:
            CONSOLE.print("No views are held out, so evaluation uses the training views.", soft_wrap=True)
        DataManager.__init__(self)

    def setup_train(self) -> None:
        """The method loads its own frames."""

    def setup_eval(self) -> None:
        self.eval_dataloader = RandIndicesEvalDataloader(self.eval_dataset, self.device)
        self.fixed_indices_eval_dataloader = FixedIndicesEvalDataloader(self.eval_dataset, device=self.device)

    def get_train_rays_per_batch(self) -> int:
        width, height = self.splits.train.views[0].size
        return width * height

    def get_datapath(self) -> Path:
        """Where the viewer keeps camera paths."""
        return self.run_folder
