"""A third slide encoder, added as a newcomer would add one: a class and a row in the registry."""

import numpy as np
import torch

from napari_moozy.models.patch.descriptor import DESCRIPTOR_NAME
from napari_moozy.models.protocol import SlideModel
from napari_moozy.pipeline import registry
from napari_moozy.records import CaseEncoding

TOY_MAP = "toy_loudness"  # It has no row in the table of heatmaps.
TOY_TITLE = "Toy loudness"
TOY_WEIGHTS = np.random.default_rng(0).normal(0, 0.1, (48, 8)).astype(np.float32)
_KEY = "toy_weights"


class ToyModel(SlideModel):
    """A patch's token is tanh(features @ weights), and its loudness is that token's length.

    A slide is the mean of its tokens, and a case is the mean of its slides.
    """

    patch_encoder = DESCRIPTOR_NAME

    def __init__(self, weights):
        self.weights = weights
        self.feature_width = len(weights)

    @classmethod
    def from_checkpoint(cls, contents):
        return cls(contents[_KEY])

    def encode(self, slides, options, compute, progress):
        features = [torch.from_numpy(slide.values) for slide in slides.values()]
        tokens = [torch.tanh(values @ self.weights) for values in features]
        embeddings = torch.stack([of_slide.mean(0) for of_slide in tokens])
        maps = [{TOY_MAP: of_slide.norm(dim=1).numpy()} for of_slide in tokens]
        return CaseEncoding(
            embedding=embeddings.mean(0).numpy(),
            slide_attention=np.full(len(slides), 1 / len(slides), np.float32),
            slide_embeddings=tuple(embeddings.numpy()),
            maps=tuple(of_slide if options.heatmaps else {} for of_slide in maps),
        )


def install_toy_model(folder, monkeypatch):
    """Write the toy's checkpoint into a folder, add its row to the registry, and give the file.

    The row holds in this process only.
    """
    monkeypatch.setitem(registry.ARCHITECTURES, _KEY, f"{__name__}:ToyModel")
    file = folder / "toy.pt"
    torch.save({_KEY: torch.from_numpy(TOY_WEIGHTS)}, file)
    return file
