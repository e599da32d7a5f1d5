"""What the hand-written optimiser and export gain over their libraries' own, in CPU time on one core."""

import os
import subprocess
import sys
import time
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.timing.costs import duration, table
from tomolens.models.runtime import _open_session
from tomolens.training.export import to_onnx
from tomolens.training.learner import build_modules
from tomolens.training.optimisers import Muon
from tomolens.training.recipe import load_recipe

_TILE = (1, 1, 64, 80, 80)


def gains(inputs):
    rows = [["A nodule detector's tile: 3D as 2D convolutions, against ONNX Runtime's 3D ones", *_exports()]]
    # The instruction set is chosen when PyTorch loads, so each takes a process of its own.
    for cpu, limit in (("on this CPU", "ALL"), ("limited to AVX2, as on most laptops", "AVX2")):
        printed = subprocess.check_output(
            [sys.executable, "-m", __name__], env=os.environ | {"ONEDNN_MAX_CPU_ISA": limit}
        )
        rows.append(
            [f"A step of Muon for the denoiser, against PyTorch's, {cpu}", *map(float, printed.split())]
        )
    shown = [[name, duration(ours), duration(theirs), f"{theirs / ours:.1f}"] for name, ours, theirs in rows]
    return table(["Work", "Ours", "The library's", "Ratio"], shown)


def _exports():
    network = build_modules(load_recipe("nodules"))["network"]
    graphs = [to_onnx(network)]
    with patch.object(type(network), "for_export", lambda self: self):
        graphs.append(to_onnx(network))
    tile = {"hu": np.zeros(_TILE, np.float32)}
    return [
        _cpu_seconds(lambda s=session: s.run(None, tile)) for session in (_open_session(g, 1) for g in graphs)
    ]


def _optimisers():
    """PyTorch's takes only matrices, so both get the convolutions' kernels flattened."""
    torch.set_num_threads(1)
    kernels = build_modules(load_recipe("denoise")).parameters()
    matrices = [torch.nn.Parameter(one.detach().flatten(1)) for one in kernels if one.ndim > 1]
    for matrix in matrices:
        matrix.grad = torch.randn_like(matrix)
    return _cpu_seconds(Muon(matrices, 0.9, 0.0).step), _cpu_seconds(torch.optim.Muon(matrices).step)


def _cpu_seconds(work, repeats=3):
    work()
    start = time.process_time()
    for _ in range(repeats):
        work()
    return (time.process_time() - start) / repeats


if __name__ == "__main__":
    print(*_optimisers())
