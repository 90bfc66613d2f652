import torch
from support import DATA

from napari_moozy.models.layers.dropout import Draw, SeededDropout
from napari_moozy.models.layers.packing import Crops
from napari_moozy.models.moozy.checkpoint import read_checkpoint

CPU = torch.device("cpu")


def test_packed_crops_equal_the_crops_one_by_one():
    encoder, lengths = read_checkpoint(DATA / "options.pt").slide_encoder, [7, 1, 20]
    features, positions, masked = torch.randn(28, 384), 9 * torch.rand(28, 2), torch.rand(28) < 0.4
    nothing = torch.zeros(28, dtype=torch.bool)
    cls, _ = encoder.encode_crops(Crops(features, positions, lengths), nothing, nothing)
    alone = zip(features.split(lengths), positions.split(lengths), strict=True)
    torch.testing.assert_close(
        cls, torch.cat([encoder(x[None], xy[None]).embedding for x, xy in alone])
    )

    other = torch.where(masked[:, None], 5.0, features)
    seen = [
        encoder.encode_crops(Crops(it, positions, lengths), masked, masked)
        for it in (features, other)
    ]
    torch.testing.assert_close(*seen)
    assert len(seen[0][1]) == masked.sum()


def test_dropout_has_its_rate_and_differs_by_token_and_place():
    dropout, ones = SeededDropout.of(Draw(1, [5, 99]), [300, 300], CPU), torch.ones(1, 600, 200)
    first, second = (dropout.at(place).drop_units(ones, 0.25)[0] for place in (0, 1))
    assert abs((first == 0).float().mean() - 0.25) < 0.01
    assert abs(first.mean() - 1) < 0.02
    for pair in ((first, second), (first[1:], first[:-1]), (first[:300], first[300:])):
        assert torch.corrcoef(torch.stack(pair).flatten(1))[0, 1].abs() < 0.02


def test_stochastic_depth_drops_whole_sequences():
    dropout = SeededDropout.of(Draw(1, range(0, 7000, 7)), [3] * 1000, CPU)
    kept = dropout.drop_path(torch.ones(1, 3000, 4), 0.2).view(1000, 12)
    assert (kept == kept[:, :1]).all()
    assert abs((kept[:, 0] == 0).float().mean() - 0.2) < 0.04
