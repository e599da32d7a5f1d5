"""What becomes of a series that has gone quiet."""

import logging
import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from tomolens.core.errors import TomolensError
from tomolens.service.jobs import job_key
from tomolens.service.node.agenda import Agenda
from tomolens.service.node.results import make_result
from tomolens.service.node.routes import Route
from tomolens.service.node.spool import Images, Record, Result, Spool, digest
from tomolens.service.worker import Worker
from tomolens.tasks.base import Job

_log = logging.getLogger(__name__)
# An archive that answers each result by sending its whole study again would otherwise never stop.
_REPEAT_SECONDS = 3600


@dataclass(frozen=True)
class Processor:
    """Makes the results, one series at a time.

    Attributes:
        agenda: The series to look at, each once it is quiet.
        outgoing: By route, the series with a result to forward.
        keep_seconds: How long delivered sources stay for late slices, if the job needs the whole series.
    """

    spool: Spool
    routes: Mapping[str, Route]
    agenda: Agenda
    outgoing: Mapping[str, Agenda]
    worker: Worker
    keep_seconds: float
    timeout_minutes: float

    def look_at(self, key: str) -> None:
        with self.spool.lock:
            record, images = self.spool.record(key), self.spool.images(key)
            if key in self.agenda:
                return
            if not (images.names or record.sending):
                self.spool.remove(key, ())
                return
            if record.route not in self.routes:
                self._set_aside(key, images, f"The node no longer has the route '{record.route}'.")
                return
            if record.sending:
                self.outgoing[record.route].add(key)
                return
            job = self.routes[record.route].job
            if not (new := self._images_to_process(key, job, record, images)):
                return
        try:
            self._process(key, job, record, new)
        except TomolensError as error:
            # Stopping the node kills the worker, which is no fault of the series.
            if not self.agenda.closed:
                self._set_aside(key, new, str(error))

    def _images_to_process(self, key: str, job: Job, record: Record, images: Images) -> Images | None:
        """Clear away what has been dealt with. Returns the images to process, if there are any."""
        spent: frozenset[str] = frozenset()
        age_seconds = time.time() - record.delivered_at
        if (earlier := record.delivered) and (
            images.snapshot == earlier.snapshot
            or (earlier.job == job_key(job) and age_seconds < _REPEAT_SECONDS)
        ):
            spent = images.names.intersection(earlier.images)
        # Late slices that could not be sorted alone may be, among the rest of their series.
        if spent != images.names and (record.set_aside or not job.slicewise):
            return images
        if not job.slicewise and age_seconds < self.keep_seconds:
            self.agenda.add(key, self.keep_seconds - age_seconds)
            return None
        if earlier and spent and images.snapshot != earlier.snapshot:
            _log.info("Series %s: %d images were delivered already.", key, len(spent))
        self.spool.remove(key, spent)
        return self.spool.images(key) if images.names - spent else None

    def _process(self, key: str, job: Job, record: Record, images: Images) -> None:
        result = _plan_result(job, record.delivered, images)
        seed = digest(key, result.job, None if job.slicewise else result.images)
        out = self.spool.work_path()
        _log.info("Series %s: processing %d images for %s.", key, len(images.names), record.route)
        try:
            make = partial(make_result, job, self.spool.images_folder(key), out, seed, result.revision)
            notes = self.worker.call(make, self.timeout_minutes)
            with self.spool.lock:
                if self.spool.images(key) != images:
                    _log.info("Series %s: more images came meanwhile, so it will be processed again.", key)
                    self.agenda.add(key, 1)
                    return
                self.spool.queue(key, out, result)
        finally:
            shutil.rmtree(out, ignore_errors=True)
        for note in notes:
            _log.info("Series %s: %s", key, note)
        self.outgoing[record.route].add(key)
        self.spool.forget_old()

    def _set_aside(self, key: str, images: Images, reason: str) -> None:
        _log.warning("Series %s is set aside: %s", key, reason)
        self.spool.update(key, problem=reason, set_aside=images.snapshot)


def _plan_result(job: Job, earlier: Result | None, images: Images) -> Result:
    """The result to make: a first one, more of the earlier one, or a whole one that supersedes it."""
    covered, revision = images.names, 1
    if earlier:
        covered, revision = covered.union(earlier.images), earlier.revision
        if not (job.slicewise and earlier.job == job_key(job)):
            if gone := len(covered - images.names):
                raise TomolensError(
                    f"{len(images.names)} images came after {gone} others had been processed and deleted, "
                    "and alone they would give a partial result. Send the whole series again."
                )
            revision += len(covered) > len(earlier.images)
    return Result(job=job_key(job), images=sorted(covered), snapshot=images.snapshot, revision=revision)
