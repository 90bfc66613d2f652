"""CARE's maps show each region's weight, the attention in the heaviest one, and evidence."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_moozy.map_kinds import REGION_WEIGHT, ROI_ATTENTION
from napari_moozy.models.care.encoder import Encoded
from napari_moozy.models.predictions import as_array
from napari_moozy.records import Floats, Ints, Maps


class SlideMaps(NamedTuple):
    """This turns the encoder's output for one slide into a value for each row of its features."""

    patches: int
    rows: Ints  # those that were used
    encoded: Encoded

    def by_row(self, values: Tensor, unused: float = np.nan) -> Floats:
        """Spread the values of the patches that were used over all rows, [patches, ...]."""
        whole = np.full((self.patches, *values.shape[1:]), unused, np.float32)
        whole[self.rows] = as_array(values)
        return whole

    def region_labels(self) -> Ints:
        """Give each patch's region, or -1 for a patch that was not used."""
        return self.by_row(self.encoded.region, -1).astype(np.int64)

    def heatmaps(self) -> Maps:
        """Give each patch its region's weight, and its attention if that region is the heaviest."""
        encoded = self.encoded
        assert encoded.attention is not None
        is_heaviest = encoded.region == encoded.weights.argmax()
        weights = self.by_row(encoded.weights[encoded.region])
        attention = self.by_row(torch.where(is_heaviest, encoded.attention, torch.nan))
        return {REGION_WEIGHT: weights, ROI_ATTENTION: attention}

    def evidence(self, direction: Tensor) -> Floats:
        """Split a score among the patches, from its gradient ``direction`` on the slide embedding.

        The embedding is a weighted sum of regions, and each one's patches share its part equally.
        """
        encoded = self.encoded
        parts = encoded.weights * (encoded.region_embeddings.float() @ direction)
        return self.by_row((parts / encoded.region.bincount())[encoded.region])
