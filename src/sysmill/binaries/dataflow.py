"""Kernels that write a function's data-flow graph, from its walk and its blocks.

Every operation of the walk is a *cell* that points at the cells that it is made from. A read of a
register or stack slot points at the last write in its block, or else at a *join* of what each
predecessor leaves there. The edges into a node are then what can be reached from it through cells
that are not nodes. The order of effects is one more location, which each effect reads and writes.
"""

import functools

import numpy as np

from sysmill.binaries import operations as op
from sysmill.binaries.cfg import (
    NODE_BITS,
    NODE_MASK,
    TOO_LARGE,
    TOO_SMALL,
    WRITTEN,
    add_node,
    arc,
    begin_row,
    count_tokens,
    cut_blocks,
    end_row,
    sort,
)
from sysmill.binaries.features import (
    CALL,
    COMPARE,
    FRAME,
    JUMP,
    NODE,
    REGISTER,
    RETURN,
    control_tokens,
    operation_tokens,
)
from sysmill.binaries.native import routine, scramble
from sysmill.binaries.schema import ORDER_EDGE, VALUE_EDGE
from sysmill.binaries.values import renamed
from sysmill.binaries.workspace import (
    FIXED,
    MAX_EDGES,
    MAX_INSTRUCTIONS,
    REGISTER_CELLS,
    STACK,
    STACK_TOP,
    Workspace,
    allocate,
    record,
)
from sysmill.core.jit import kernel

_MAX_CELLS = 1 << 22
_MARGIN = 1024
_MAX_SEARCH = 1 << 28

# A cell is looked through; a node if a node uses it; a node unless a load does; or a node.
_THROUGH, _IF_USED, _UNLESS_LOADED, _ALWAYS = range(4)

# Locations are registers, then the same registers as set since the last call, then stack slots.
_FRESH, _ORDER, _SLOTS = REGISTER_CELLS, 2 * REGISTER_CELLS, 2 * REGISTER_CELLS + 1

_FLOW = np.dtype(
    [
        *record("epoch mask entry_count cell_count join_count node_count arc_count stamp").descr,
        ("cells", record("role left right order tokens address stamp node"), _MAX_CELLS),
        ("known", record("epoch key cell"), 2 * _MAX_CELLS),
        ("joins", record("cell block location"), _MAX_CELLS),
        ("blocks", record("last_call first_arc"), MAX_INSTRUCTIONS + 1),
        ("reversed", np.int64, MAX_EDGES + MAX_INSTRUCTIONS),
        ("nodes", np.int64, _MAX_CELLS),
        ("stack", np.int64, 2 * _MAX_CELLS),
        ("arcs", np.int64, MAX_EDGES),
    ],
    align=True,
)


@functools.cache
def flow_space() -> Workspace:
    return allocate(_FLOW)


@routine
def _new_cell(f: Workspace, role: int, left: int, right: int) -> int:
    cell = f.cells[f.cell_count]
    cell.role, cell.left, cell.right = role, left, right
    cell.order = cell.tokens = cell.node = 0
    f.cell_count += 1
    return f.cell_count - 1


@routine
def _entry(f: Workspace, block: int, location: int, at_start: int) -> Workspace:
    """Return the record of what a location holds, so far or at the start of a block."""
    key = (block << 34 | location) << 1 | at_start
    slot = scramble(key) & f.mask
    while f.known[slot].epoch == f.epoch and f.known[slot].key != key:
        slot = slot + 1 & f.mask
    entry = f.known[slot]
    if entry.epoch != f.epoch:
        entry.epoch, entry.key, entry.cell = f.epoch, key, 0
        f.entry_count += 1
    return entry


@routine
def _read(f: Workspace, block: int, location: int) -> int:
    written, last_call = _entry(f, block, location, 0).cell, f.blocks[block].last_call
    if _FRESH <= location < _ORDER and last_call > written:
        return 0
    if written:
        if f.cells[written].role == _UNLESS_LOADED:
            f.cells[written].role = _THROUGH
        return written
    entry = _entry(f, block, location, 1)
    if entry.cell == 0:
        entry.cell = _new_cell(f, _THROUGH, 0, 0)
        join = f.joins[f.join_count]
        join.cell, join.block, join.location = entry.cell, block, location
        f.join_count += 1
    return entry.cell


@routine
def _is_full(f: Workspace) -> int:
    return f.cell_count > _MAX_CELLS - _MARGIN or f.entry_count > f.mask * 3 // 4 - _MARGIN


@routine
def _link_operations(f: Workspace, w: Workspace, step: Workspace, block: int) -> None:
    template = w.templates[step.template]
    for position in range(template.count):
        here, operation = step.first + position, w.operations[template.first + position]
        cell, value, kind = f.cells[here], w.values[here], operation.kind
        a = step.first + operation.a if operation.a >= 0 else 0
        b = step.first + operation.b if operation.b >= 0 else 0
        cell.tokens, cell.address = operation_tokens(w, step, position), step.address
        cell.role = _ALWAYS if operation.token >= 0 and cell.tokens and kind else _THROUGH
        if kind == op.READ:
            register = renamed(step, operation.a, operation.field)
            a = 0 if value.state == STACK else _read(f, block, register)
        elif kind == op.WRITE:
            register, b = renamed(step, operation.b, operation.field), 0
            if step.predicated:
                if w.operations[template.first + operation.a].token == op.SIDE_EFFECT:
                    continue
                b = _read(f, block, register)
            _entry(f, block, register, 0).cell = here
            if w.passes_values[register]:
                _entry(f, block, _FRESH + register, 0).cell = here
        elif kind == op.COMPARE:
            cell.role, cell.tokens = _IF_USED, 1 << COMPARE
        elif (kind == op.LOAD or kind == op.STORE) and w.values[a].state == STACK:
            slot = _SLOTS + (w.values[a].number & 0xFFFFFFFF)
            cell.role, a = _THROUGH, 0
            if kind == op.LOAD or step.predicated:
                a = _read(f, block, slot)
            if kind == op.STORE:
                _entry(f, block, slot, 0).cell = here
                cell.role = _UNLESS_LOADED if operation.token >= 0 else _THROUGH
        elif value.state == STACK:
            cell.role = _THROUGH
        elif kind == op.STORE:
            cell.order = _read(f, block, _ORDER)
            _entry(f, block, _ORDER, 0).cell = here
        cell.left, cell.right = a, b


@routine
def _link_control(f: Workspace, w: Workspace, step: Workspace, block: int, end: int) -> None:
    """Make the node of a call, branch or return. `end` is where its operations' cells end."""
    tokens, template = control_tokens(w, step), w.templates[step.template]
    if tokens & ~(1 << JUMP | 1 << FRAME) == 0:
        return
    inputs = step.first + template.condition if template.condition >= 0 else 0
    if step.predicated:
        inputs = _read(f, block, w.flags)
    if not tokens & 1 << RETURN and w.values[step.first + template.target].state != FIXED:
        inputs = _new_cell(f, _THROUGH, step.first + template.target, inputs)
    if tokens & 1 << RETURN:
        for number in range(2):
            inputs = _new_cell(f, _THROUGH, _read(f, block, _FRESH + w.results[number]), inputs)
    elif tokens & 1 << CALL:
        for number in range(w.argument_count):
            inputs = _new_cell(f, _THROUGH, _read(f, block, _FRESH + w.arguments[number]), inputs)
        for number in range(0 if w.argument_count else 32):  # what was just pushed
            slot = _SLOTS + (step.stack + 4 * number & 0xFFFFFFFF)
            if _entry(f, block, slot, 0).cell <= f.blocks[block].last_call:
                break
            inputs = _new_cell(f, _THROUGH, _read(f, block, slot), inputs)
    here = _new_cell(f, _ALWAYS, inputs, 0)
    cell = f.cells[here]
    cell.tokens, cell.address, cell.order = tokens, step.address, _read(f, block, _ORDER)
    _entry(f, block, _ORDER, 0).cell = here
    if template.flow == op.CALL:
        f.blocks[block].last_call = end - 1
        for number in range(w.result_count):
            _entry(f, block, w.results[number], 0).cell = here
        _entry(f, block, _FRESH + w.results[0], 0).cell = here


@routine
def _link_joins(f: Workspace, w: Workspace) -> None:
    """Point each join at what the block's predecessors leave, which may call for more joins."""
    for number in range(w.arc_count):
        pair = w.arcs[number] >> 3
        f.reversed[number] = (pair & NODE_MASK) << NODE_BITS | pair >> NODE_BITS
    sort(f.reversed, w.arc_count)
    number = 0
    for block in range(w.block_count + 1):
        while number < w.arc_count and f.reversed[number] >> NODE_BITS < block:
            number += 1
        f.blocks[block].first_arc = number
    while f.join_count:
        f.join_count -= 1
        join = f.joins[f.join_count]
        cell, block, location = f.cells[join.cell], join.block, join.location
        if block == 0 and location == _ORDER:
            cell.left = 1
        elif block == 0 and (location < _FRESH or location >= _SLOTS + STACK_TOP):
            cell.left = _new_cell(f, _IF_USED, 0, 0)
            f.cells[cell.left].tokens, f.cells[cell.left].address = 1 << REGISTER, location
        for number in range(f.blocks[block].first_arc, f.blocks[block + 1].first_arc):
            if _is_full(f):
                return
            source = _read(f, f.reversed[number] & NODE_MASK, location)
            cell.left = _new_cell(f, _THROUGH, source, cell.left) if cell.left else source


@routine
def _link(f: Workspace, w: Workspace) -> None:
    f.epoch += 1
    f.cell_count = f.entry_count = f.join_count = 0
    for _ in range(w.value_count):
        _new_cell(f, _THROUGH, 0, 0)
    f.cells[1].role = _ALWAYS  # the stack pointer's value lends its cell to the entry node
    for block in range(w.block_count):
        number, f.blocks[block].last_call = w.heads[block], 0
        while number < w.step_count and w.block_of[number] == block and not _is_full(f):
            step = last = w.steps[number]
            _link_operations(f, w, step, block)
            if w.templates[step.template].delayed:
                number += 1
                last = w.steps[number]
                _link_operations(f, w, last, block)
            _link_control(f, w, step, block, last.first + w.templates[last.template].count)
            number += 1
    _link_joins(f, w)


@routine
def _gather(f: Workspace, user: int, left: int, right: int, kind: int) -> int:
    """Add an arc to `user` from each node behind two cells. Return how many cells that took."""
    f.stamp += 1
    f.stack[0], f.stack[1] = left, right
    depth, searched = 2, 0
    while depth and f.arc_count < MAX_EDGES:
        depth -= 1
        source = f.stack[depth]
        cell = f.cells[source]
        if source == 0 or cell.stamp == f.stamp:
            continue
        cell.stamp, searched = f.stamp, searched + 1
        if cell.role == _THROUGH:
            f.cells[user].tokens |= cell.tokens & ~(1 << FRAME)
            f.stack[depth], f.stack[depth + 1] = cell.left, cell.right
            depth += 2
            continue
        if cell.role == _IF_USED:
            cell.role, f.nodes[f.node_count] = _ALWAYS, source
            f.node_count += 1
        f.arcs[f.arc_count] = arc(source, user, kind)
        f.arc_count += 1
    return searched


@kernel
def write_dataflow(f: Workspace, w: Workspace, function: int) -> int:
    """Append the graph of the function just walked to the output, if its size is wanted."""
    if w.overflow or w.value_count > _MAX_CELLS // 2:
        return TOO_LARGE
    cut_blocks(w)
    f.mask = (1 << 14) - 1  # a small table stays in the processor's cache
    while True:
        _link(f, w)
        if not _is_full(f):
            break
        if f.mask == 2 * _MAX_CELLS - 1:
            return TOO_LARGE
        f.mask = f.mask << 3 | 7
    f.node_count = f.arc_count = 0
    for number in range(f.cell_count):
        if f.cells[number].role >= _UNLESS_LOADED:
            f.nodes[f.node_count] = number
            f.node_count += 1
    done = searched = 0
    while done < f.node_count:
        if f.node_count > w.max_nodes or searched > _MAX_SEARCH or f.arc_count == MAX_EDGES:
            return TOO_LARGE
        user = f.nodes[done]
        searched += _gather(f, user, f.cells[user].left, f.cells[user].right, VALUE_EDGE)
        searched += _gather(f, user, f.cells[user].order, 0, ORDER_EDGE)
        done += 1
    if f.node_count < w.min_nodes or f.arc_count == MAX_EDGES:
        return TOO_SMALL if f.node_count < w.min_nodes else TOO_LARGE

    for number in range(1, f.node_count):
        cell = f.cells[f.nodes[number]]
        rank = cell.address if cell.tokens == 1 << REGISTER else cell.address - w.start + (1 << 37)
        f.nodes[number] |= rank << NODE_BITS
    sort(f.nodes, f.node_count)
    begin_row(w, function)
    for number in range(f.node_count):
        cell = f.cells[f.nodes[number] & NODE_MASK]
        cell.node, incoming = number, number == 0 or cell.tokens == 1 << REGISTER
        count_tokens(w, cell.tokens | 1 << NODE)
        add_node(w, w.start if incoming else cell.address, cell.tokens | 1 << NODE)
    for number in range(f.arc_count):
        pair, kind = f.arcs[number] >> 3, f.arcs[number] & 7
        f.arcs[number] = arc(f.cells[pair >> NODE_BITS].node, f.cells[pair & NODE_MASK].node, kind)
    sort(f.arcs, f.arc_count)
    end_row(w, f.arcs, f.arc_count)
    return WRITTEN
