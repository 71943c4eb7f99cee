"""The `sysmill` command, with the toy kind registered."""

from sysmill.cli import main
from sysmill.core.registry import KINDS
from tests.pipeline.toy import ENTRY

KINDS["toy"] = ENTRY
main()
