"""A run's curves, for TensorBoard while it trains and as a table when it ends."""

import shutil
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from tomolens.io.tables import write_csv
from tomolens.report.figures import Curve, Plot, line_plot
from tomolens.training.run_folder import Position, RunFolder


class Curves:
    """Averages values between points, and keeps the points in `position` so that they are checkpointed."""

    def __init__(self, folder: RunFolder, position: Position) -> None:
        self.folder, self.position = folder, position
        self._pending: dict[str, list[float]] = defaultdict(list)
        # Replayed from the checkpoint, so that steps repeated after a kill do not show twice.
        shutil.rmtree(folder.logs, ignore_errors=True)
        self._writer = SummaryWriter(str(folder.logs))
        for name, points in position.curves.items():
            for step, value in points:
                self._writer.add_scalar(name, value, step)

    def add(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            if np.isfinite(value):
                self._pending[name].append(value)

    def make_point(self) -> None:
        for name, values in self._pending.items():
            mean = float(np.mean(values))
            self.position.curves.setdefault(name, []).append((self.position.step, mean))
            self._writer.add_scalar(name, mean, self.position.step)
        self._pending.clear()

    def close(self) -> None:
        self._writer.close()

    def write(self) -> None:
        curves = self.position.curves
        if not curves:
            return
        rows = [(name, step, value) for name, points in curves.items() for step, value in points]
        write_csv(self.folder.curves, ("curve", "step", "value"), rows)
        plots = [Plot([Curve(name, *np.transpose(points))], "Step", name) for name, points in curves.items()]
        self.folder.curves.with_suffix(".png").write_bytes(line_plot(*plots))
