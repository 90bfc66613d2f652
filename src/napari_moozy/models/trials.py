"""A fast path that rests on private or compiled code must pass a trial before it is used."""

import logging
from collections.abc import Callable, Sequence

from torch import Tensor

from napari_moozy.models.memory import is_out_of_memory


def passes_trial(name: str, trial: Callable[[bool], Sequence[Tensor]], tolerance: float) -> bool:
    """Tell whether the fast ``trial(True)`` runs, and gives what the plain ``trial(False)`` does.

    ``tolerance`` is a share of each tensor's largest value. A failure is logged under ``name``.
    """
    try:
        for fast, plain in zip(trial(True), trial(False), strict=True):
            is_close = (fast - plain).abs().max() <= tolerance * plain.abs().max()
            if fast.shape != plain.shape or not is_close:
                raise ArithmeticError("its results are wrong")
    except Exception as error:  # It may be absent or changed, or lack a compiler or this GPU.
        if is_out_of_memory(error):
            raise
        logging.getLogger(__name__).warning(f"{name} cannot be used ({error}), so a slower one is.")
        return False
    return True
