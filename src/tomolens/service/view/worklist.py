"""What the viewer was asked to open: one scan, the scans of an input, or a batch."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock

from markupsafe import Markup

from tomolens.core.errors import TomolensError, several
from tomolens.core.scan import Scan
from tomolens.io.names import expand_path, input_root
from tomolens.io.reading import open_scan
from tomolens.io.results.review import REVIEW_FILE, Review
from tomolens.io.results.tables import read_record
from tomolens.io.results.visits import PRIOR_FOLDER
from tomolens.io.scan_code import scan_code
from tomolens.io.survey import survey
from tomolens.report.page import table_class, table_row
from tomolens.service.batch.tables import read_worklist
from tomolens.service.view.study import Source, Study

OUT_FOLDER = "tomolens-results"
# Each may hold a whole scan in memory.
_OPEN_STUDIES = 2
_FINISHED = "Finished"


@dataclass(frozen=True)
class Entry:
    """A line of the worklist. One that cannot be opened has no `source`, and `about` says why."""

    name: str
    about: str
    source: Source | None


class Worklist:
    """Opens its studies as they are asked for. A single scan is opened at once, so that a bad one is refused.

    Args:
        out: Where new results go. By default `OUT_FOLDER`, in the current folder.
    """

    def __init__(
        self,
        path: Path,
        results: Sequence[Path] = (),
        series: str | None = None,
        out: Path | None = None,
        prior: Path | None = None,
    ) -> None:
        path, results = expand_path(path).absolute(), [expand_path(one).absolute() for one in results]
        if missing := [one for one in results if not one.exists()]:
            raise TomolensError(f"{missing[0]} does not exist.")
        self.out = expand_path(out).absolute() if out else _default_out(path)
        self._lock, self._open = Lock(), lru_cache(_OPEN_STUDIES)(self._open_study)
        self._first: Study | None = None
        self.entries = _batch_entries(path, results)
        if self.entries:
            return
        source = Source(path, series, results)
        if results or series or prior:
            scan = open_scan(path, series)
        elif len((found := survey(path)).scans) == 1:
            scan = found.scans[0].open()
        elif not found.scans:
            raise TomolensError(found.why_empty())
        else:
            self.entries = [
                Entry(
                    f"Scan {one.number}",
                    one.problem or one.summary(),
                    None if one.problem else Source(path, str(one.number)),
                )
                for one in found.scans
            ]
            return
        self._first = Study(
            source, self.out, scan, open_scan(expand_path(prior).absolute()) if prior else None
        )
        self.entries = [Entry("", "", source)]
        for result in filter(Path.is_dir, results):
            if (code := _code_in(result)) not in (None, self._first.code):
                raise TomolensError(
                    f"{result} is of another scan: its code is {code}, not {self._first.code}."
                )

    @property
    def is_one_scan(self) -> bool:
        return self._first is not None

    def study(self, number: int) -> Study:
        """Counted from 1."""
        if not 1 <= number <= len(self.entries):
            raise TomolensError("There is no such study.")
        with self._lock:
            return self._first or self._open(number)

    def following(self, number: int) -> int | None:
        """The next study that can be opened and is not yet finished."""
        later = enumerate(self.entries[number:], number + 1)
        return next((at for at, one in later if one.source and _progress(one.source)[1] != _FINISHED), None)

    def body(self, token: str) -> Markup:
        """The worklist's page, with the reviews as they are now."""
        link, rows, states = Markup('<a href="?token={}&amp;study={}">{}</a>'), [], []
        has_results = any(one.source and one.source.results for one in self.entries)
        headings = ["Study", *["Findings", "Review"] * has_results, "About"]
        for number, entry in enumerate(self.entries, 1):
            count, state = _progress(entry.source) if entry.source else (None, "")
            name = link.format(token, number, entry.name) if entry.source else entry.name
            shown = state and Markup('<span class="{}">{}</span>').format(
                "done" * (state == _FINISHED), state
            )
            cells = [name, *[count, shown] * has_results, entry.about]
            rows.append(table_row(headings, cells, [heading == "Findings" for heading in headings]))
            states += [state] * bool(state)
        summary = (
            f"{states.count(_FINISHED)} of {several(len(states), 'scan')} finished"
            if states
            else "Choose a scan"
        )
        head = Markup().join(
            Markup('<th class="{}">{}</th>').format("number" * (one == "Findings"), one) for one in headings
        )
        table = "<table><thead><tr>{}</tr></thead><tbody>{}</tbody></table>"
        page = '<section><h2>{}</h2><div class="{}">' + table + "</div></section>"
        return Markup(page).format(summary, table_class(len(headings)), head, Markup("\n").join(rows))

    def _open_study(self, number: int) -> Study:
        entry = self.entries[number - 1]
        if entry.source is None:
            raise TomolensError(entry.about)
        return Study(entry.source, self.out, prior=self._earlier_scan(entry.source))

    def _earlier_scan(self, later: Source) -> Scan | None:
        """The scan of the batch that this one was compared with. If it has gone, this one opens alone."""
        if not (later.results and (code := _code_in(later.results[0] / PRIOR_FOLDER))):
            return None
        for source in (entry.source for entry in self.entries):
            if source and _code_in(source.results[0]) == code:
                with suppress(TomolensError, OSError):
                    if scan_code(scan := open_scan(source.path, source.series)) == code:
                        return scan
        return None


def _code_in(result: Path) -> str | None:
    """That of the scan in which a result's findings were made."""
    return (read_record(result) or {}).get("scan_code") if result.is_dir() else None


def _default_out(source: Path) -> Path:
    """Beside the input instead, if the current folder lies in it, since an input is never changed."""
    root, here = input_root(source).resolve(), Path.cwd().resolve()
    return (root.parent if here.is_relative_to(root) else here) / OUT_FOLDER


def _batch_entries(path: Path, results: Sequence[Path]) -> list[Entry]:
    """The scans of a batch, which its status table leads to. Empty if no path given is a batch's folder."""
    batch = next(filter(None, map(read_worklist, (path, *results))), [])
    entries = []
    for item in batch:
        name = " ".join(filter(None, [item.label, item.study]))
        shown = f"{name}, scan {item.scan}" if (item.scan or 1) > 1 else name
        if item.result is None:
            entries.append(Entry(shown, f"{item.status.capitalize()}. {item.cause}", None))
        elif item.source is None:
            entries.append(Entry(shown, "The batch does not say where this scan is. Run it again.", None))
        else:
            entries.append(Entry(shown, "", Source(item.source, str(item.scan), [item.result], name)))
    return entries


def _progress(source: Source) -> tuple[int | None, str]:
    """How many findings count, and how far their review has got. Nothing for a result of another kind."""
    record = read_record(source.results[0]) if source.results and source.results[0].is_dir() else None
    if record is None:
        return None, ""
    statuses = {one["label"]: one.get("review_status") for one in record["findings"]}
    path = source.results[0] / REVIEW_FILE
    try:
        review = Review.read(path) if path.exists() else None
    except TomolensError:
        return len(statuses), f"{REVIEW_FILE} cannot be read"
    statuses |= {one.label: one.status for one in (review.decisions if review else ()) if one.status}
    count = sum(status != "rejected" for status in statuses.values())
    decided = sum(map(bool, statuses.values()))
    if review and review.finished:
        return count, _FINISHED
    return count, f"{decided} of {len(statuses)} decided" if decided else "To review"
