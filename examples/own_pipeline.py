"""Use sysmill's transforms in a Beam pipeline of your own, here to measure functions' complexity.

    python examples/own_pipeline.py sysmill-demo/bin complexity

Writes `functions.csv` and `rejects.txt` into the second folder, and prints a mean for each split.
"""

import argparse
import csv
import io
import logging
import sys

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from sysmill import SysmillError
from sysmill.transforms.binaries import ExtractGraphs
from sysmill.transforms.shards import AssignSplits


def complexity(graph):
    """McCabe's number: one more than the choices that the function's blocks offer."""
    return 1 + graph.num_edges - len(set(graph.src.tolist()))


def csv_line(split, graph):
    line = io.StringIO()
    csv.writer(line).writerow([split, graph.input, graph.name, graph.arch, complexity(graph)])
    return line.getvalue().removesuffix("\r\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("binaries", help="a file, a folder or a glob")
    parser.add_argument("output", help="a folder")
    args = parser.parse_args()

    def write(name, **options):
        return beam.io.WriteToText(f"{args.output}/{name}", shard_name_template="", **options)

    # An error is raised here in the end, so Beam need not log it too.
    logging.getLogger("apache_beam.runners.common").disabled = True
    # A pipeline that names no runner downloads Prism. This one runs here, in this process.
    with beam.Pipeline(runner=FnApiRunner(), options=PipelineOptions([])) as pipeline:
        graphs, rejects = pipeline | beam.Create([args.binaries]) | ExtractGraphs()
        by_split = graphs | AssignSplits()
        (
            by_split
            | "Format functions" >> beam.MapTuple(csv_line)
            | "Write functions" >> write("functions.csv", header="split,input,name,arch,complexity")
        )
        (
            by_split
            | "Measure" >> beam.MapTuple(lambda split, graph: (split, complexity(graph)))
            | beam.combiners.Mean.PerKey()
            | "Print" >> beam.MapTuple(lambda split, mean: print(f"{split:8}{mean:.2f}"))
        )
        (
            rejects
            | "Format rejects" >> beam.Map(lambda r: f"{r.input}: {r.message} [{r.code}]")
            | "Write rejects" >> write("rejects.txt")
        )


if __name__ == "__main__":
    try:
        main()
    except SysmillError as error:
        sys.exit(str(error))
