"""Measure what int8 loses on real tissue with trained weights, which have outliers.

Seeded weights lack those. DINOv2's ViT-S (Apache 2.0) stands in for the published patch encoder. It
is downloaded.
"""

import argparse
from pathlib import Path

import numpy as np
import timm
import torch
from extraction import least_cosine, planned
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file

from napari_moozy.models.patch.int8 import in_int8
from napari_moozy.pipeline.even_sampling import even_order
from napari_moozy.slides.patches import read_block

TIMM_NAMES = {
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.": "",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}


def trained_network() -> torch.nn.Module:
    """Download DINOv2's ViT-S, and load its weights into timm's network."""
    stored = {}
    file = hf_hub_download("facebook/dinov2-small", "model.safetensors")
    for name, tensor in load_file(file).items():
        for theirs, timms in TIMM_NAMES.items():
            name = name.replace(theirs, timms)
        stored[name] = tensor
    for name in [name for name in stored if ".query." in name]:
        parts = [stored.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        stored[name.replace("attention.attention.query", "attn.qkv")] = torch.cat(parts)
    del stored["mask_token"]
    network = timm.create_model("vit_small_patch14_dinov2", dynamic_img_size=True)
    network.load_state_dict(stored)
    return network.eval().requires_grad_(False)


def main() -> None:
    """Print the least cosine between exact and int8 features on each slide."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slides", type=Path, nargs="+")
    parser.add_argument("--mpp", type=float, help="for all of them")
    arguments = parser.parse_args()
    transform = timm.data.create_transform(224, crop_pct=0.9)
    exact = trained_network()
    rough = in_int8(exact)
    for path in arguments.slides:
        plan = planned(path, arguments.mpp)
        rows = even_order(plan.grid)[:60, None]
        patches = (read_block(plan.slide, plan.grid, row).pixels[0] for row in rows)
        images = [transform(Image.fromarray(patch))[None] for patch in patches]
        features = [np.concatenate(list(map(network, images))) for network in (exact, rough)]
        print(f"{path.name}: least cosine {least_cosine(*features):.4f} over {len(rows)} patches")


if __name__ == "__main__":
    main()
