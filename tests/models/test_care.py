import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cosine_similarity, gelu, multi_head_attention_forward

from napari_moozy.models.care import subregions
from napari_moozy.models.care.encoder import CareConfig, CareEncoder
from napari_moozy.models.layers.dropout import Draw
from napari_moozy.models.layers.packing import Crops

SLIDES = st.tuples(st.integers(1, 70), st.integers(1, 14), st.integers(0, 999))


@pytest.fixture(scope="module")
def encoder():
    torch.manual_seed(0)
    network = CareEncoder(CareConfig(5, 8, 2, 4, 3, 2, 12, 2, 12)).double()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return network


def slide(patches, side, seed):
    """Patches may share a cell, as overlapping ones do."""
    random = np.random.default_rng(seed)
    cells = random.integers(3, 3 + side, (patches, 2)).astype(np.float32)
    return torch.from_numpy(random.normal(size=(patches, 5))), torch.from_numpy(cells)


def batch(*slides):
    features, cells = zip(*slides, strict=True)
    return Crops(torch.cat(features), torch.cat(cells), [len(each) for each in cells])


def torch_attention(layer, queries, tokens):
    projections = layer.q_proj, layer.k_proj, layer.v_proj
    joined = [torch.cat([getattr(it, name) for it in projections]) for name in ("weight", "bias")]
    out = layer.out_proj.weight, layer.out_proj.bias
    return multi_head_attention_forward(
        queries, tokens, tokens, 8, 2, *joined, None, None, False, 0, *out
    )


def one_group(stack, patches):
    tokens = torch.cat([stack.cls_token, patches])
    for block in stack.blocks:
        attended, weights = torch_attention(block, *[block.norm1(tokens)] * 2)
        tokens = tokens + attended
        tokens = tokens + block.fc2(gelu(block.fc1(block.norm2(tokens))))
    return stack.norm(tokens)[0], stack.norm(tokens)[1:], weights[0, 1:]


def literal(encoder, features, cells):
    """The method, one window, patch and region at a time."""
    f, t, pooling = (
        encoder.input_proj(features),
        (cells - cells.amin(0)).double(),
        encoder.generator.pooling,
    )
    anchors = (t // 4 * 4).flip(1).unique(dim=0).flip(1)
    context, descriptors = torch.zeros_like(f), []
    for anchor in anchors:
        inside = (t // 4 * 4 == anchor).all(1)
        cls, context[inside], _ = one_group(encoder.generator.stack, f[inside])
        asked = torch_attention(
            pooling, pooling.query_norm(pooling.query), pooling.patch_norm(f[inside])
        )
        descriptors.append(torch.stack([cls, asked[0][0]]))
    distances = (t[:, None] - anchors).norm(dim=-1)
    inclusion, joined, rank = 1 - distances / distances.amax(0).clamp(min=1e-6), [], 0
    for j in range(len(f)):
        near = sorted(range(len(anchors)), key=lambda i: -inclusion[j, i])[:3]
        g = torch.stack([descriptors[i] for i in near])
        cosines = [
            cosine_similarity(own[None], g[:, k]) for own in (f[j], context[j]) for k in (0, 1)
        ]
        w = torch.stack(cosines).softmax(1).mean(0) * inclusion[j, near]
        joined.append(near[w.argmax()])
        rank += sum(r * each for r, each in enumerate(sorted(w, reverse=True))) / len(f)
    region, attention, summaries = (
        torch.tensor(joined).unique(return_inverse=True)[1],
        torch.zeros_like(f[:, 0]),
        [],
    )
    for number in range(region.max() + 1):
        cls, _, attention[region == number] = one_group(encoder.regions, f[region == number])
        summaries.append(cls)
    g = torch.stack(summaries)
    beta = encoder.score(encoder.content(g).tanh() * encoder.gate(g).sigmoid())[:, 0].softmax(0)
    omega = (region.bincount().double() / len(f) + beta) / 2
    return omega @ g, region, omega, attention, (rank - 0.5) ** 2


def test_the_default_has_the_papers_size():
    with torch.device("meta"):
        assert sum(it.numel() for it in CareEncoder(CareConfig()).parameters()) == 18_794_497


@pytest.mark.slow
@given(shape=SLIDES, bundle=st.sampled_from([8, 100, 10_000]))
def test_batched_regions_equal_the_method_step_by_step(encoder, shape, bundle):
    with torch.no_grad(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(subregions, "_DISTANCES_AT_ONCE", 100)
        patch.setattr("napari_moozy.models.care.stack._CPU_BUNDLE", bundle)
        ours, expected = (
            encoder(batch(slide(*shape)), attention=True),
            literal(encoder, *slide(*shape)),
        )
    own = ours.embeddings[0], ours.region, ours.weights, ours.attention, ours.structuring_loss[0]
    torch.testing.assert_close(own, expected, atol=1e-6, rtol=1e-6)
    assert ours.region.bincount().min() > 0
    for weights in (ours.weights, ours.prior, ours.semantic):
        assert weights.sum().item() == pytest.approx(1)


@pytest.mark.slow
@given(shape=SLIDES, others=st.lists(SLIDES, min_size=1, max_size=3))
def test_neither_order_nor_company_matters(encoder, shape, others):
    features, cells = slide(*shape)
    order, company = np.random.default_rng(0).permutation(len(cells)), [slide(*it) for it in others]
    alone, among = (
        encoder(batch((features, cells))),
        encoder(batch(*company, (features[order], cells[order]))),
    )
    torch.testing.assert_close(among.embeddings[-1], alone.embeddings[0])
    torch.testing.assert_close(
        among.weights[among.region][-len(cells) :], alone.weights[alone.region][order]
    )
    dropped = encoder(batch((features, cells)), Draw(1, [7])).embeddings[0]
    among = encoder(batch(*company, (features, cells)), Draw(1, [*range(len(company)), 7]))
    torch.testing.assert_close(among.embeddings[-1], dropped)
    assert not torch.allclose(dropped, alone.embeddings[0])


def test_bundles_change_neither_dropout_nor_gradients(encoder, monkeypatch):
    def gradients():
        encoded = encoder(batch(slide(60, 12, 0), slide(20, 5, 1)), Draw(1, [7, 9]))
        return torch.autograd.grad(encoded.embeddings.square().sum(), [*encoder.parameters()])

    whole = gradients()
    monkeypatch.setattr("napari_moozy.models.care.stack._CPU_BUNDLE", 100)
    torch.testing.assert_close(gradients(), whole)


def test_masks_leave_the_regions_and_the_main_loss_reaches_the_generator(encoder):
    crops = batch(slide(60, 12, 0))
    plain, masked = encoder(crops), encoder(crops, mask=(torch.arange(60) < 30, torch.zeros(1, 8)))
    assert torch.equal(plain.region, masked.region)
    assert not torch.allclose(plain.embeddings, masked.embeddings)
    tokens = encoder.generator.stack.cls_token, encoder.generator.pooling.query
    assert all(it.abs().max() > 1e-9 for it in torch.autograd.grad(plain.embeddings[0, 0], tokens))
