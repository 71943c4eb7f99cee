"""Supervised child processes, in which parsers may crash or hang at the cost of one input."""
