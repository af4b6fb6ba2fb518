"""Runs of statements that read better as a loop: a stack whose copies each hand back a second
tensor, for one join to collect."""

from collections import Counter
from itertools import pairwise

from convspec.backends.torch.parts import Body, Part, Statement
from convspec.backends.torch.steps import MOST_OPERANDS_IN_A_ROW


def loops_in(holder: Part, body: Body) -> dict[int, list[Statement]]:
    """Each run, by the place of its first statement."""
    uses = Counter([*body.writes, *(node for each in body.statements for node in each.reads)])
    places = {
        node: (statement, index)
        for statement in body.statements
        if _takes_a_list(statement)
        for index, node in enumerate(statement.reads)
    }

    def copy_of(statement: Statement) -> Part | None:
        if len(statement.reads) != 1 or len(statement.writes) != 2:
            return None
        (action,), extra = statement.actions, statement.writes[1]
        if action.lent or uses[extra] != 1 or extra not in places or not action.part:
            return None
        stack = action.part.parent
        return action.part if stack and stack.numbered and stack.route_from(holder) else None

    def continues(last: Statement, statement: Statement) -> bool:
        before, after = copy_of(last), copy_of(statement)
        if not before or not after or before.parent is not after.parent:
            return False
        (join, place), (next_join, next_place) = places[last.writes[1]], places[statement.writes[1]]
        return (
            int(after.attribute) == int(before.attribute) + 1
            and statement.reads == last.writes[:1]
            and uses[last.writes[0]] == 1
            and next_join is join
            and next_place == place + 1
        )

    runs, start = {0: body.statements[:1]}, 0
    for index, (last, statement) in enumerate(pairwise(body.statements), 1):
        start = start if continues(last, statement) else index
        runs.setdefault(start, []).append(statement)
    return {start: run for start, run in runs.items() if len(run) > MOST_OPERANDS_IN_A_ROW}


def _takes_a_list(statement: Statement) -> bool:
    return any(node.op.reads == "all" for node in statement.scope.nodes)
