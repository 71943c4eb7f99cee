"""The `sysmill` command."""
