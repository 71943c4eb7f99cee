"""Binaries to function graphs, without a disassembler's database and without running them.

A file becomes an `image`. `templates` lifts each shape of instruction once, `walk` follows a
function's control flow with those templates, and `cfg` or `dataflow` writes its graph.
"""
