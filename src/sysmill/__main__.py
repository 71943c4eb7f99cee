"""`python -m sysmill` is the `sysmill` command."""

from sysmill.cli import main

main()
