import h5py
import numpy as np
import pytest
from support import DATA, random_features, write_trident

from napari_moozy import MoozyError
from napari_moozy.store.features import read_features

LUNIT = "lunit-vits8"
XY = 512 * np.array([(0, 0), (1, 0), (2, 0), (0, 1), (7, 7)])


@pytest.mark.parametrize(
    "name",
    [LUNIT, b"lunit_vit_small_patch8_dino", "hf-hub:1aurent/vit_small_patch8_224.lunit_dino"],
)
def test_lunit_goes_by_three_names(tmp_path, name):
    features = read_features(
        write_trident(tmp_path / "f.h5", random_features(4), encoder=name), LUNIT
    )
    assert (features.encoder.name, features.warnings) == (LUNIT, ())


def test_atlaspatch_files_hold_several_encoders():
    features = read_features(DATA / "b_atlaspatch.h5", "resnet18")
    assert features.values.shape == (90, 8)
    assert (features.grid.level0_side, features.grid.level0_xy.shape) == (224, (90, 2))


@pytest.mark.parametrize(
    ("attributes", "side", "inferred"),
    [
        ({"patch_size": 256, "patch_level": 0}, 256, False),
        ({"patch_size": 128, "patch_level": 1, "downsample": [4.0001, 4.0002]}, 512, False),
        ({"patch_size": 128, "patch_level": 1}, 512, True),
        ({"name": "slide"}, 512, True),
    ],
)
def test_clam_files(tmp_path, attributes, side, inferred):
    path = write_trident(tmp_path / "f.h5", random_features(5), XY, None, **attributes)
    features = read_features(path, LUNIT)
    assert features.grid.level0_side == side
    assert any("inferred" in text for text in features.warnings) == inferred
    assert "names no patch encoder" in features.warnings[-1]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"values": random_features(5), "encoder": "uni_v1"}, "features from uni_v1"),
        ({"values": np.array([[1.0], [np.nan]])}, "NaN.*row 1"),
        ({"values": np.array([[1e300]])}, "infinite"),
        ({"values": np.zeros((3, 4))}, "no tissue"),
        ({"values": random_features(4), "xy": XY}, "5 coordinates"),
        ({"values": random_features(0)}, "no patches"),
        ({"values": random_features(1), "xy": [[np.nan, 0]]}, "no slide"),
        ({"values": random_features(1), "name": "x"}, "no patch size"),
    ],
)
def test_bad_features_are_refused(tmp_path, contents, message):
    with pytest.raises(MoozyError, match=rf"f\.h5.*{message}"):
        read_features(write_trident(tmp_path / "f.h5", **contents), LUNIT)


def test_files_without_features_are_refused(tmp_path):
    with h5py.File(tmp_path / "clam.h5", "w") as file:
        file["coords"] = XY
    with pytest.raises(MoozyError, match="coordinates but no features"):
        read_features(tmp_path / "clam.h5", LUNIT)
    (tmp_path / "cut.h5").write_bytes((DATA / "a_trident.h5").read_bytes()[:9000])
    with pytest.raises(MoozyError, match=r"cut\.h5 is damaged"):
        read_features(tmp_path / "cut.h5", LUNIT)
