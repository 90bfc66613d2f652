"""Keep Triton from crashing a process that has a napari window.

Triton's own LLVM clashes with Mesa's if that is already loaded. timm, torch's optimisers and our
attention kernels all import Triton.
"""

import ctypes
import os
import sys
from importlib.util import find_spec
from pathlib import Path


def preload_triton() -> None:
    """Load Triton's library with its own symbols in front. Call this before it is imported."""
    has_llvm = sys.platform == "linux" and hasattr(ctypes.CDLL(None), "LLVMContextCreate")
    if has_llvm and (triton := find_spec("triton")) and triton.origin:
        for library in Path(triton.origin).parent.glob("_C/libtriton*.so"):
            ctypes.CDLL(str(library), os.RTLD_DEEPBIND)
