"""A program as a list of stages, each with one or more routes through it."""

from collections import Counter

from convspec.backends.onnx.steps import Program, Step
from convspec.compiler.tuning.routes import enlarging, groups
from convspec.compiler.tuning.routes.route import Route
from convspec.compiler.tuning.steps import is_fixed, operands_of
from convspec.graph import Node


def stages(program: Program) -> list[list[Route]]:
    """The first route of each is the network as written."""
    reads = Counter(node for step in program.steps for node in operands_of(step))
    reads.update(program.outputs.values())
    found: dict[Node, list[Route]] = {}

    def feeding(node: Node) -> Step | None:
        if reads[node] != 1 or len(found[node]) > 1:
            return None
        (step,) = found[node][0].steps
        return step if is_fixed(step) else None

    for step in program.steps:
        routes = [Route((step,))]
        if is_fixed(step):
            routes = [*next(enlarging.routes(step, feeding), routes), *groups.routes(step)]
        for absorbed in routes[0].steps[:-1]:
            del found[absorbed.result]
        found[step.result] = routes
    return list(found.values())
