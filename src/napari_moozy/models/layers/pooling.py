"""Pool a case's slide embeddings with no learned weights."""

from torch import Tensor, nn

from napari_moozy.models.layers.blocks import Summary
from napari_moozy.models.layers.dropout import Draw


class MeanPooling(nn.Module):
    """The mean stands in for a case transformer, in a model that has none."""

    def forward(self, slide_embeddings: Tensor, draw: Draw | None = None) -> Summary:
        """Average embeddings [batch, slides, width]. Each slide gets the same attention."""
        batch, slides, _ = slide_embeddings.shape
        mean = slide_embeddings.mean(1)
        return Summary(mean, mean.new_full((batch, slides), 1 / slides), mean)
