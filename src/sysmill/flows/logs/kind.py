"""The `flow-logs` kind: simulators' completion logs to a row for each flow."""

import itertools
from collections.abc import Iterator, Mapping

from sysmill.core import compression
from sysmill.core.inputs import Input, Job, Listing
from sysmill.core.kind import Converted, Kind
from sysmill.core.parts import Part
from sysmill.flows.options import LogOptions
from sysmill.flows.records import Flow


class FlowLogs(Kind[LogOptions]):
    """One input is a log file, and one row is a flow."""

    options_type = LogOptions

    def find_inputs(self, listing: Listing) -> list[Input]:
        # Only its content tells whether a file is a log, and listing must not read them all.
        return [
            Input(f.name, (f,), {"required": not f.in_folder or "fct" in _own_name(f.name)})
            for f in listing.files
        ]

    def cost(self, item: Input) -> float:
        return 4.0 if compression.split_suffix(item.files[0].location)[1] else 1.0

    def warm_up(self) -> None:
        from sysmill.flows.logs.rows import load_kernels

        load_kernels()

    def parts(self) -> Mapping[str, Part]:
        from sysmill.flows.logs.columns import PARTS

        return PARTS

    def convert(self, item: Input, job: Job) -> Converted:
        from sysmill.flows.logs.rows import convert_log

        return convert_log(item, job, self.options)

    def records(self, converted: Converted) -> Iterator[Flow]:
        from sysmill.flows.logs.records import flow_records

        return itertools.chain.from_iterable(map(flow_records, converted.pieces))


def _own_name(name: str) -> str:
    return name.rpartition("/")[2].lower()
