"""Give another library's network the faster products, without changing its layers."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from napari_moozy.models.products import linear, product, suits_onednn

_QUERIES_AT_ONCE = 256  # so that their scores stay in a core's cache


class FasterProducts(TorchFunctionMode):
    """Inside this context, a thread's linear layers and attention use ``models.products``."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is functional.linear and not kwargs:
            return linear(*args)
        if function is functional.scaled_dot_product_attention and _is_plain(*args, **kwargs):
            return _attention(*args, scale=kwargs.get("scale"))
        return function(*args, **kwargs)


def _is_plain(*tensors: Tensor, scale: float | None = None, **others: Any) -> bool:
    """Tell whether attention has no mask, dropout or other option, and is large enough to gain."""
    has_options = any(isinstance(option, Tensor) or option for option in others.values())
    if has_options or len(tensors) != 3 or len({part.shape for part in tensors}) > 1:
        return False
    tokens, width = tensors[0].shape[-2:]
    return suits_onednn(tensors[0], min(tokens, _QUERIES_AT_ONCE) * tokens * width)


def _attention(query: Tensor, key: Tensor, value: Tensor, *, scale: float | None) -> Tensor:
    scaled = query * (query.shape[-1] ** -0.5 if scale is None else scale)
    pieces = round(query.shape[-2] / _QUERIES_AT_ONCE) or 1
    by_head = (part.flatten(0, -3).contiguous() for part in (scaled, key, value))
    attended = [
        product(product(queries, keys.T).softmax(-1), values)
        for all_queries, keys, values in zip(*by_head, strict=True)
        for queries in all_queries.chunk(pieces)
    ]
    return torch.cat(attended).view(query.shape)
