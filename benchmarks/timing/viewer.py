"""How soon `tomolens view` shows a slice, in Chromium."""

import shutil
import subprocess
import sys
import time
from statistics import median

from playwright.sync_api import sync_playwright

from benchmarks.timing.costs import duration, table
from tests.report.conftest import QUIET

# Seconds from a key until the large pane shows another slice, with nothing on it still to be computed.
_NEXT_SLICE = """(key) => new Promise((resolve) => {
  const canvas = document.querySelector(".pane canvas");
  const slice = () => canvas.ariaLabel.match(/Slice \\d+/)[0];
  const before = slice(), start = performance.now();
  const observer = new MutationObserver(() => {
    if (slice() === before || canvas.ariaLabel.includes("Working")) return;
    observer.disconnect();
    setTimeout(() => resolve((performance.now() - start) / 1000));
  });
  observer.observe(canvas, { attributes: true });
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
})"""
_ROWS = (
    "The first slice",
    "The next, while the scan is still loading",
    "The next, once it is loaded",
    "The next, denoised live",
)


def viewer(inputs):
    studies = [
        inputs.chest.usual,
        inputs.chest.made(6, times=2) if inputs.quick else inputs.chest.made(100, times=10),
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        columns = [_times(browser, study, inputs.out(), 2 if inputs.quick else 20) for study in studies]
    return table(
        ["", *studies], [[name, *map(duration, row)] for name, *row in zip(_ROWS, *columns, strict=True)]
    )


def _times(browser, study, out, steps):
    tab = browser.new_page(viewport={"width": 1440, "height": 900})
    tab.set_default_timeout(300_000)
    command = [sys.executable, "-m", "tomolens", "view", study.path, "--no-browser", "--out", out]

    def scroll(key):
        return median(tab.evaluate(_NEXT_SLICE, key) for _ in range(steps))

    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            tab.goto(server.stdout.readline().strip(), wait_until="commit")
            tab.wait_for_function("() => document.querySelector('.pane canvas')?.ariaLabel")
            times = [time.perf_counter() - start, scroll("ArrowDown")]
            tab.wait_for_selector("#workstation[aria-busy=false]")
            times.append(scroll("ArrowUp"))
            tab.click("#tasks >> text=Denoising")
            tab.wait_for_selector("canvas[aria-label*=Denoising]:not([aria-label*=Working])")
            return [*times, scroll("ArrowUp")]
        finally:
            tab.close()
            server.terminate()
