"""Weights that are worked out from other weights."""

from collections.abc import Callable, Hashable, Iterator, Mapping

from convspec.graph.parameter import Parameter, Role
from convspec.support.arrays import Array, Weights
from convspec.support.unique_names import UniqueNames


class DerivedWeights(Mapping[str, Array]):
    """Some weights, and more that are computed each time they are looked up. So one that a later
    stage replaces is never held in memory."""

    def __init__(self, weights: Weights) -> None:
        self._given = weights
        self._names = UniqueNames(weights, "_")
        self._recipes: dict[str, Callable[[], Array]] = {}
        self._by_key: dict[Hashable, Parameter] = {}

    def add(
        self,
        name: str,
        shape: tuple[int, ...],
        role: Role,
        compute: Callable[[], Array],
        key: Hashable = None,
    ) -> Parameter:
        """A parameter with this name or one like it. Equal keys give the same one, which keeps
        shared weights shared."""
        if key is not None and (known := self._by_key.get((key, role))):
            return known
        parameter = self._by_key[key, role] = Parameter(self._names.new(name), shape, role)
        self._recipes[parameter.name] = compute
        return parameter

    def __getitem__(self, name: str) -> Array:
        return self._recipes[name]() if name in self._recipes else self._given[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter([*self._given, *self._recipes])

    def __len__(self) -> int:
        return len(self._given) + len(self._recipes)
