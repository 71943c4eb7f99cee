"""Running the graph: in this process by default, or on the runner that the Beam options name."""

import argparse
import contextlib
import gc
import logging
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from sysmill.core.errors import Fault, SysmillError, UsageError, unknown

LOCAL_RUNNERS = ("direct", "directrunner", "fnapirunner")
THREADS_PER_WORKER = 4
"""The local runner deals units to its threads once. Spare threads even out the load."""


class Runner(NamedTuple):
    """What can be told from the Beam options without importing Beam."""

    arguments: Sequence[str]
    is_local: bool
    detached: bool

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> "Runner":
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        parser.add_argument("--runner", default="DirectRunner")
        parser.add_argument("--no_wait_until_finish", action="store_true")
        parser.add_argument("--template_location")
        try:
            known, _ = parser.parse_known_args(arguments)
        except argparse.ArgumentError as error:
            raise UsageError(f"Beam options: {error}") from None
        is_local = known.runner.lower().rpartition(".")[2] in LOCAL_RUNNERS
        detached = bool(known.no_wait_until_finish or known.template_location)
        if is_local and detached:
            raise UsageError(
                "a local build cannot be left running. Add a --runner, or wait for it."
            )
        return cls(arguments, is_local, detached)


def new_pipeline(runner: Runner, threads: int) -> Any:
    """Import Beam and return an empty pipeline, or raise `UsageError` for wrong options."""
    logging.getLogger().addHandler(logging.NullHandler())  # or Beam logs to stderr as it loads
    gc.disable()
    try:
        import apache_beam as beam
        from apache_beam.options.pipeline_options import PipelineOptions
        from apache_beam.runners.portability.fn_api_runner import FnApiRunner
    finally:
        gc.freeze()  # what Beam's import made is never garbage, and scanning it takes 0.2 s
        gc.enable()

    try:
        if not runner.is_local:
            return beam.Pipeline(options=PipelineOptions(list(runner.arguments)))
        # The name DirectRunner would download Prism first, and a segfault hangs `multi_processing`.
        local = ["--direct_running_mode=in_memory", f"--direct_num_workers={threads}"]
        options = PipelineOptions([*runner.arguments, *local])
        _refuse_unknown(options, runner.arguments)
        return beam.Pipeline(runner=FnApiRunner(), options=options)
    except (ValueError, ImportError) as error:
        raise UsageError(f"Beam options: {error}") from None


def run_plan(pipeline: Any, plan_url: str, wait: bool) -> None:
    """Run the graph. If this is interrupted, the job is cancelled."""
    from sysmill.pipelines.graph import BuildDataset

    pipeline | BuildDataset(plan_url)
    job = None
    try:
        job = pipeline.run()
        if wait:
            job.wait_until_finish()
    except Exception as error:
        raise Fault(_cause(error)) from error
    except BaseException:
        if job:
            with contextlib.suppress(Exception):
                job.cancel()
        raise


def _refuse_unknown(options: Any, arguments: Sequence[str]) -> None:
    """Beam ignores a misspelt option, and a build meant for a cluster would run here."""
    known = options.get_all_options().keys() if arguments else ()
    for argument in arguments:
        name = argument.partition("=")[0].removeprefix("--")
        if argument.startswith("--") and not any(key.startswith(name) for key in known):
            raise UsageError(unknown("option", name, known))


def _cause(error: Exception) -> str:
    """Find our own message in what a runner makes of a worker's exception."""
    text = str(error)
    if ours := re.findall(r"sysmill\.core\.errors\.\w+: (.+)", text):
        return ours[-1].partition(" [while running '")[0]
    if isinstance(error, SysmillError):
        return text.partition(" [while running '")[0]
    last_line = text.strip().rpartition("\n")[2]
    return f"the runner failed with {type(error).__name__}: {last_line}"
