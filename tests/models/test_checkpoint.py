import pytest
import torch
from support import DATA, SMALL, edited_checkpoint

from napari_moozy import MoozyError
from napari_moozy.models.moozy.case_transformer import CaseTransformer, CaseTransformerConfig
from napari_moozy.models.moozy.checkpoint import checkpoint_contents, read_checkpoint
from napari_moozy.models.moozy.slide_encoder import SlideEncoder, SlideEncoderConfig

ENCODER = "teacher_slide_encoder"


def test_default_networks_have_the_published_sizes():
    with torch.device("meta"):
        networks = SlideEncoder(SlideEncoderConfig()), CaseTransformer(CaseTransformerConfig())
    trained = [sum(p.numel() for p in each.parameters() if p.requires_grad) for each in networks]
    assert trained == [42_829_056, 21_270_528]
    assert [len(each.state_dict()) for each in networks] == [110, 57]


@pytest.mark.parametrize("name", ["small.pt", "options.pt"])
def test_we_write_the_layout_that_we_read(name):
    original = torch.load(DATA / name, weights_only=True)
    torch.testing.assert_close(checkpoint_contents(read_checkpoint(DATA / name)), original)


def test_unknown_top_level_keys_are_ignored(tmp_path):
    path = edited_checkpoint(tmp_path / "m.pt", lambda it: it.update(epoch=3, case_notes="x"))
    assert read_checkpoint(path).slide_encoder.config.d_model == 48


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda it: it[ENCODER].pop("norm.weight"), "lacks norm.weight"),
        (lambda it: it[ENCODER].update({"norm.bias": torch.zeros(3)}), r"norm.bias is \[3\]"),
        (lambda it: it[ENCODER]["norm.bias"].fill_(torch.nan), "NaN"),
        (lambda it: it.pop("case_transformer"), "no case_transformer"),
        (lambda it: it["slide_encoder_config"].update(n_layers=2), "does not describe"),
        (lambda it: it["slide_encoder_config"].update(n_heads=5), "no network has"),
        (lambda it: it["slide_encoder_config"].update(d_model="wide"), "malformed"),
        (lambda it: it["case_transformer_config"].pop("num_heads"), "number of heads"),
        (lambda it: it.clear(), "no teacher_slide_encoder"),
    ],
)
def test_a_wrong_layout_is_refused(tmp_path, edit, reason):
    with pytest.raises(MoozyError, match=rf"m\.pt.*{reason}"):
        read_checkpoint(edited_checkpoint(tmp_path / "m.pt", edit))


def test_a_truncated_file_is_refused(tmp_path):
    (tmp_path / "m.pt").write_bytes(SMALL.read_bytes()[:5000])
    with pytest.raises(MoozyError, match=r"m\.pt is damaged"):
        read_checkpoint(tmp_path / "m.pt")


def test_pickled_code_is_refused_and_not_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({ENCODER: Payload()}, tmp_path / "m.pt")
    with pytest.raises(MoozyError, match="pickled code"):
        read_checkpoint(tmp_path / "m.pt")
    assert not (tmp_path / "ran").exists()
