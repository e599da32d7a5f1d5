"""The node's receiving speed against DCMTK's storescp, and what it loses when killed at random moments.

Usage, from the repository's root: python -m benchmarks.node [--model M] [--slices N] [--kills N]

Four DCMTK senders work at once, on loopback. Times are wall times, so the machine should be idle.
"""

import argparse
import os
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.batch.odd_jobs import until
from tests.dicom_factory import body_hu, write_series
from tests.node.peers import HOST, Archive, free_port, is_listening, serving, started, states, system_program

SENDERS, REPEATS, SMALL_SLICES = 4, 3, 10
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
# Without this DCMTK waits on Nagle's algorithm for each image, which would flatter the node.
DCMTK = {"env": {**os.environ, "TCP_NODELAY": "1"}, **QUIET}


def store(port: int, folder: Path) -> bool:
    command = [system_program("storescu"), "-aec", "TOMOLENS", "+sd", HOST, str(port), folder]
    return subprocess.run(command, timeout=120, **DCMTK).returncode == 0


def send_seconds(port: int, folders: list[Path]) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(SENDERS) as pool:
        assert all(pool.map(store, [port] * SENDERS, folders))
    return time.perf_counter() - start


def receiving(work: Path, task: list[str], slices: int) -> None:
    hu = body_hu((slices, 512, 512))
    folders = [write_series(work / f"large{number}", hu) for number in range(SENDERS)]
    os.sync()
    seconds: dict[str, list[float]] = {"storescp --fork": [], "tomolens serve": []}
    for repeat in range(REPEATS):
        (theirs := work / f"storescp{repeat}").mkdir()
        port = free_port()
        with started(system_program("storescp"), "--fork", "-od", theirs, port, **DCMTK):
            until(lambda port=port: is_listening(port))
            seconds["storescp --fork"].append(send_seconds(port, folders))
        os.sync()
        port, ours = free_port(), work / f"spool{repeat}"
        with serving(ours, port, free_port(), *task, "--quiet-seconds", "600", **QUIET):
            seconds["tomolens serve"].append(send_seconds(port, folders))
        assert len(list(theirs.iterdir())) == len(list(ours.rglob("*.dcm"))) == SENDERS * slices
    print(f"{SENDERS} senders of {slices} slices of 512x512 each; median of {REPEATS}.\n")
    print("| Receiver | Images a second | Against storescp |\n|---|--:|--:|")
    medians = {name: sorted(times)[REPEATS // 2] for name, times in seconds.items()}
    for name, median in medians.items():
        print(f"| {name} | {SENDERS * slices / median:.0f} | {medians['storescp --fork'] / median:.2f} |")


def killing(work: Path, task: list[str], kills: int) -> None:
    """A series that was acknowledged is never sent again, so anything that the node lost would be missed."""
    archive, chance = Archive().start(), random.Random(0)
    port, spool, options = free_port(), work / "spool", [*task, "--quiet-seconds", "0.3"]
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
    print("\n| Kills | Images sent | Lost | Second copies | Series sent | Series delivered |")
    print(f"|{'--:|' * len(figures)}\n| {' | '.join(map(str, figures))} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="denoise")
    parser.add_argument("--slices", type=int, default=100)
    parser.add_argument("--kills", type=int, default=6)
    arguments = parser.parse_args()
    if not (system_program("storescu") and system_program("storescp")):
        parser.error("DCMTK is not installed.")
    task = ["--task", "denoise", "--model", arguments.model]
    with TemporaryDirectory() as work:
        if arguments.slices:
            receiving(Path(work), task, arguments.slices)
        if arguments.kills:
            killing(Path(work), task, arguments.kills)


if __name__ == "__main__":
    main()
