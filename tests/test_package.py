import re
import subprocess
import sys
from collections import Counter
from importlib.resources import files
from pathlib import Path

import pytest

import napari_moozy

ROOT = Path(__file__).parents[1]


def modules_after(code):
    script = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return set(run.stderr.split())


def test_installed_manifest_and_sample_are_the_top_level_ones():
    assets = files("napari_moozy_assets")
    for path in (ROOT / "napari.yaml", *(ROOT / "sample_data").iterdir()):
        assert (assets / str(path.relative_to(ROOT))).read_bytes() == path.read_bytes()


@pytest.mark.slow
def test_public_names_load_without_qt():
    loaded = modules_after("from napari_moozy import *")
    assert "torch" in loaded
    assert not {"qtpy", "napari", "PySide6"} & loaded
    assert sorted(napari_moozy.__all__) == sorted(napari_moozy._HOMES)


@pytest.mark.slow
def test_loading_a_case_needs_no_torch(result, tmp_path):
    result.save(tmp_path / "case")
    code = f"import napari_moozy; napari_moozy.load_case({str(tmp_path / 'case')!r})"
    assert "torch" not in modules_after(code)


def test_help_imports_nothing_heavy():
    code = (
        "from napari_moozy.cli.main import app; app(['analyze', '--help'], standalone_mode=False)"
    )
    assert not {"torch", "numpy", "napari"} & modules_after(code)


def test_no_folder_has_over_twenty_files():
    counts = Counter(
        path.parent.relative_to(ROOT)
        for top in ("src", "trainer", "tests", "benchmarks", "docs")
        for path in (ROOT / top).rglob("*.*")
        if path.is_file() and "__pycache__" not in path.parts
    )
    assert {folder: count for folder, count in counts.items() if count > 20} == {}


def test_every_file_that_the_guide_to_the_code_names_exists():
    guide = (ROOT / "docs/development.md").read_text(encoding="utf-8")
    named = set(re.findall(r"[\w/]+/\w+\.py", guide))
    homes = ROOT, ROOT / "src/napari_moozy"
    assert len(named) > 15
    assert [name for name in named if not any((home / name).exists() for home in homes)] == []
