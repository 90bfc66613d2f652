"""Make a network's gradients trace its output back to its inputs, without changing the output.

A plain gradient is flat wherever a network is sure of itself, which is where evidence matters
most. Here attention weights, LayerNorm's scale and the GELU's gate are held fixed, so that the
network is linear in its input, and input times gradient splits the output among the inputs. That
is layer-wise relevance propagation, with the rules for transformers.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from napari_moozy.models.layers.blocks import Block


@contextmanager
def held_linear(*networks: nn.Module) -> Iterator[None]:
    """Hold the networks linear, as this module describes, for passes made inside the block."""
    with ExitStack() as hooks:
        for module in (module for network in networks for module in network.modules()):
            if isinstance(module, nn.LayerNorm):
                hooks.enter_context(module.register_forward_hook(_fixed_scale, prepend=True))
            elif isinstance(module, nn.GELU):
                hooks.enter_context(module.register_forward_hook(_fixed_gate))
            elif isinstance(module, Block):
                for part in (module.q_norm, module.k_norm):
                    hooks.enter_context(part.register_forward_hook(_fixed))
        yield


def _fixed(module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
    return output.detach()


def _fixed_gate(module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
    return inputs[0] * torch.special.ndtr(inputs[0].detach())


def _fixed_scale(norm: Any, inputs: Any, output: Tensor) -> Tensor:
    centred = inputs[0].float() - inputs[0].float().mean(-1, keepdim=True)
    scale = (centred.detach().square().mean(-1, keepdim=True) + norm.eps).rsqrt()
    return centred * scale * norm.weight + norm.bias
