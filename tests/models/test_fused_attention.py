"""Without a GPU, Triton's interpreter runs the kernels and its compiler builds them."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from napari_moozy.models.attention import fused

needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed")


def run(check, tmp_path, **environment):
    """In a process of its own: Triton chooses its interpreter when it is imported."""
    script = Path(__file__).with_name("fused_checks.py")
    environment |= {"TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, script, check],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.slow
@needs_triton
def test_the_kernels_equal_the_portable_path(tmp_path):
    run("compare", tmp_path, TRITON_INTERPRET=str(int(not torch.cuda.is_available())))


@pytest.mark.slow
@needs_triton
def test_the_kernels_compile_for_a_gpu(tmp_path):
    run("build", tmp_path)


@pytest.mark.parametrize("fault", [ImportError("No module named 'triton'"), None])
def test_kernels_that_fail_or_are_wrong_are_not_used(monkeypatch, caplog, fault):
    def launch(kernel, bias, *arrays):
        if fault:
            raise fault
        arrays[-2].fill_(1)

    monkeypatch.setattr(fused, "_launch", launch)
    assert not fused.kernels_work.__wrapped__(torch.device("cpu"), torch.float32, 16)
    assert ("triton" if fault else "wrong") in caplog.text
