"""Each patch encoder gives what its makers' own code gives, and loads only weights that fit."""

import hashlib
import json
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import openslide
import pytest
import torch
from hub_stand_in import standing_in, url_path
from PIL import Image
from safetensors.torch import load_file, save_file
from support import SMALL, stained, write_tiff

from napari_moozy import MoozyError, load_case
from napari_moozy.models.patch import transformers_encoder
from napari_moozy.models.patch.int8 import in_int8
from napari_moozy.models.patch.recipes import RECIPES
from napari_moozy.models.patch.resizing import DevicePreprocessing
from napari_moozy.models.patch.timm_encoder import _import_timm
from napari_moozy.models.triton_loading import preload_triton
from napari_moozy.pipeline import downloads
from napari_moozy.pipeline.patch_encoder import PatchEncoder
from napari_moozy.records import no_progress
from napari_moozy.store.encoder_names import stored_encoder_name
from napari_moozy.store.encoder_presets import PRESETS

pytestmark = pytest.mark.slow  # Importing either library takes seconds.

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
H_OPTIMUS = {"mean": (0.707223, 0.578729, 0.703617), "std": (0.211883, 0.230117, 0.177517)}
HALVES = {"mean": (0.5, 0.5, 0.5), "std": (0.5, 0.5, 0.5)}
SHRUNK = {"embed_dim": 48, "depth": 2}  # The stand-ins keep all else of their architectures.


@pytest.fixture(scope="module")
def transformers():
    preload_triton()
    return pytest.importorskip("transformers")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with standing_in(monkeypatch, tmp_path / "hub") as hub:
        yield hub


def seeded(network):
    """Vary every weight. As built, LayerScale's would make each block count for nothing."""
    generator = torch.Generator().manual_seed(0)
    for weights in network.requires_grad_(False).parameters():
        weights += 0.1 * torch.randn(weights.shape, generator=generator)
    return network.eval()


def by_hand(patches, side, resampling, mean, std):
    """Resize, crop the central 224 pixels and normalise, with neither library."""
    resized = np.stack([Image.fromarray(it).resize((side, side), resampling) for it in patches])
    middle = slice((side - 224) // 2, (side + 224) // 2)
    values = (resized[:, middle, middle] / 255 - mean) / std
    return torch.from_numpy(values).float().permute(0, 3, 1, 2)


def patches_of(side):
    boxes = (0, 0, side, side), (20, 50, 150, side)
    return np.stack([stained(side, side, box) for box in boxes])


def features(encoder):
    encoder = encoder if isinstance(encoder, PatchEncoder) else PatchEncoder.named(str(encoder))
    network = encoder.network(no_progress)
    return network(network.prepare(patches_of(encoder.patch_size), "cpu"))


def save_timm(folder, network, architecture, data=None, **model_args):
    folder.mkdir()
    torch.save(network.state_dict(), folder / "pytorch_model.bin")
    data = {"input_size": [3, 224, 224], "num_classes": 0} | (data or {})
    config = {"architecture": architecture, "model_args": model_args, "pretrained_cfg": data}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def card_network(**arguments):
    transformer = _import_timm().models.VisionTransformer
    return seeded(transformer(num_classes=0, init_values=1e-5, **SHRUNK | arguments))


def swiglu():
    gated = partial(_import_timm().layers.GluMlp, gate_last=False)
    return {"mlp_layer": gated, "act_layer": torch.nn.SiLU}


# Each of these writes a preset's repository, and gives the features that its model card would.


def uni(folder):
    network, data = card_network(num_heads=16), {"crop_pct": 1, "interpolation": "bilinear"}
    save_timm(folder, network, "vit_large_patch16_224", data, **SHRUNK)
    return network(by_hand(patches_of(256), 224, Image.BILINEAR, **IMAGENET))


def uni2_h(folder):
    shape = {"patch_size": 14, "num_heads": 24, "mlp_ratio": 2.66667 * 2, "reg_tokens": 8}
    network = card_network(no_embed_class=True, **shape, **swiglu())
    save_timm(
        folder, network, "vit_giant_patch14_224", {"crop_pct": 1, "interpolation": "bilinear"}
    )
    return network(by_hand(patches_of(256), 224, Image.BILINEAR, **IMAGENET))


def virchow2(folder):
    stated = {"mlp_ratio": 5.3375, "reg_tokens": 4, "global_pool": "", **SHRUNK}
    network = card_network(patch_size=14, num_heads=16, **stated, **swiglu())
    save_timm(folder, network, "vit_huge_patch14_224", {"crop_pct": 1}, init_values=1e-5, **stated)
    tokens = network(by_hand(patches_of(224), 224, Image.BICUBIC, **IMAGENET))
    return torch.cat([tokens[:, 0], tokens[:, 5:].mean(1)], dim=1)


def h_optimus(folder):
    shape = {"patch_size": 14, "num_heads": 24, "mlp_ratio": 5.33334, "reg_tokens": 4}
    network = card_network(no_embed_class=True, **shape, **swiglu())
    data = H_OPTIMUS | {"fixed_input_size": True}  # With no crop_pct, timm would crop.
    save_timm(folder, network, "vit_giant_patch14_reg4_dinov2", data, **SHRUNK)
    return network(by_hand(patches_of(224), 224, Image.NEAREST, **H_OPTIMUS))


def gigapath(folder):
    stated = {"img_size": 224, "patch_size": 16, "num_heads": 24, "mlp_ratio": 5.33334, **SHRUNK}
    network = card_network(**stated, **swiglu())
    save_timm(folder, network, "vit_giant_patch14_dinov2", {"crop_pct": 1}, **stated)
    return network(by_hand(patches_of(256), 256, Image.BICUBIC, **IMAGENET))


def save_dinov2(folder, **settings):
    preload_triton()
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
    network = seeded(transformers.Dinov2Model(transformers.Dinov2Config(**sizes, **settings)))
    network.save_pretrained(folder)
    return network


def save_processor(folder):
    sizes = {"size": {"shortest_edge": 224}, "crop_size": {"height": 224, "width": 224}}
    colours = {"image_mean": IMAGENET["mean"], "image_std": IMAGENET["std"]}
    config = {"image_processor_type": "BitImageProcessor", **sizes, **colours}
    (folder / "preprocessor_config.json").write_text(json.dumps(config))


def phikon(folder):
    network = save_dinov2(folder, patch_size=16)
    save_processor(folder)
    images = by_hand(patches_of(224), 224, Image.BICUBIC, **IMAGENET)
    return network(images).last_hidden_state[:, 0]


def midnight(folder):
    network = save_dinov2(folder, image_size=518, use_swiglu_ffn=True)
    tokens = network(by_hand(patches_of(224), 224, Image.BILINEAR, **HALVES)).last_hidden_state
    return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], dim=1)


STAND_INS = {
    "uni": uni,
    "uni2-h": uni2_h,
    "virchow2": virchow2,
    "h-optimus-0": h_optimus,
    "gigapath": gigapath,
    "phikon-v2": phikon,
    "midnight": midnight,
}


@pytest.mark.parametrize("name", STAND_INS)
def test_a_preset_and_a_copy_of_it_equal_its_model_card(hub, tmp_path, monkeypatch, name):
    whole = RECIPES["uni2-h"]  # Its sizes are in our recipe, not in its configuration.
    shrunk = replace(whole, timm_arguments=whole.timm_arguments | SHRUNK)
    monkeypatch.setitem(RECIPES, "uni2-h", shrunk)
    repository = PRESETS[name].repository
    clone = tmp_path / repository.partition("/")[2]
    expected = STAND_INS[name](clone)
    hub.publish(repository, clone)

    preset = PatchEncoder.named(f"hf_hub:{repository}")
    assert preset.name == name
    torch.testing.assert_close(features(preset), expected, atol=1e-4, rtol=0)
    hub.requests.clear()
    for folder in (clone, downloads.encoder(no_progress, name)):
        copy = PatchEncoder.named(str(folder))
        assert copy.name == f"local-{preset.identity(no_progress).sha256[:12]}"
        torch.testing.assert_close(features(copy), expected, atol=1e-4, rtol=0)
    assert not hub.requests


def test_uni2_h_has_its_published_size():
    timm = _import_timm()
    with torch.device("meta"):
        arguments = RECIPES["uni2-h"].timm_arguments | swiglu()
        network = timm.create_model("vit_giant_patch14_224", num_classes=0, **arguments)
    assert sum(weights.numel() for weights in network.parameters()) // 10**6 == 681


@pytest.mark.parametrize("name", ["h-optimus-0", "gigapath", "midnight"])
def test_a_recipes_preprocessing_can_run_on_a_device(name):
    transform = RECIPES[name].preprocessing.transform()
    assert DevicePreprocessing.of(transform, PRESETS[name].patch_size, "cpu") is not None


def checksum_of_first_release(folder):
    files = folder / "config.json", folder / "pytorch_model.bin"
    each = "".join(hashlib.sha256(file.read_bytes()).hexdigest() for file in files)
    return hashlib.sha256(each.encode()).hexdigest()


@pytest.mark.parametrize("name", ["h-optimus-0", "gigapath"])
def test_an_encoder_whose_numbers_changed_has_a_new_identity(hub, tmp_path, caplog, name):
    folder = tmp_path / "any name"
    expected = STAND_INS[name](folder)
    torch.testing.assert_close(features(folder), expected, atol=1e-4, rtol=0)
    assert f"{folder} is taken for a copy of {PRESETS[name].title}" in caplog.text
    earlier = checksum_of_first_release(folder)
    assert PatchEncoder.named(str(folder)).identity(no_progress).sha256 != earlier

    # A model that was trained on the earlier features still gets those.
    hub.publish(PRESETS[name].repository, folder)
    of_old_model = PatchEncoder(stored_encoder_name(f"hf-hub:{PRESETS[name].repository}"))
    assert (of_old_model.identity(no_progress).sha256, of_old_model.patch_size) == (earlier, 224)
    timm = _import_timm()
    network = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    images = torch.stack([transform(Image.fromarray(patch)) for patch in patches_of(224)])
    torch.testing.assert_close(features(of_old_model), network(images), atol=1e-4, rtol=0)


@pytest.fixture
def timm_folder(tmp_path):
    """A model with a classifier, for which timm's own loader lets any tensor be missing."""
    shape = {"num_heads": 4, **SHRUNK}
    network = seeded(_import_timm().models.VisionTransformer(num_classes=5, **shape))
    data = {"num_classes": 5, "classifier": "head", "crop_pct": 1}
    return save_timm(tmp_path / "timm", network, "vit_tiny_patch16_224", data, **shape)


@pytest.fixture
def transformers_folder(tmp_path):
    phikon(tmp_path / "transformers")
    return tmp_path / "transformers"


def test_other_encoders_keep_their_identities(hub, timm_folder):
    expected = checksum_of_first_release(timm_folder)
    assert PatchEncoder.named(str(timm_folder)).name == f"local-{expected[:12]}"
    hub.publish(PRESETS["lunit-vits8"].repository, timm_folder)
    identity = PatchEncoder.named("lunit").identity(no_progress)
    assert (identity.name, identity.sha256) == ("lunit-vits8", expected)


def test_the_processor_is_part_of_the_identity(transformers_folder):
    before, file = PatchEncoder.named(str(transformers_folder)).name, "preprocessor_config.json"
    edit_config(transformers_folder / file, image_mean=[0, 0, 0])
    assert PatchEncoder.named(str(transformers_folder)).name != before


def edit_config(file, **settings):
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))


def edit_weights(folder, edit):
    old = folder / "pytorch_model.bin"
    tensors = torch.load(old) if old.exists() else load_file(folder / "model.safetensors")
    edited = {name: tensor.clone() for name, tensor in edit(tensors).items()}
    save_file(edited, folder / "edited")
    (folder / "edited").replace(folder / "model.safetensors")


def with_smaller_patches(tensors):
    return {name: it[..., :8, :8] if it.ndim == 4 else it for name, it in tensors.items()}


@pytest.mark.parametrize("layout", ["timm_folder", "transformers_folder"])
@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        (lambda old: {f"other.{n}": it for n, it in enumerate(old.values())}, r"\d\d missing"),
        (lambda old: {n: it for n, it in old.items() if "1.norm2.bias" not in n}, "1 missing"),
        (lambda old: old | {"extra": torch.ones(1)}, "1 with no place, such as extra"),
        (with_smaller_patches, "1 of another shape"),
    ],
)
def test_weights_that_do_not_fit_are_refused_and_not_called_damaged(
    request, hub, layout, edit, problem
):
    folder = request.getfixturevalue(layout)
    edit_weights(folder, edit)
    hub.publish("someone/encoder", folder)
    for name in (folder, "hf-hub:someone/encoder"):
        with pytest.raises(
            MoozyError, match=f"model.safetensors do not fit .*: {problem}"
        ) as caught:
            features(name)
        assert "damaged" not in str(caught.value).replace(str(folder.parent), "")
    assert len(hub.transfers) == 1


def test_a_timm_classifier_is_left_out_and_older_layouts_load(timm_folder):
    network = _import_timm().create_model(f"local-dir:{timm_folder}", pretrained=True).eval()
    tokens = network.forward_features(by_hand(patches_of(224), 224, Image.BICUBIC, **IMAGENET))
    torch.testing.assert_close(features(timm_folder), tokens[:, 0], atol=1e-4, rtol=0)
    name = "patch_embed.proj.weight"  # It was once a linear layer's.
    edit_weights(timm_folder, lambda old: old | {name: old[name].flatten(1)})
    torch.testing.assert_close(features(timm_folder), tokens[:, 0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", ["ViT", "ResNet", "ConvNext", "Dinov2WithRegisters", "DINOv3ViT"])
def test_each_kind_of_transformers_model_gives_its_features(tmp_path, transformers, kind):
    sizes = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
    if kind in ("ResNet", "ConvNext"):
        sizes = {"hidden_sizes": [8, 16, 24, 48], "depths": [1] * 4}
    config = getattr(transformers, f"{kind}Config")(**sizes)
    head = "Model" if kind == "DINOv3ViT" else "ForImageClassification"
    whole = seeded(getattr(transformers, kind + head)(config))
    whole.save_pretrained(tmp_path / "encoder")
    save_processor(tmp_path / "encoder")
    body = whole if kind == "DINOv3ViT" else whole.base_model
    output = body(by_hand(patches_of(224), 224, Image.BICUBIC, **IMAGENET))
    expected = output.last_hidden_state[:, 0] if kind == "ViT" else output.pooler_output.flatten(1)
    torch.testing.assert_close(features(tmp_path / "encoder"), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("layout", "settings", "message"),
    [
        ("timm_folder", {"architecture": "vit_of_next_year"}, "(?s)Unknown model.*upgrade timm"),
        ("timm_folder", {"model_args": {"global_pool": "", "num_heads": 4, **SHRUNK}}, "pool them"),
        ("transformers_folder", {"model_type": "clip"}, "which of its outputs is the feature"),
        ("transformers_folder", {"auto_map": {"AutoModel": "own.Model"}}, "code of its own"),
    ],
)
def test_an_encoder_that_cannot_be_run_gets_its_reason(request, layout, settings, message):
    folder = request.getfixturevalue(layout)
    edit_config(folder / "config.json", **settings)
    with pytest.raises(MoozyError, match=message):
        features(folder)


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("model.safetensors", b"half of it", r"model\.safetensors is damaged"),
        ("model.safetensors", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("config.json", b'{"model_type": ', r"config\.json is damaged"),
        ("config.json", b"{}", "not a configuration of timm or of transformers"),
        ("preprocessor_config.json", b"{", r"preprocessor_config\.json is damaged"),
        ("preprocessor_config.json", None, r"lacks preprocessor_config\.json"),
        ("model.safetensors", None, "is not a patch encoder"),
    ],
)
def test_a_bad_file_is_named(transformers_folder, name, contents, message):
    (transformers_folder / name).unlink()
    if contents:
        (transformers_folder / name).write_bytes(contents)
    with pytest.raises(MoozyError, match=message):
        features(transformers_folder)


def test_the_missing_extra_is_named_before_weights_are_downloaded(hub, monkeypatch):
    hub.files[url_path("owkin/phikon-v2", "config.json")] = b'{"model_type": "dinov2"}'
    monkeypatch.setattr(transformers_encoder, "find_spec", lambda name: None)
    with pytest.raises(MoozyError, match=r"pip install \"napari-moozy\[encoders\]"):
        features("phikon-v2")
    assert not any("safetensors" in path for path in hub.requests)


def test_a_folder_of_results_does_not_hide_a_preset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "virchow2").mkdir()
    uni(tmp_path / "UNI")
    assert PatchEncoder.named("virchow2").name == "virchow2"
    assert PatchEncoder.named("UNI").name.startswith("local-")


def test_a_preset_is_carried_to_a_machine_with_no_network(hub, cli, tmp_path, monkeypatch):
    expected, stick = gigapath(tmp_path / "published"), tmp_path / "stick"
    hub.publish(PRESETS["gigapath"].repository, tmp_path / "published")
    assert "gigapath      absent   256 pixels at 20x" in cli("models").out
    assert cli("models", "--patch-encoder", "gigapath", "--to", stick).status == 0
    shutil.rmtree(tmp_path / "hub")
    hub.requests.clear()

    def locate(name):
        return cli("models", "--patch-encoder", name, "--locate", stick / "gigapath")

    assert "holds Prov-GigaPath, not H-optimus-0" in locate("h-optimus-0").err
    assert "48 wide, and those of Prov-GigaPath are 1536" in locate("gigapath").err
    assert "is not a preset. Give one of lunit, " in locate("gigapat").err
    monkeypatch.setitem(PRESETS, "gigapath", replace(PRESETS["gigapath"], width=48))
    assert "on this machine" in locate("gigapath").out
    shutil.rmtree(stick)
    torch.testing.assert_close(features("gigapath"), expected, atol=1e-4, rtol=0)
    assert not hub.requests


def test_int8_leaves_the_whole_first_block_of_a_transformers_model_exact(transformers_folder):
    network = in_int8(PatchEncoder.named(str(transformers_folder)).network(no_progress))
    exact = [name for name, part in network.named_modules() if type(part) is torch.nn.Linear]
    assert len(exact) == 6
    assert all(".layer.0." in name for name in exact)


def test_dinov2_small_equals_transformers_own(tmp_path, cli, transformers):
    path = write_tiff(tmp_path / "s.tif", stained(672, 448))
    options = "--model", SMALL, "--patch-encoder", "dinov2-small", "--device", "cpu"
    run = cli("analyze", path, "-o", tmp_path / "case", *options)
    if "could not be downloaded" in run.err:
        pytest.skip("the hub cannot be reached")
    ours = load_case(tmp_path / "case").slides[0].features
    assert ours.encoder.name == "dinov2-small"

    processor = transformers.AutoImageProcessor.from_pretrained("facebook/dinov2-small")
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    with openslide.OpenSlide(path) as slide, torch.no_grad():
        corners = ours.grid.level0_xy.tolist()
        patches = [slide.read_region(xy, 0, (224, 224)).convert("RGB") for xy in corners]
        expected = model(**processor(images=patches, return_tensors="pt")).pooler_output
    assert expected.shape == (6, 384)
    np.testing.assert_allclose(ours.values, expected, atol=1e-4)
