"""What a spool holds, for `tomolens spool`. It only reads, so the node may be running."""

from pathlib import Path

from tomolens.core.errors import TomolensError
from tomolens.report.blocks import Cell, Table
from tomolens.service.node.spool import MARKER, Spool
from tomolens.service.storage import Stored


def status_table(folder: Path, everything: bool = False) -> Table:
    """A row for each series with files in the spool; with `everything`, for each that it remembers."""
    spool = Spool(folder)
    if not Stored.read(spool.folder / MARKER):
        raise TomolensError(f"{folder} is not a spool: it has no {MARKER}.")
    held, recorded = spool.keys_with_files(), spool.keys_with_records()
    rows = [_row(spool, key) for key in (recorded if everything else held)]
    columns = ("series", "route", "state", "images", "to_forward", "reason")
    caption = f"{len(held)} series in the spool; {len(set(recorded) - set(held))} more have left it."
    return Table("series", "Series", columns, rows, caption)


def _row(spool: Spool, key: str) -> list[Cell]:
    try:
        record, images = spool.record(key), spool.images(key)
    except TomolensError as error:
        return [key, None, "set aside", None, None, str(error)]
    except FileNotFoundError:
        # The node is deleting its images.
        return _row(spool, key)
    if images.snapshot == record.set_aside:
        state = "set aside"
    elif record.sending:
        state = "forwarding"
    elif images.names and not (record.delivered and record.delivered.snapshot == images.snapshot):
        state = "waiting"
    else:
        state = "delivered" if record.delivered and not record.set_aside else "removed"
    unsent = len(list(spool.result_folder(key).glob("*.dcm")))
    return [key, record.route, state, len(images.names), unsent, record.problem]
