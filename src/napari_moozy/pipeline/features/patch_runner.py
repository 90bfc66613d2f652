"""Run a patch encoder as fast as its device allows, while the next patches are being decoded."""

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, nullcontext
from functools import cached_property, partial

import numpy as np
import torch

from napari_moozy.errors import MoozyError
from napari_moozy.models.device import Compute
from napari_moozy.models.memory import shrinking
from napari_moozy.models.patch.faster_products import FasterProducts
from napari_moozy.models.patch.int8 import in_int8
from napari_moozy.pipeline.patch_encoder import PatchNetwork
from napari_moozy.pipeline.plan import SlidePlan
from napari_moozy.prefetch import prefetched
from napari_moozy.records import PATCH_SIZE, Floats, Ints, Mask, PatchGrid, Pixels
from napari_moozy.slides.patches import Patches, read_block, read_patches
from napari_moozy.slides.slide import Slide

LEAST_COSINE = 0.99
CHECKED_PATCHES = 4
_GPU_BATCH = 128
_MOST_READERS = 8
_BLANK = np.full((1, PATCH_SIZE, PATCH_SIZE, 3), 255, np.uint8)


class PatchRunner:
    """A runner holds a patch encoder on its device, and shrinks its batch if memory runs out."""

    def __init__(self, network: PatchNetwork, compute: Compute) -> None:
        self._compute = compute
        self._on_cpu = compute.device == "cpu"
        self._batch = network.cpu_batch if self._on_cpu else _GPU_BATCH
        with compute.running():
            self._exact = network.to(compute.device)

    @cached_property
    def _network(self) -> PatchNetwork:
        if "int8" not in self._compute.precision:
            return self._exact
        try:
            network = in_int8(self._exact)
            self._run(network, _BLANK)
        except (AttributeError, RuntimeError) as error:
            raise MoozyError(
                "This patch encoder, or this build of torch, cannot run in int8. Use fp32.",
                settings=["precision"],
            ) from error
        return network

    @cached_property
    def width(self) -> int:
        """This is the length of a feature vector, found by encoding a blank patch."""
        return self._encode(_BLANK).shape[1]

    def require_faithful(self, plan: SlidePlan) -> None:
        """Refuse a reduced precision if it strays from fp32 on a few patches of a slide.

        What it loses depends on the weights and on the tissue, so it has to be tried.
        """
        slide, precision = plan.slide, self._compute.precision
        assert slide is not None
        rows = plan.even_rows[:CHECKED_PATCHES, None]
        pixels = np.concatenate([read_block(slide, plan.grid, row).pixels for row in rows])
        with torch.no_grad():
            exact = self._exact(self._exact.prepare(pixels, self._compute.device)).cpu()
        cosine = float(torch.cosine_similarity(exact, self._run(self._network, pixels)).min())
        if not cosine >= LEAST_COSINE:  # NaN is refused too.
            raise MoozyError(
                f"On {slide.path}, {precision} features have a cosine of {cosine:.3f} to exact "
                f"ones, under {LEAST_COSINE}. Use fp32 in place of {precision}.",
                settings=["precision"],
            )

    def features(
        self, slide: Slide, grid: PatchGrid, wanted: Mask, skip_empty: bool = False
    ) -> Generator[tuple[Ints, Floats], None, None]:
        """Yield batches of rows with their features [rows, width], NaN for damaged patches.

        With ``skip_empty``, patches of bare glass are not encoded, and their features are zero.
        """
        readers = 1 if self._on_cpu else min(_MOST_READERS, os.cpu_count() or 1)
        threads = torch.get_num_threads()
        with closing(read_patches(slide, grid, wanted, readers, skip_empty)) as blocks:
            batches = self._batches(blocks)
            if not (self._on_cpu and self._batch == 1):
                yield from (self._checked(slide, batch) for batch in batches)
                return
            # A patch for each core: none waits for another, and its work stays in its own cache.
            try:
                yield from prefetched(partial(self._alone, slide), batches, threads, 2 * threads)
            finally:
                torch.set_num_threads(threads)  # New threads start from the latest setting.

    def _batches(self, blocks: Iterable[Patches]) -> Iterator[Patches]:
        """Regroup the blocks that were read into batches of the current size."""
        held: Patches | None = None
        for block in blocks:
            held = held.joined(block) if held else block
            while len(held.rows) >= (size := self._batch):
                yield held.part(slice(size))
                held = held.part(slice(size, None))
        if held and len(held.rows):
            yield held

    def _alone(self, slide: Slide, batch: Patches) -> tuple[Ints, Floats]:
        """Encode a batch on one core."""
        if torch.get_num_threads() > 1:
            torch.set_num_threads(1)
        return self._checked(slide, batch)

    def _checked(self, slide: Slide, batch: Patches) -> tuple[Ints, Floats]:
        if batch.empty.all():
            values = np.zeros((len(batch.rows), self.width), np.float32)
        else:
            encoded = self._encode(batch.pixels[~batch.empty])
            values = np.zeros((len(batch.rows), encoded.shape[1]), np.float32)
            values[~batch.empty] = encoded
        if not np.isfinite(values).all():
            raise MoozyError(
                f"The patch encoder gave NaN for {slide.path}. Check its weights, or use fp32.",
                settings=["precision"],
            )
        values[batch.damaged] = np.nan
        return batch.rows, values

    def _encode(self, pixels: Pixels) -> Floats:
        def in_pieces(size: int) -> Floats:
            pieces = np.split(pixels, range(size, len(pixels), size))
            return torch.cat([self._run(self._network, piece) for piece in pieces]).numpy()

        with self._compute.running():
            values, self._batch = shrinking(in_pieces, self._batch, least=1)
        return values

    def _run(self, network: PatchNetwork, pixels: Pixels) -> torch.Tensor:
        products = FasterProducts() if self._on_cpu else nullcontext()
        with self._compute.autocast(), torch.no_grad(), products:
            return network(network.prepare(pixels, self._compute.device)).float().cpu()
