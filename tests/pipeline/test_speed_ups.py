"""Each way of doing less gives what the plain way does."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial import KDTree
from support import CONFORMANCE_CASE, SMALL, random_features, stained, write_tiff, write_trident

from napari_moozy import MoozyError, analyze_case, load_case, load_model
from napari_moozy.heatmaps.scaling import display_ranks
from napari_moozy.models.moozy import model as moozy
from napari_moozy.models.patch import int8
from napari_moozy.models.patch.descriptor import DESCRIPTOR_NAME, StainDescriptor
from napari_moozy.models.patch.resizing import DevicePreprocessing
from napari_moozy.models.patch.timm_encoder import _import_timm
from napari_moozy.models.patch.vision_transformer import shorten_last_block
from napari_moozy.pipeline.even_sampling import even_order
from napari_moozy.pipeline.features import previews
from napari_moozy.pipeline.patch_encoder import PatchEncoder
from napari_moozy.records import PatchGrid


def require_same(ours, expected):
    np.testing.assert_array_equal(ours.embedding, expected.embedding)
    assert (ours.predictions, ours.warnings) == (expected.predictions, expected.warnings)
    for own, other in zip(ours.slides, expected.slides, strict=True):
        np.testing.assert_array_equal(own.features.values, other.features.values)
        np.testing.assert_equal(list(own.maps.items()), list(other.maps.items()))


@given(
    boxes=st.lists(
        st.tuples(*[st.integers(0, 60)] * 2, *[st.integers(1, 30)] * 2), min_size=1, max_size=4
    )
)
def test_the_even_order_has_each_patch_once(boxes):
    cells = np.unique(
        [(x + i, y + j) for x, y, *size in boxes for i, j in np.ndindex(*size)], axis=0
    )
    order = even_order(PatchGrid(cells * 224, 224))
    assert sorted(order) == list(range(len(cells)))


@pytest.mark.parametrize("across", [2, 4, 8, 16])
def test_the_first_patches_of_a_square_are_one_of_each_equal_block(across):
    cells = np.random.default_rng(0).permutation(np.argwhere(np.ones((32, 32))))
    first = cells[even_order(PatchGrid(cells * 224, 224))[: across**2]]
    assert sorted(map(tuple, first // (32 // across))) == list(np.ndindex(across, across))


@pytest.mark.parametrize("count", [32, 100, 400])
def test_the_first_patches_of_a_ring_and_an_island_leave_smaller_gaps_than_chance(count):
    x, y = np.indices((100, 60))
    radius = np.hypot(x - 30, y - 30)
    cells = np.argwhere(((radius > 15) & (radius < 29)) | (np.hypot(x - 88, y - 12) < 8))

    def gaps(rows):
        return np.mean(KDTree(cells[rows[:count]]).query(cells)[0] ** 2)

    random = np.random.default_rng(0)
    best_by_chance = min(gaps(random.permutation(len(cells))) for _ in range(20))
    assert gaps(even_order(PatchGrid(cells * 224, 224))) < best_by_chance


@pytest.mark.slow
def test_previews_sharpen_and_leave_the_result_as_it_was(tmp_path, monkeypatch, cache):
    monkeypatch.setattr(previews, "_LEAST_WAIT_S", 0)
    monkeypatch.setattr(previews, "_WAIT_PER_PREVIEW", 0)
    monkeypatch.setattr(StainDescriptor, "cpu_batch", 1)  # as for the published encoder
    pixels = stained(2688, 2240)
    pixels[:, 1344:, 1] //= 3
    paths = [
        write_tiff(tmp_path / "a.tif", pixels),
        write_tiff(tmp_path / "b.tif", stained(448, 224)),
        write_trident(tmp_path / "c.h5", random_features(9, 48), encoder=DESCRIPTOR_NAME),
    ]
    shown = []
    result = analyze_case(paths, "demo", device="cpu", on_preview=shown.append)
    assert [(it.seen, it.total) for it in shown] == [(22, 131), (33, 131), (55, 131)]
    final = display_ranks([slide.maps["case_relevance"] for slide in result.slides])
    assert [len(shown[0].levels[path]) for path in paths] == [120, 2, 9]
    in_rows = np.lexsort(shown[-1].grids[paths[0]].level0_xy.T)
    assert np.corrcoef(shown[-1].levels[paths[0]][in_rows], final[0])[0, 1] > 0.6
    shutil.rmtree(cache)
    require_same(result, analyze_case(paths, "demo", device="cpu"))


@pytest.mark.slow
def test_a_resumed_run_goes_on_from_its_best_preview(tmp_path, monkeypatch):
    monkeypatch.setattr(previews, "_LEAST_WAIT_S", 0)
    monkeypatch.setattr(previews, "_WAIT_PER_PREVIEW", 0)
    path, shown = write_tiff(tmp_path / "a.tif", stained(3584, 3584)), []
    with pytest.raises(ZeroDivisionError):
        analyze_case(path, "demo", on_preview=lambda it: 1 / (it.seen < 128))
    analyze_case(path, "demo", on_preview=shown.append)
    assert [it.seen for it in shown] == [32, 128]


def test_a_quick_extraction_has_no_previews(tmp_path, monkeypatch):
    monkeypatch.setattr(previews, "_LEAST_WAIT_S", 600)
    path = write_tiff(tmp_path / "a.tif", stained(1792, 1792))
    assert len(analyze_case(path, "demo", on_preview=pytest.fail).slides[0].features.grid) == 64


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"evidence": "lesion=present"}, {"heatmaps": False}])
def test_an_unchanged_case_needs_no_model_work(slide_path, options, monkeypatch):
    first = analyze_case(slide_path, "demo", **options)
    monkeypatch.setattr(PatchEncoder, "network", None)
    monkeypatch.setattr(moozy, "_CaseRun", lambda *_: 1 / 0)
    require_same(analyze_case(slide_path, "demo", on_preview=pytest.fail, **options), first)
    model = load_model("demo")
    retrained = replace(model, identity=replace(model.identity, sha256="0"))
    for model, change in ((retrained, {}), ("demo", {"max_patches": 5})):
        with pytest.raises(ZeroDivisionError):
            analyze_case(slide_path, model, **options, **change)


def test_the_cache_holds_no_name_and_a_renamed_slide_gets_its_own(slide_path, cache, monkeypatch):
    analyze_case(named := slide_path.rename(slide_path.with_name("Jane Doe.tif")), "demo")
    assert not any(b"Jane" in it.read_bytes() for it in cache.rglob("*") if it.is_file())
    monkeypatch.setattr(moozy, "_CaseRun", None)
    result = analyze_case(named.rename(slide_path), "demo")
    assert {it.slide for it in result.predictions} == {None, "slide"}


def test_a_damaged_result_is_computed_again(result, cache):
    first = analyze_case(CONFORMANCE_CASE, SMALL, device="cpu")
    (file,) = cache.glob("results/*.h5")
    contents = bytearray(file.read_bytes())
    contents[contents.index(first.embedding.tobytes())] ^= 0xFF
    file.write_bytes(contents)
    require_same(analyze_case(CONFORMANCE_CASE, SMALL, device="cpu"), first)


@pytest.mark.slow
def test_int8_is_close_recorded_cached_apart_and_checked(
    tmp_path, vit_folder, cli, monkeypatch, cache
):
    path, encoder = (
        write_tiff(tmp_path / "s.tif", stained(300, 300)),
        vit_folder,
    )
    options = (
        "--model",
        SMALL,
        "--patch-encoder",
        vit_folder,
        "--no-heatmaps",
        "--precision",
        "int8",
    )
    assert cli("analyze", path, "-o", tmp_path / "case", *options).status == 0
    rough, exact = (
        load_case(tmp_path / "case"),
        analyze_case(path, SMALL, patch_encoder=encoder, device="cpu"),
    )
    assert rough.provenance.settings.precision == "int8"
    assert "computed in int8" in " ".join(rough.warnings)
    a, b = (torch.from_numpy(it.slides[0].features.values) for it in (rough, exact))
    assert 0.99 < torch.cosine_similarity(a, b).min() < 1 - 1e-6

    shutil.rmtree(cache)
    monkeypatch.setattr(int8, "_WEIGHT_STEPS", 1)
    with pytest.raises(MoozyError, match=r"s\.tif, int8 features have a cosine of 0\.[0-8].*fp32"):
        analyze_case(path, SMALL, patch_encoder=encoder, precision="int8")
    assert not list(cache.rglob("*.h5"))


def test_the_batch_shrinks_when_memory_runs_out(slide_path, monkeypatch, cache):
    expected, forward = analyze_case(slide_path, "demo", device="cpu"), StainDescriptor.forward
    shutil.rmtree(cache)

    def cramped(self, patches):
        if len(patches) > 3:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(self, patches)

    monkeypatch.setattr(StainDescriptor, "forward", cramped)
    ours = analyze_case(slide_path, "demo", device="cpu")
    np.testing.assert_allclose(
        ours.slides[0].features.values, expected.slides[0].features.values, atol=1e-5
    )


def test_blocks_are_recomputed_when_memory_runs_out(result, monkeypatch):
    model, run = load_model(SMALL), moozy._CaseRun.run
    first = model.slide_model.networks.slide_encoder.blocks[0]

    def cramped(self):
        if not first.recompute:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return run(self)

    monkeypatch.setattr(moozy._CaseRun, "run", cramped)
    ours = analyze_case(CONFORMANCE_CASE, model, device="cpu")
    np.testing.assert_array_equal(ours.embedding, result.embedding)
    for own, other in zip(ours.slides, result.slides, strict=True):
        np.testing.assert_allclose([*own.maps.values()], [*other.maps.values()], rtol=1e-5)
    assert not first.recompute


@pytest.mark.parametrize("side", [224, 256])
@pytest.mark.parametrize(("size", "share", "way"), [(224, 0.9, "bicubic"), (160, 1.0, "bilinear")])
def test_preprocessing_on_the_device_is_timms(side, size, share, way):
    transform = _import_timm().data.create_transform(size, crop_pct=share, interpolation=way)
    pixels = stained(side, side, (30, 60, 170, 200))
    ours = DevicePreprocessing.of(transform, side, "cpu")(torch.from_numpy(pixels)[None])[0]
    errors = (ours - transform(Image.fromarray(pixels))).abs() * 255 * 0.225  # in grey levels
    assert errors.max() < 2.1
    assert errors.mean() < 0.1


@pytest.mark.parametrize(
    ("options", "is_shortened"),
    [
        ({"qk_norm": True, "init_values": 1e-2}, True),
        ({"global_pool": "avg"}, False),
        ({"scale_attn_norm": True}, False),
    ],
)
def test_only_a_block_that_allows_it_is_shortened(options, is_shortened):
    network = (
        _import_timm()
        .models.VisionTransformer(32, 8, embed_dim=32, depth=2, num_heads=2, **options)
        .eval()
    )
    images, last = torch.randn(2, 3, 32, 32), network.blocks[-1]
    expected = network(images)
    shorten_last_block(network)
    assert (network.blocks[-1] is not last) == is_shortened
    torch.testing.assert_close(network(images), expected)
