"""A whole batch, from INPUT to OUT."""

import logging
import shutil
from contextlib import closing
from pathlib import Path

from tomolens.core.errors import TomolensError, require_extra
from tomolens.io.names import UNFINISHED, image_suffix
from tomolens.io.output import require_apart, write_atomically
from tomolens.service.batch.dispatch import on_cluster, on_this_machine
from tomolens.service.batch.orders import NOT_RUN, RECORDS, Order, ScanStatus
from tomolens.service.batch.studies import find_studies
from tomolens.service.batch.summary import INDEX_FILE, STATUS_FILE, Rows, require_free, write_summary
from tomolens.service.jobs import describe, job_key
from tomolens.service.storage import claim_folder
from tomolens.tasks.base import FindingsJob, Job

_log = logging.getLogger(__name__)
_MARKER = "batch.json"


def run_batch(
    job: Job,
    source: Path,
    out: Path,
    scheduler: str | None = None,
    workers: int | None = None,
    timeout_minutes: float = 60,
    report: bool = True,
) -> Rows:
    """Process what is not done yet, and write the summary even if interrupted. Returns a row a scan."""
    if scheduler:
        require_extra("cluster", "dask", "distributed")
    studies = find_studies(source)
    if image_suffix(out):
        raise TomolensError(f"`out` must be a folder, but {out} is named as an image file.")
    require_apart(out, [source, *(study.path for study in studies)])
    if isinstance(job, FindingsJob):
        require_free(out)
    out, description = out.absolute(), describe(job)
    # A folder for each model and settings, so that one run never replaces another's results.
    folder = out / job_key(job)
    orders = [Order(job, study, folder, report, timeout_minutes) for study in studies]
    outcomes: dict[str, list[ScanStatus]] = {}
    with claim_folder(out, _MARKER, (STATUS_FILE, INDEX_FILE, folder.name)):
        (folder / RECORDS).mkdir(parents=True, exist_ok=True)
        write_atomically(folder / "settings.txt", f"{description}\n".encode())
        _log.info("%d studies: %s.", len(orders), description)
        try:
            with closing(
                on_cluster(orders, scheduler) if scheduler else on_this_machine(orders, workers)
            ) as finished:
                for order, own in finished:
                    outcomes[order.study.code] = own
                    statuses = ", ".join("done before" if one.reused else one.status for one in own)
                    _log.info("%d/%d %s: %s", len(outcomes), len(orders), order.study.code, statuses)
        finally:
            absent = [ScanStatus(status=NOT_RUN)]
            rows = [(order, one) for order in orders for one in outcomes.get(order.study.code, absent)]
            write_summary(out, description, rows)
        # What killed workers left, in this run or an earlier one.
        for unfinished in (*folder.glob(f"{UNFINISHED}*"), *folder.glob(f"*/{UNFINISHED}*")):
            shutil.rmtree(unfinished, ignore_errors=True)
    return rows
