"""A network's weights: those that were given, the spec's own, or random ones."""

from collections.abc import Sequence
from math import prod

from convspec.analysis import memory
from convspec.diagnostics import SpecError, error
from convspec.graph import FixedFilter, Graph
from convspec.language.checkpoint import WeightsSource, as_checkpoint
from convspec.language.fields import optional_count
from convspec.language.spec_files import SpecFiles
from convspec.support.arrays import Array
from convspec.support.capacity import need_memory
from convspec.weights.matching import match, stated_in_spec
from convspec.weights.reading import read


def weights_for(
    graph: Graph,
    files: SpecFiles,
    source: WeightsSource | None,
    random: bool = False,
    seed: int = 0,
    skip: Sequence[str] | None = None,
) -> dict[str, Array]:
    fixed = [node.weight for node in graph.live if isinstance(node.weight, FixedFilter)]
    needed = memory.weight_bytes(graph) + sum(4 * prod(each.shape) for each in fixed)
    need_memory(2 * needed, "this network")
    if random:
        if source is not None:
            raise error("conflicting-options", "weights and random weights cannot both be used")
        from convspec.weights.initialise import random_weights

        return random_weights(graph, optional_count(seed, "seed", 0) or 0)
    span = files.span("weights" if source is None else None)
    checkpoint = as_checkpoint(source).over(files.weights)
    if checkpoint.file is None and len(stated := stated_in_spec(graph)) == len(graph.owners):
        return stated
    if checkpoint.file is None:
        help = (
            "pass `--weights FILE` or add `weights:` to the spec; to try it untrained, pass "
            "`--random-weights`"
        )
        raise error(
            "no-weights", "this network has parameters, and no weights were given", help, span
        )
    try:
        return match(graph, read(checkpoint.file), checkpoint.origin, checkpoint, skip)
    except SpecError as problem:
        raise problem.at(span) from None
