import sys

import torch
import triton
from triton.backends.compiler import GPUTarget

from napari_moozy.models.attention import DistanceBias, fused, kernels
from napari_moozy.models.attention.bias import Packing
from napari_moozy.models.attention.tiled import TiledAttention


def compare():
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    assert fused.kernels_work(device, torch.float32, 64)
    torch.manual_seed(0)
    for lengths, width in (([6], 6), ([131, 9, 64], 20)):
        packing = Packing(lengths, device)
        *inputs, outward = torch.randn(4, len(lengths), 3, max(lengths), width, device=device)
        positions = 4000 + 20 * torch.rand(len(lengths), max(lengths) - 5, 2, device=device)
        slopes, real = -torch.rand(3, device=device), packing.real[:, None, :, None]
        leaves, results = [each.requires_grad_() for each in (*inputs, slopes)], []
        for attention in (fused.FusedAttention, TiledAttention):
            output = attention.apply(*leaves, DistanceBias(slopes, positions, packing)) * real
            results.append((output, *torch.autograd.grad(output, leaves, outward)))
        torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def build():
    types = dict.fromkeys(("log_sums", "offsets", "xy", "slopes", "d_slopes"), "*fp32")
    types |= dict.fromkeys(("heads", "tokens", "leading"), "i32") | {"lengths": "*i32"}
    shape = fused.block_shape(torch.bfloat16, 64)
    types |= dict.fromkeys(shape, "constexpr")
    for kernel in (kernels.forward, kernels.backward_keys, kernels.backward_queries):
        signature = {name: types.get(name, "*bf16") for name in kernel.arg_names}
        built = triton.compile(
            triton.compiler.ASTSource(kernel, signature, shape), GPUTarget("cuda", 80, 32)
        )
        assert built.asm["cubin"]
        assert "mma" in built.asm["ptx"]  # on the tensor cores
        assert built.metadata.shared < 99 * 1024  # what the smaller of those GPUs have


if __name__ == "__main__":
    {"compare": compare, "build": build}[sys.argv[1]]()
