"""Read a written page back, independently of its script; and look at one in the browser as a reader does."""

import base64
import json
import re
import subprocess
import zlib
from shutil import which

import numpy as np
import pytest

from tomolens.core.scan import Derivation, Scan
from tomolens.report.before_after import BeforeAfter

RAMP_HU_PER_MM = (3, 7, 13)


def page_data(path):
    return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text(encoding="utf-8"))[1])


def unpacked(picture):
    low, high = np.frombuffer(zlib.decompress(base64.b64decode(picture["data"])), np.uint8).reshape(2, -1)
    folded = low + 256 * high.astype(int)
    steps = np.where(folded % 2, -(folded + 1) // 2, folded // 2)
    return steps.reshape(picture["size"]).cumsum(0).cumsum(1).astype(np.int16)


def positions_of(picture):
    """(row, column, 3), LPS."""
    return picture["origin_mm"] + np.moveaxis(np.indices(picture["size"]), 0, -1) @ np.array(
        picture["steps_mm"]
    )


def ramp(geometry, weights=RAMP_HU_PER_MM):
    """Values that tell each voxel's place in the patient."""
    indices = np.moveaxis(np.indices(geometry.shape), 0, -1)
    return Scan(geometry, (geometry.to_patient(indices) @ weights).astype(np.float32))


def report(path, scan, change=lambda hu: hu, output=None, title="Test", **details):
    """Stream `scan` through `change`, or else stand `output` in for its result; return the page's views."""
    view = BeforeAfter()
    before = view.watch_input(scan)
    if output is None:
        output = before.derive(lambda index: change(before.slice(index)), Derivation("changed", "A change."))
    for _ in view.watch_output(output).slices():
        pass
    view.write(path, title, **details)
    return page_data(path)["views"]


class Screen:
    """The panes of a tab. Points are fractions of a pane; each look waits for the drawing."""

    def __init__(self, tab):
        self.tab = tab

    def settle(self):
        self.tab.wait_for_function("() => !document.querySelector('[aria-busy=true]')")

    def canvas(self, pane=0):
        self.settle()
        return self.tab.locator(".pane:visible canvas").nth(pane)

    def legend(self, pane=0):
        return self.canvas(pane).get_attribute("aria-label").split("; ")

    def grey(self, x=0.4, y=0.4, pane=0):
        look = "(c, [x, y]) => c.getContext('2d').getImageData(x * c.width, y * c.height, 1, 1).data[0]"
        return self.canvas(pane).evaluate(look, [x, y])

    def coloured(self, colour, pane=0):
        """The (x, y), in pixels, of those that have nearly this red, green and blue."""
        look = """(c, colour) => {
            const { data } = c.getContext('2d').getImageData(0, 0, c.width, c.height), found = [];
            for (let at = 0; at < data.length / 4; at++)
                if (colour.every((value, part) => Math.abs(data[4 * at + part] - value) < 40)) found.push(at);
            return found.map((at) => [at % c.width, Math.floor(at / c.width)]);
        }"""
        return np.reshape(self.canvas(pane).evaluate(look, colour), (-1, 2))

    def pixel(self, x, y, pane=0):
        box = self.canvas(pane).bounding_box()
        return round(box["x"] + x * box["width"]), round(box["y"] + y * box["height"])

    def readout(self):
        self.settle()
        return self.tab.inner_text("#readout").replace("\N{MINUS SIGN}", "-")

    def reading(self):
        """The HU of each image, and the LPS position, that the readout gives."""
        text = self.readout()
        values = [int(hu.replace(",", "")) for hu in re.findall(r"(?<![.\d])(-?[\d,]+) HU", text)]
        return values, np.array(re.search(r"LPS (.*?) mm", text)[1].split(", "), float)

    def point(self, x, y, pane=0):
        self.tab.mouse.move(*self.pixel(x, y, pane))
        return self.reading()

    def pixel_of(self, position_mm, pane=0):
        """Where a position is on the screen, going by the readout at three points."""
        spots = [(0.3, 0.3), (0.7, 0.3), (0.3, 0.7)]
        pixels = np.array([self.pixel(*spot, pane) for spot in spots])
        places = np.array([self.point(*spot, pane)[1] for spot in spots])
        shares = np.linalg.lstsq((places[1:] - places[0]).T, position_mm - places[0])[0]
        return (pixels[0] + shares @ (pixels[1:] - pixels[0])).tolist()

    def drag(self, start, end, button="left"):
        self.tab.mouse.move(*start)
        self.tab.mouse.down(button=button)
        self.tab.mouse.move(*end)
        self.tab.mouse.up(button=button)

    def press(self, *keys):
        for key in keys:
            self.settle()
            self.tab.keyboard.press(key)
        self.settle()

    def touch(self, *fingers):
        """Each finger is the pixels that it passes through."""
        session = self.tab.context.new_cdp_session(self.tab)
        for step, places in enumerate(zip(*fingers, strict=True)):
            points = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(places)]
            kind = "touchMove" if step else "touchStart"
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        self.settle()


def printed(tab, path, paper):
    """The text of the page as a PDF with no backgrounds, and each picture's width and height in points."""
    if not which("pdftohtml"):
        pytest.skip("needs Poppler")
    tab.pdf(path=path, format=paper, print_background=False)
    subprocess.run(["pdftohtml", "-q", "-xml", "-zoom", "1", path, path.with_suffix("")], check=True)
    sizes = []
    for page in path.with_suffix(".xml").read_text(encoding="utf-8").split("<page ")[1:]:
        page_height, page_width = map(int, re.search(r'height="(\d+)" width="(\d+)"', page).groups())
        for box in re.findall(r'<image top="(\S+)" left="(\S+)" width="(\d+)" height="(\d+)"', page):
            top, left, width, height = map(int, box)
            assert 0 <= left <= page_width - width and 0 <= top <= page_height - height
            sizes.append((width, height))
    text = subprocess.run(["pdftotext", path, "-"], capture_output=True, check=True).stdout.decode()
    return " ".join(text.split()), sizes
