"""The kernel that follows a function's control flow, and visits each instruction once."""

from sysmill.binaries import architectures as archs
from sysmill.binaries import operations as op
from sysmill.binaries.decode import pointer_to
from sysmill.binaries.image import IMPORTS, IMPORTS_END
from sysmill.binaries.native import eight_bytes_at, routine
from sysmill.binaries.schema import FALL_THROUGH, INDIRECT_EDGE, JUMP_EDGE, TAKEN_EDGE
from sysmill.binaries.switches import MAX_CASES, find_cases, is_inside, note_bound
from sysmill.binaries.values import assign, count_up_to, new_value, run_instruction, undo
from sysmill.binaries.workspace import (
    BRANCHED_TO,
    CALLED,
    FIXED,
    JUMPED_TO,
    MAX_EDGES,
    MAX_INSTRUCTIONS,
    MAX_OPERATIONS,
    MAX_VALUES,
    NEVER_RETURNS,
    NO_CALL,
    PASSED_THROUGH,
    PROVE,
    RETURNS,
    STACK,
    STACK_TOP,
    SURVEY,
    THE_CALLER,
    UNKNOWN,
    UNKNOWN_CALLEE,
    UNPROVEN,
    Workspace,
    workspace_at,
)
from sysmill.core.jit import kernel

_STUB_LENGTH = 8


@routine
def visit_of(w: Workspace, address: int) -> int:
    """Return the slot of `visited` that has or would have an address."""
    slot = address & 2 * MAX_INSTRUCTIONS - 1
    while w.visited[slot].epoch == w.epoch and w.visited[slot].address != address:
        slot = slot + 104729 & 2 * MAX_INSTRUCTIONS - 1
    return slot


@routine
def _follow(w: Workspace, step: int, address: int, kind: int, condition: int) -> None:
    """Add an edge, and plan to go on from its end with the values as they are now."""
    edge, pending = w.edges[w.edge_count], w.pending[w.pending_count]
    edge.step, edge.address, edge.kind = step, address, kind
    pending.address, pending.trail = address, w.trail_count
    pending.condition, pending.taken = condition, kind != FALL_THROUGH
    w.edge_count += 1
    w.pending_count += 1


@routine
def _through_stub(w: Workspace, address: int, mode: int) -> int:
    """Return where the linker's stub at an address leads, or -1 if there is none."""
    steps, values, trail, reach = w.step_count, w.value_count, w.trail_count, w.reach
    result, w.in_stub = -1, 1
    for _ in range(_STUB_LENGTH):
        address += run_instruction(w, address, mode, 0)
        step = w.steps[w.step_count - 1]
        template = w.templates[step.template]
        if template.flow == op.NEXT:
            continue
        if template.flow != op.JUMP or template.condition >= 0:
            break
        target = w.values[step.first + template.target]
        if target.state == FIXED and mode and target.number == address + 2:
            address, mode = target.number, 0  # `bx pc` leads from Thumb into an ARM stub
            continue
        if target.state == FIXED and w.operations[template.first + template.target].kind:
            result = target.number
        break
    undo(w, trail)
    w.step_count, w.value_count, w.reach, w.in_stub = steps, values, reach, 0
    return result


@routine
def _note_exit(w: Workspace, address: int, kind: int) -> None:
    w.exits[w.exit_count].address, w.exits[w.exit_count].kind = address, kind
    w.exit_count += 1


@routine
def _callee(w: Workspace, address: int, mode: int, kind: int) -> int:
    """Return the number of the function that an address leads to, or an import's address."""
    callee = UNKNOWN_CALLEE
    for _ in range(3):  # a veneer may lead to a stub
        if IMPORTS <= address < IMPORTS_END:
            return address
        address &= ~w.has_thumb
        number = count_up_to(w.starts, w.function_count, address) - 1
        offset = address - w.starts[number] if number >= 0 else -1
        if offset == 0 or offset == w.second_entry:
            callee, address = number, w.starts[number]
            break
        beyond = _through_stub(w, address, mode)
        if beyond < 0:
            break
        _note_exit(w, address, PASSED_THROUGH)
        address, mode = beyond, beyond & w.has_thumb
    if callee < 0 or kind != CALLED or not w.sized:
        _note_exit(w, address | mode, kind)
    return callee


@routine
def _comes_back(w: Workspace, callee: int, purpose: int) -> int:
    if callee >= IMPORTS:
        return callee & 4 == 0
    status = w.status[callee] if callee >= 0 else RETURNS
    if status == UNPROVEN and purpose == PROVE:
        w.callees[w.callee_count] = callee
        w.callee_count += 1
        return 0
    return status != NEVER_RETURNS


@routine
def _reads_counter(w: Workspace, callee: int, following: int, mode: int) -> int:
    """Whether a call only finds out its own address. If by a thunk, set the thunk's register."""
    if w.sets[mode].cutting == archs.X86_32 and pointer_to(w, callee):
        code = eight_bytes_at(pointer_to(w, callee))
        if code & 0xFFFFC7FF == 0xC324048B:  # mov reg, [esp]; ret
            assign(w, code >> 11 & 7, new_value(w, FIXED, following))
            return 1
    return 0


@routine
def _run(w: Workspace, address: int, mode: int, purpose: int) -> None:
    """Follow straight-line code from an address until a block must end."""
    predicated, after_call = 0, False
    while True:
        slot = visit_of(w, address)
        if w.visited[slot].epoch == w.epoch:
            _follow(w, w.step_count - 1, address, FALL_THROUGH, 0)
            break
        if (
            w.step_count > MAX_INSTRUCTIONS - 4 * _STUB_LENGTH
            or w.value_count > MAX_VALUES - 4 * _STUB_LENGTH * MAX_OPERATIONS
            or w.edge_count > MAX_EDGES - 2 * MAX_CASES
        ):
            w.overflow = 1
            return
        visit, step, stack = w.visited[slot], w.steps[w.step_count], w.cells[w.stack]
        visit.address, visit.epoch, visit.step = address, w.epoch, w.step_count
        following = address + run_instruction(w, address, mode, predicated)
        template = w.templates[step.template]
        if template.delayed:
            following += run_instruction(w, following, mode, 0)
        if w.start <= address < w.end and template.flow != op.INVALID:
            w.reach = max(w.reach, following)
        flow, last = template.flow, w.step_count - 1
        conditional = template.condition >= 0 or predicated > 0
        condition = step.first + template.condition if template.condition >= 0 else 0
        predicated = template.target if flow == op.IF_THEN else max(predicated - 1, 0)
        goes_on = following != w.end and is_inside(w, following)
        if (
            goes_on and not w.start <= address < w.end
        ):  # one cold fragment does not run into the next
            owner = count_up_to(w.starts, w.function_count, address) - 1
            goes_on = following < w.ends[owner]
        target = w.values[step.first + max(template.target, 0)]
        known = target.state == FIXED
        direct = w.operations[template.first + max(template.target, 0)].kind == op.CONSTANT
        goal_mode = mode ^ template.exchanges if direct else target.number & w.has_thumb
        goal = target.number & ~w.has_thumb
        if flow == op.CALL and direct and goes_on and goal == following:
            flow, step.callee = op.NEXT, NO_CALL
        elif flow == op.CALL and direct and mode and w.sized and w.start < goal < w.end:
            flow = op.JUMP  # Thumb-1 has no other long jump
        stays = flow == op.JUMP and known and is_inside(w, goal) and (direct or goal != w.start)
        if stays and mode and not w.sized:  # the linker's veneers lie between functions
            beyond = _through_stub(w, goal, mode)
            stays = beyond < 0 or is_inside(w, beyond) != 0

        if flow == op.CALL:
            if not template.delayed:
                assign(w, w.stack, stack)
            if known and _reads_counter(w, goal, following, mode):
                step.callee = NO_CALL
            else:
                step.callee = _callee(w, goal, goal_mode, CALLED) if known else UNKNOWN_CALLEE
                if not conditional and not _comes_back(w, step.callee, purpose):
                    break
                for number in range(w.result_count):
                    assign(w, w.results[number], new_value(w, UNKNOWN, 0))
                after_call = True
        elif flow == op.INVALID:
            w.undecodable += 1
            w.returns |= not after_call
            break
        elif flow == op.JUMP or flow == op.RETURN or flow == op.TRAP:
            if conditional and goes_on:
                _follow(w, last, following, FALL_THROUGH, condition)
            if flow == op.RETURN:
                w.returns = 1
            elif stays:
                _follow(w, last, goal, TAKEN_EDGE if conditional else JUMP_EDGE, condition)
            elif flow == op.JUMP and known:
                step.callee = _callee(w, goal, goal_mode, BRANCHED_TO if conditional else JUMPED_TO)
                w.returns |= _comes_back(w, step.callee, purpose)
            elif flow == op.JUMP:
                _dispatch(w, step, mode, condition, purpose)
            break
        elif template.count:
            after_call = False
        if not goes_on:
            w.returns |= not after_call
            break
        address = following
    w.steps[w.step_count - 1].last = 1


@routine
def _dispatch(w: Workspace, step: Workspace, mode: int, condition: int, purpose: int) -> None:
    """Follow a jump whose target varies."""
    target = step.first + w.templates[step.template].target
    if condition:
        note_bound(w, condition, 1)
    count = find_cases(w, target, mode)
    for case in range(min(count, 1) if w.guessed and purpose == SURVEY else count):
        _follow(w, w.step_count - 1, w.cases[case], INDIRECT_EDGE, 0)
    if count == 0:
        while w.values[target].kind == op.TRUNCATE or w.values[target].kind == op.AND:
            target = w.values[target].a
        if w.values[target].kind == op.READ and w.values[target].number == w.link:
            step.callee, w.returns = THE_CALLER, 1
        else:
            w.open_jumps[w.unresolved] = w.step_count - 1
            w.unresolved += 1


@routine
def _follow_labels(w: Workspace) -> None:
    """If data points at code of the function that nothing reaches, its open jumps are gotos."""
    first = count_up_to(w.labels, w.label_count, w.start + 1)
    last = count_up_to(w.labels, w.label_count, w.end - 1)
    missed = 0
    for label in range(first, last):
        missed += w.visited[visit_of(w, w.labels[label] & ~w.has_thumb)].epoch != w.epoch
    if (missed or w.has_gotos) and (last - first) * w.unresolved < MAX_EDGES - w.edge_count:
        for jump in range(w.unresolved):
            for label in range(first, last):
                _follow(w, w.open_jumps[jump], w.labels[label] & ~w.has_thumb, INDIRECT_EDGE, 0)
        w.unresolved, w.has_gotos = 0, 1


@kernel
def walk(workspace: int, entry: int, end: int, sized: bool, purpose: int) -> int:
    """Walk the function from `entry` to `end`, and return whether it can return.

    `sized` says that `end` is the function's own and not just the start of another.
    """
    w = workspace_at(workspace)
    mode = entry & w.has_thumb
    w.start, w.end, w.sized = entry - mode, end, sized
    undo(w, 0)
    w.epoch += 1
    w.step_count = w.value_count = w.edge_count = w.callee_count = w.exit_count = 0
    w.unresolved = w.returns = w.undecodable = w.overflow = w.guessed = w.has_gotos = 0
    w.reach, w.pending_count = w.start, 0
    new_value(w, UNKNOWN, 0)
    assign(w, w.stack, new_value(w, STACK, STACK_TOP))
    if w.table_address:
        assign(w, w.table_pointer, new_value(w, FIXED, w.table_address))
    assign(w, w.own_address, new_value(w, FIXED, w.start))
    _follow(w, -1, w.start, FALL_THROUGH, 0)
    while w.pending_count and not w.overflow and not (w.returns and purpose == PROVE):
        w.pending_count -= 1
        pending = w.pending[w.pending_count]
        if w.visited[visit_of(w, pending.address)].epoch != w.epoch:
            undo(w, pending.trail)
            if pending.condition:
                note_bound(w, pending.condition, pending.taken)
            _run(w, pending.address, mode, purpose)
        if w.pending_count == 0 and w.unresolved and sized:
            _follow_labels(w)
    return w.returns | w.overflow | (w.unresolved > 0)
