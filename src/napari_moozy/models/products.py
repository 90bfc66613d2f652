"""Multiply large float32 matrices with the faster of torch's two libraries for CPUs.

torch leaves them to Intel's MKL, which does not use AVX-512 on AMD's processors. oneDNN does, and
is twice as fast there. Only a private operator reaches it, so that must pass a trial.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from napari_moozy.models.trials import passes_trial

_LEAST_WORK = 2**22  # multiplications; for fewer, calling oneDNN costs more than it saves


def suits_onednn(like: Tensor, multiplications: int) -> bool:
    """Tell whether oneDNN takes a product of this size, of tensors of this type and device."""
    is_plain = like.is_cpu and like.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return is_plain and multiplications >= _LEAST_WORK and _mkl_holds_back() and kernel_works()


def product(left: Tensor, right: Tensor) -> Tensor:
    """Give ``left @ right`` where no gradient is taken."""
    if not suits_onednn(left, left.shape[-2] * left.shape[-1] * right.shape[-1]):
        return left @ right
    if left.stride(-1) != 1 and right.stride(-2) != 1 and left.shape[-2] > right.shape[-1]:
        return _by_kernel(right.mT, left.mT).mT  # It copies a transposed first factor.
    return _by_kernel(left, right)


def add_product(total: Tensor, left: Tensor, right: Tensor, scale: float) -> Tensor:
    """Add ``scale * left @ right`` to ``total`` [batch, rows, columns], in place."""
    if not suits_onednn(left, left[0].numel() * right.shape[-1]):
        return total.baddbmm_(left, right, alpha=scale)
    for into, first, second in zip(total, left, right, strict=True):
        into.add_(_kernel(first, second.T), alpha=scale)
    return total


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Do what ``torch.nn.functional.linear`` does."""
    if not suits_onednn(inputs, inputs.numel() * len(weight)):
        return nn.functional.linear(inputs, weight, bias)
    return _LinearByKernel.apply(inputs, weight, bias)


class Linear(nn.Linear):
    """This is torch's linear layer, with the faster products."""

    def forward(self, inputs: Tensor) -> Tensor:
        """Turn [..., inputs] into [..., outputs]."""
        return linear(inputs, self.weight, self.bias)


@cache
def kernel_works() -> bool:
    """Tell whether torch's private oneDNN operator exists, and agrees with plain arithmetic."""
    inputs, weight = torch.linspace(-1, 2, 2 * 8 * 8).sin().view(2, 8, 8)

    def trial(is_fast: bool) -> list[Tensor]:
        return [(_kernel if is_fast else nn.functional.linear)(inputs, weight.T, weight[0])]

    return passes_trial("torch's oneDNN product", trial, 1e-5)


@cache
def _mkl_holds_back() -> bool:
    """Go by the processor and not by a timing, so that one machine always rounds alike."""
    # An older torch does not say what the processor is.
    processor: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    is_amd = "AMD" in processor.get("cpu_name", "")
    return is_amd and processor.get("avx512_f", False) and torch.backends.mkldnn.is_available()


def _kernel(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if not (weight.is_contiguous() or weight.T.is_contiguous()):  # or it takes a very slow way
        weight = weight.T.contiguous().T if weight.stride(0) == 1 else weight.contiguous()
    return torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, "none", [], "")


def _by_kernel(left: Tensor, right: Tensor) -> Tensor:
    """Multiply one pair of matrices at a time, as the kernel takes no batch."""
    batch = torch.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    lefts, rights = (part.expand(*batch, -1, -1) for part in (left, right))
    products = [_kernel(lefts[index], rights[index].T) for index in np.ndindex(*batch)]
    joined = torch.stack(products) if len(products) > 1 else products[0]
    return joined.view(*batch, *products[0].shape)


class _LinearByKernel(torch.autograd.Function):
    """This gives the kernel a gradient, also for several targets under ``torch.vmap``."""

    @staticmethod
    def forward(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return _kernel(inputs, weight, bias).detach()  # A view could not be changed in place.

    @staticmethod
    def setup_context(ctx: Any, given: tuple[Tensor, ...], output: Tensor) -> None:
        inputs, weight, _ = given
        ctx.save_for_backward(inputs if weight.requires_grad else None, weight)

    @staticmethod
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        for_inputs, for_weight, for_bias = ctx.needs_input_grad
        rows = d_output.flatten(0, -2)
        return (
            _LinearByKernel.apply(d_output, weight.T, None) if for_inputs else None,
            _LinearByKernel.apply(rows.T, inputs.flatten(0, -2).T, None) if for_weight else None,
            rows.sum(0) if for_bias else None,
        )

    @staticmethod
    def vmap(info: Any, in_dims: Any, inputs: Tensor, *shared: Any) -> tuple[Tensor, int]:
        return _kernel(inputs.movedim(in_dims[0], 0), *shared), 0
