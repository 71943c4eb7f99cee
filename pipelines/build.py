"""One build, from its configuration to its result."""

import contextlib
from typing import Protocol

from sysmill.core.errors import Fault, SysmillError
from sysmill.pipelines.config import Config
from sysmill.pipelines.inputs import Resolver
from sysmill.pipelines.planner import Work, plan_work
from sysmill.pipelines.runners import THREADS_PER_WORKER, Runner, new_pipeline, run_plan
from sysmill.store.commit import Result, publish
from sysmill.store.plan import run_path, write_plan
from sysmill.store.receipts import write_receipt
from sysmill.store.runs import abandon, give_way_to_gc, lock_folder
from sysmill.store.storage import Storage, in_parallel, open_storage
from sysmill.workers.pool import Watcher, pool_of_run


class Progress(Watcher, Protocol):
    def planned(self, work: Work) -> None:
        """Note what is about to be done."""


def build(
    config: Config, run: str, runner: Runner, workers: int, resolve: Resolver, progress: Progress
) -> Result | None:
    """Build the dataset. A job that is left running publishes by itself, and gives None."""
    storage = open_storage(config.output)
    with lock_folder(storage):
        work = plan_work(config, storage, run, runner.detached, resolve)
        progress.planned(work)
        in_parallel(lambda receipt: write_receipt(storage, receipt), work.refreshed)
        # A template's launcher counts a launch without a job as a failure.
        if work.unchanged.keys() == config.tables.keys() and not runner.detached:
            return publish(storage, work.plan, work.unchanged)
        try:
            return _run(storage, work, runner, workers, progress)
        except BaseException:
            with contextlib.suppress(OSError, SysmillError):
                abandon(storage, run)  # so that no straggler publishes, and gc need not wait
            raise


def _run(
    storage: Storage, work: Work, runner: Runner, workers: int, progress: Progress
) -> Result | None:
    run = work.plan["run"]
    with (
        pool_of_run(run, workers, progress) if runner.is_local else contextlib.nullcontext() as pool
    ):
        if pool:
            busy = dict.fromkeys(pending.unit.table for pending in work.pending)
            kinds = [work.plan["tables"][name]["spec"] for name in busy]
            pool.warm_up(kinds, children=min(workers, len(work.pending)))
        plan_url = write_plan(storage, work.plan, work.units())
        give_way_to_gc(storage, run)
        threads = max(min(THREADS_PER_WORKER * workers, len(work.pending)), 1)
        pipeline, fault = new_pipeline(runner, threads), None
        try:
            run_plan(pipeline, plan_url, wait=not runner.detached)
        except Fault as error:
            fault = (pool and pool.fault) or error
    result: Result | None = storage.read_json(run_path(run, "result.json"))
    if result or (runner.detached and not fault):
        return result
    raise fault or Fault("the job ended without a result. The runner's log says why.")
