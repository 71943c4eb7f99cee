"""The `sysmill` command, with the toy kind registered."""

from sysmill.cli import main

main()
