"""Read a written page back, independently of its script."""

import base64
import json
import re
import zlib

import numpy as np

from tomolens.core.scan import Derivation
from tomolens.report.before_after import BeforeAfter


def page_data(path):
    return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text(encoding="utf-8"))[1])


def unpacked(picture):
    low, high = np.frombuffer(zlib.decompress(base64.b64decode(picture["data"])), np.uint8).reshape(2, -1)
    folded = low + 256 * high.astype(int)
    steps = np.where(folded % 2, -(folded + 1) // 2, folded // 2)
    return steps.reshape(picture["rows"], picture["columns"]).cumsum(0).cumsum(1).astype(np.int16)


def report(path, scan, change=lambda hu: hu, output=None, title="Test", **details):
    """Stream `scan` through `change`, or else stand `output` in for its result; return the page's views."""
    view = BeforeAfter()
    before = view.watch_input(scan)
    if output is None:
        output = before.derived(lambda index: change(before.slice(index)), Derivation("changed", "A change."))
    for _ in view.watch_output(output).slices():
        pass
    view.write(path, title, **details)
    return {view["name"]: view for view in page_data(path)}
