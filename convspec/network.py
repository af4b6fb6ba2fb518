"""A loaded spec, with a method for every command. Each imports only what it needs."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from convspec.analysis import checker
from convspec.diagnostics import Diagnostic, Source, SpecError, error
from convspec.graph import Graph
from convspec.language import yaml_reader
from convspec.language.checkpoint import WeightsSource, as_checkpoint
from convspec.language.document import Overrides
from convspec.language.fields import optional_count
from convspec.language.spec_files import SpecFiles
from convspec.language.stated import Keywords, Stated
from convspec.support import file_kinds
from convspec.support.files import PathLike, check_output, write_text

if TYPE_CHECKING:
    from convspec.analysis.sizes import Sizes
    from convspec.analysis.summary import Summary
    from convspec.compiler.pipeline import Compiled
    from convspec.data.labels import Labels
    from convspec.runtime.benching import Benchmark
    from convspec.runtime.engine import Provider
    from convspec.runtime.evaluating import Evaluation
    from convspec.runtime.results import Result
    from convspec.runtime.session import Session
    from convspec.runtime.signature import Signature
    from convspec.runtime.verify import Verification
    from convspec.support.arrays import Array

Shape = str | Sequence[int | str]


def load(
    spec: PathLike | Mapping[str, Any],
    *,
    vars: Mapping[str, Any] | None = None,
    input: Shape | Mapping[str, Shape] | None = None,
    outputs: str | Sequence[str] | None = None,
    check: bool = True,
) -> "Network":
    """Read and check a spec, from a file or a mapping. Raises `SpecError` for any error.

    `vars` overrides vars, `input` replaces the input's shape (by name, if there are several), and
    `outputs` cuts the network at those layers. With `check=False` a spec with errors loads too,
    for its `diagnostics`, `sizes()` and `report()`.
    """
    path = Path(spec) if isinstance(spec, str | os.PathLike) else None
    source = yaml_reader.read_text(path) if path else Source("network", yaml_reader.to_yaml(spec))
    inputs = input if isinstance(input, Mapping) else {} if input is None else {"": input}
    names = outputs.split(",") if isinstance(outputs, str) else outputs or ()
    network = Network(
        source, Overrides(vars or {}, inputs, tuple(str(name).strip() for name in names)), path
    )
    if check:
        network.check()
    return network


class Network:
    """Made by `load`. `weights` is a path, `hf://OWNER/REPO`, a mapping of arrays or tensors,
    or a `Checkpoint`, and, where a model is built or run, defaults to the spec's. `random_weights`
    uses ones made from `seed` instead. `keywords` are the fields of `compiler.options.Options`:
    `target`, `precision`, `batch` and so on. They may also state `mean`, `fit`, `task` and the
    like, over what the spec says."""

    def __init__(self, source: Source, overrides: Overrides, path: Path | None) -> None:
        self.source = source
        self.path = path
        self._overrides = overrides
        #: From the repository that the weights came from.
        self._published_labels: tuple[str, ...] = ()
        self._checked: checker.Checked | None = None
        try:
            self._checked = checker.check(source, overrides)
            self.diagnostics: list[Diagnostic] = self._checked.diagnostics
        except SpecError as problem:
            self.diagnostics = problem.diagnostics

    @property
    def ok(self) -> bool:
        return all(each.severity == "warning" for each in self.diagnostics)

    @property
    def graph(self) -> Graph:
        return self._sound().graph

    @property
    def name(self) -> str:
        return self._checked.graph.name if self._checked else Path(self.source.name).stem

    @property
    def names_weights(self) -> bool:
        return bool(self._checked and self._files(self._checked).weights.file)

    def check(
        self, *, strict: bool = False, weights: "WeightsSource | None" = None
    ) -> list[Diagnostic]:
        """The warnings, which `strict` raises. With `weights`, a checkpoint is matched too."""
        self._sound()
        if weights is not None:
            self._stating({}, weights)._weights(weights)
        if strict and self.diagnostics:
            raise SpecError(self.diagnostics)
        return self.diagnostics

    def summary(self, batch: int = 1) -> "Summary":
        from convspec.analysis.summary import Summary

        return Summary(self.graph, optional_count(batch, "batch") or 1)

    def sizes(self) -> "Sizes":
        """The input sizes that work with the same weights, even if the declared one does not."""
        from convspec.analysis.sizes import sizes

        return sizes(self._checked.graph if self._checked and self._checked.whole else self.graph)

    def compile(
        self,
        output: PathLike,
        *,
        weights: "WeightsSource | None" = None,
        random_weights: bool = False,
        seed: int = 0,
        labels: "Labels | None" = None,
        **keywords: Any,
    ) -> "Compiled":
        """Write an ONNX model. `threads` is what `target="cpu"` tunes for."""
        from convspec.backends.onnx.saving import save
        from convspec.compiler.options import Options
        from convspec.compiler.pipeline import compile_model

        network = self._stating(keywords, weights, random_weights)
        options = Options(**keywords)
        path = check_output(output, file_kinds.MODEL, self._sources(weights, labels))
        signature = network._signature(options.batch, labels)
        arrays = self._weights(weights, random_weights, seed)
        model, report = compile_model(network.graph, arrays, signature, options)
        return report._replace(files=save(model, path))

    def session(
        self,
        weights: "WeightsSource | None" = None,
        *,
        random_weights: bool = False,
        seed: int = 0,
        backend: Literal["onnxruntime", "numpy"] = "onnxruntime",
        provider: "Provider" = "cpu",
        dtype: str = "float32",
        labels: "Labels | None" = None,
        tile: int | None = None,
        **keywords: Any,
    ) -> "Session":
        """A callable model. The NumPy back end also computes in `dtype="float64"`."""
        from convspec.compiler.options import Options
        from convspec.compiler.sessions import new_engine
        from convspec.runtime.session import Session

        network = self._stating(keywords, weights, random_weights)
        options = Options(**keywords)
        signature = network._signature(options.batch, labels)
        arrays = self._weights(weights, random_weights, seed)
        graph_of = partial(getattr, network, "graph")
        engine = new_engine(graph_of, arrays, signature, options, backend, provider, dtype)
        return Session(signature, engine, self._sources(weights, labels), tile)

    def prepare(self, *inputs: Any, weights: "WeightsSource | None" = None, **stated: Any) -> Any:
        """The array that the network is fed for a path, a Pillow image or uint8 pixels, before
        `mean` and `std`. A list gives a batch. Of `weights`, only a configuration is read."""
        from convspec.runtime.samples import prepared

        network = self._stating(stated, weights)
        Stated.of(stated)  # Refuses any keyword that is left.
        return prepared(inputs, network._input_signature)

    def run(
        self,
        *data: PathLike | Sequence[PathLike],
        output: PathLike | None = None,
        top: int | None = None,
        force: bool = False,
        **session: Any,
    ) -> "list[Result]":
        """The result of each sample in these files and folders; none, if they go to `output`.
        Files that cannot be used are raised at the end. Other keywords are `session`'s."""
        from convspec.runtime.given import flattened

        return self.session(**session).run(flattened(data), output, top, force)

    def eval(self, *data: Any, against: Any = None, **session: Any) -> "Evaluation":
        """As a session's `eval`. Other keywords are `session`'s."""
        return self.session(**session).eval(*data, against=against)

    def verify(
        self,
        weights: "WeightsSource | None" = None,
        *,
        random_weights: bool = False,
        seed: int = 0,
        onnx: PathLike | None = None,
        onnx_normalized: bool = False,
        data: Any = (),
        labels: "Labels | None" = None,
        provider: "Provider" = "cpu",
        **keywords: Any,
    ) -> "Verification":
        """Compare `onnx`, or a fresh compile, with the reference, on generated input and on `data`,
        which is what `run` takes. A difference is raised."""
        from convspec.compiler.options import Options
        from convspec.compiler.pipeline import compile_model
        from convspec.runtime.engine import check_provider
        from convspec.runtime.given import flattened
        from convspec.runtime.loading import on_disk
        from convspec.runtime.verify import ModelFile, verify

        check_provider(provider)
        network = self._stating(keywords, weights, random_weights)
        options = Options(**keywords)
        if onnx is not None and options != Options():
            message = f"the compiler's options apply to a fresh compile, and {onnx} is compiled"
            raise error("conflicting-options", message, "leave them out: the file says what it is")
        graph, signature = network.graph, network._signature(options.batch, labels)
        arrays = self._weights(weights, random_weights, seed)
        file = (
            on_disk(compile_model(graph, arrays, signature, options)[0])
            if onnx is None
            else nullcontext(Path(onnx))
        )
        with file as path:
            model = ModelFile(path, provider=provider)
            return verify(graph, arrays, signature, model, onnx_normalized, seed, flattened([data]))

    def bench(
        self,
        weights: "WeightsSource | None" = None,
        *,
        provider: "Provider" = "cpu",
        seconds: float = 2,
        **keywords: Any,
    ) -> "Benchmark":
        """Time the compiled model. Time does not depend on the weights, so random ones do."""
        from convspec.compiler.options import Options
        from convspec.compiler.pipeline import compile_model
        from convspec.runtime.benching import bench
        from convspec.runtime.engine import check_provider
        from convspec.runtime.loading import on_disk
        from convspec.runtime.signature import Signature

        check_provider(provider)
        options = Options(**keywords)
        signature = Signature.of_graph(self.graph, options.batch)
        arrays = self._weights(weights, random=weights is None)
        with on_disk(compile_model(self.graph, arrays, signature, options)[0]) as path:
            return bench(path, options.batch, options.threads, provider, seconds)

    def torch(self, output: PathLike | None = None, *, force: bool = False) -> str:
        """The source of a standalone `nn.Module`, class `Net`, also written to `output`."""
        from convspec.backends.torch.source import module_source

        source = module_source(self.graph)
        if output is not None:
            write_text(
                check_output(output, file_kinds.MODULE, self._sources(), replace=force), source
            )
        return source

    def to_torch(self, weights: "WeightsSource | None" = None, *, skip: Sequence[str] = ()) -> Any:
        """The same module, live. With no `weights` it is freshly initialised, as are the layers
        in `skip`."""
        from convspec.backends.torch.module import live_module

        skip = [skip] if isinstance(skip, str) else skip
        arrays = {} if weights is None else self._weights(weights, skip=skip)
        return live_module(self._stating({}, weights, weights is None).graph, arrays)

    def draw(self, output: PathLike | None = None, *, depth: int | None = None) -> str:
        """The diagram as SVG, also written to `output`."""
        from convspec.pictures.diagram import diagram
        from convspec.pictures.provenance import override_texts

        svg = diagram(self.graph, depth, override_texts(self._overrides))
        if output is not None:
            write_text(check_output(output, file_kinds.SVG, self._sources()), svg)
        return svg

    def report(
        self,
        output: PathLike | None = None,
        *,
        image: PathLike | None = None,
        weights: "WeightsSource | None" = None,
        random_weights: bool = False,
        seed: int = 0,
    ) -> str:
        """The report as HTML, also written to `output`. With an `image` it shows feature maps."""
        from convspec.pictures.provenance import CommandFlag, override_flags, weights_flags
        from convspec.pictures.report import report

        sources = self._sources(weights, image)
        path = None if output is None else check_output(output, file_kinds.HTML, sources)
        wants_weights = self.ok and (image is not None or weights is not None or random_weights)
        arrays = self._weights(weights, random_weights, seed) if wants_weights else None
        flags = override_flags(self._overrides, self._checked.document if self._checked else None)
        if arrays:
            checkpoint = as_checkpoint(weights).over(self._files(self._sound()).weights)
            flags += weights_flags(checkpoint, random_weights, seed)
        if image is not None and self.ok:
            flags.append(CommandFlag(f"--image {Path(image).name}"))
        html = report(
            self.source,
            self._checked,
            self.diagnostics,
            arrays,
            None if image is None else Path(image),
            flags,
        )
        if path:
            write_text(path, html)
        return html

    def _repr_html_(self) -> str | None:
        from convspec.pictures.notebook import notebook_html
        from convspec.pictures.provenance import override_texts

        return notebook_html(self.graph, override_texts(self._overrides)) if self.ok else None

    def __repr__(self) -> str:
        return f"<convspec.Network {self.name!r}{'' if self.ok else ', with errors'}>"

    def _sound(self) -> checker.Checked:
        if not self._checked or not self.ok:
            raise SpecError(self.diagnostics)
        return self._checked

    def _weights(
        self,
        source: "WeightsSource | None",
        random: bool = False,
        seed: int = 0,
        skip: Sequence[str] | None = None,
    ) -> "dict[str, Array]":
        from convspec.weights.choosing import weights_for

        return weights_for(self.graph, self._files(self._sound()), source, random, seed, skip)

    def _stating(
        self, keywords: dict[str, Any], weights: "WeightsSource | None", random: bool = False
    ) -> "Network":
        """This network with the statements that are taken out of `keywords`, and with what the
        repository of `hf://` weights says wherever the spec is silent."""
        stated = Stated.of({key: keywords.pop(key, None) for key in Keywords.__annotations__})
        network = self._with(stated) if stated != Stated() else self
        checked = network._sound()
        checkpoint = as_checkpoint(weights).over(self._files(checked).weights)
        if random or not checkpoint.is_on_hub:
            return network
        from convspec.compiler.stating import where_silent
        from convspec.data import hub_config
        from convspec.weights import hub

        address = hub.address_of(checkpoint.origin)
        try:
            configuration = hub_config.read(address)
        except SpecError as problem:
            raise problem.at(self._files(checked).span(None if weights else "weights")) from None
        network = network._with(stated.over(where_silent(checked, configuration, str(address))))
        network._published_labels = configuration.labels
        return network

    def _with(self, stated: Stated) -> "Network":
        return Network(self.source, self._overrides._replace(stated=stated), self.path)

    def _signature(self, batch: int | None, labels: "Labels | None") -> "Signature":
        from convspec.compiler.stating import signature_of

        files = self._files(self._sound())
        return signature_of(self._sound(), files, batch, labels, self._published_labels)

    @cached_property
    def _input_signature(self) -> "Signature":
        """Kept, since training calls `prepare` for every sample."""
        return self._signature(None, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (self.source, self._overrides, self.path)

    def _files(self, checked: checker.Checked) -> SpecFiles:
        return SpecFiles(checked.document, self.path.parent if self.path else Path())

    def _sources(self, *given: object) -> tuple[object, ...]:
        """Every file that a command reads or the spec names, and so must not write."""
        files = self._checked and self._files(self._checked)
        named = (files.weights, *files.label_files) if files else ()
        return (self.path, *(as_checkpoint(each).file for each in (*given, *named)))
