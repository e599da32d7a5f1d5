"""The node's receiving speed against DCMTK's storescp, and what it loses when killed at random moments."""

import os
import random
import subprocess
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

from benchmarks.timing.costs import table
from tests.batch.odd_jobs import until
from tests.dicom_factory import body_hu, write_series
from tests.node.peers import HOST, Archive, free_port, is_listening, serving, started, states, system_program

SENDERS, SMALL_SLICES = 4, 10
TASK = ("--task", "denoise")
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
# As installed, DCMTK may wait on Nagle's algorithm for each image, so it is also timed without.
TUNED, STOCK = ({"env": {**os.environ, "TCP_NODELAY": "1"}, **QUIET}, QUIET)


def store(port: int, folder: Path) -> bool:
    command = [system_program("storescu"), "-aec", "TOMOLENS", "+sd", HOST, str(port), folder]
    return subprocess.run(command, timeout=120, **TUNED).returncode == 0


def send_seconds(port: int, folders: list[Path]) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(SENDERS) as pool:
        assert all(pool.map(store, [port] * SENDERS, folders))
    return time.perf_counter() - start


def receiving(inputs):
    work, (slices, repeats) = inputs.work, (2, 1) if inputs.quick else (50, 3)
    hu = body_hu((slices, 512, 512))
    folders = [write_series(work / f"large{number}", hu) for number in range(SENDERS)]
    os.sync()

    def timed(name: str, port: int, folder: Path) -> None:
        until(lambda: is_listening(port))
        seconds[name].append(send_seconds(port, folders))
        assert sum(path.stat().st_size > 2**19 for path in folder.rglob("*")) == SENDERS * slices
        os.sync()

    seconds: dict[str, list[float]] = defaultdict(list)
    for repeat in range(repeats):
        for name, options in (("storescp --fork", STOCK), ("storescp --fork, TCP_NODELAY=1", TUNED)):
            port, folder = free_port(), Path(mkdtemp(dir=work))
            with started(system_program("storescp"), "--fork", "-od", folder, port, **options):
                timed(name, port, folder)
        port, folder = free_port(), work / f"spool{repeat}"
        with serving(folder, port, free_port(), *TASK, "--quiet-seconds", "600", **QUIET):
            timed("tomolens serve", port, folder)
    medians = {name: median(times) for name, times in seconds.items()}
    rows = [
        [f"`{name}`", f"{SENDERS * slices / own:.0f}", f"{own / medians['tomolens serve']:.2f}"]
        for name, own in medians.items()
    ]
    return table(["Receiver", "Images a second", "The node's speed against it"], rows)


def killing(inputs):
    """A series that was acknowledged is never sent again, so anything that the node lost would be missed."""
    work, kills = inputs.work, 1 if inputs.quick else 6
    archive, chance = Archive().start(), random.Random(0)
    port, spool, options = free_port(), work / "spool", [*TASK, "--quiet-seconds", "0.3"]
    unsent: list[Path] = []

    def send_after(seconds: float, folder: Path) -> bool:
        time.sleep(seconds)
        return store(port, folder)

    with ThreadPoolExecutor(SENDERS) as pool:
        for kill in range(kills):
            for sender in range(SENDERS):
                unsent.append(
                    write_series(work / f"{kill}-{sender}", body_hu((SMALL_SLICES, 64, 64), sender))
                )
            with serving(spool, port, archive.port, *options, **QUIET):
                life_seconds = chance.uniform(0.1, 3)
                delays = [chance.uniform(0, life_seconds) for _ in unsent]
                outcomes = pool.map(send_after, sorted(delays), unsent)
                time.sleep(life_seconds)
            unsent = [folder for folder, sent in zip(unsent, list(outcomes), strict=True) if not sent]
        with serving(spool, port, archive.port, *options, **QUIET):
            assert all(pool.map(store, [port] * len(unsent), unsent))
            until(lambda: not states(spool))
    archive.stop()
    results = [one for series in archive.series() for one in series]
    sources = {one.SourceImageSequence[0].ReferencedSOPInstanceUID for one in results}
    sent = kills * SENDERS * SMALL_SLICES
    figures = (
        kills,
        sent,
        sent - len(sources),
        len(results) - len(sources),
        kills * SENDERS,
        len(archive.series()),
    )
    return table(
        ["Kills", "Images sent", "Lost", "Second copies", "Series sent", "Series delivered"], [figures]
    )
