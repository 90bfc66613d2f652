import json
import shutil

import pytest
from support import DATA


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(DATA / "format-1", tmp_path / "stored")


@pytest.fixture
def study(stored):
    return stored / "study"


@pytest.fixture
def expected(study):
    return json.loads((study / "expected.json").read_bytes())
