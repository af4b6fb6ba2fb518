"""Other frameworks' names for kinds and options, and what to write instead. Keys are folded."""

from convspec.language.tree import fold

_KINDS = {
    "linear": "dense fc fullyconnected innerproduct gemm lazylinear",
    "conv": "convolution lazyconv",
    "conv: {groups: depthwise, …}": "depthwiseconv dwconv separableconv",
    "conv_transpose": "deconv deconvolution transposedconv convolutiontranspose upconv",
    "max_pool": "maxpooling pool pooling",
    "avg_pool": "averagepool averagepooling avgpooling meanpool",
    "global_avg_pool": "globalaveragepool globalaveragepooling gap",
    "global_max_pool": "globalmaxpooling",
    "batch_norm": "batchnormalization bn syncbatchnorm",
    "layer_norm": "layernormalization",
    "group_norm": "groupnormalization",
    "instance_norm": "instancenormalization",
    "local_response_norm": "lrn",
    "l2_norm": "normalize unitnormalization",
    "silu": "swish",
    "upsample": "upsampling interpolate resize resizing",
    "pad": "zeropad zeropadding constantpad reflectionpad replicationpad padding",
    "crop": "cropping centercrop",
    "concat": "cat concatenate",
    "mul": "multiply",
    "sub": "subtract",
    "add": "sum residual",
    "div": "divide",
    "maximum": "max",
    "minimum": "min",
    "matmul": "bmm dot",
    "permute": "transpose",
    "clamp": "clip hardtanh",
    "constant": "parameter buffer",
    "reduce: {op: …, over: …}": "mean reducemean reducesum reducemax reducemin amax amin",
    "sequence": "sequential",
    "reshape": "view unflatten",
    "affine": "rescaling",
    "pixel_shuffle": "depthtospace",
    "pixel_unshuffle": "spacetodepth",
    "dropout: {mode: channel, p: …}": "spatialdropout",
    "dropout: {mode: sample, p: …}": "droppath stochasticdepth",
}
_OPTIONS = {
    "channels": "filters outchannels numoutput numfilters embeddingdim outputdim features",
    "kernel": "kernelsize kernelshape poolsize ksize size",
    "stride": "strides",
    "dilation": "dilationrate dilations",
    "padding": "pad pads",
    "amount": "padding pad",
    "groups": "group numgroups",
    "bias": "usebias",
    "features": "units outfeatures numoutput channels",
    "eps": "epsilon",
    "affine": "elementwiseaffine",
    "p": "rate",
    "slope": "negativeslope alpha",
    "scale": "scalefactor factor",
    "factor": "upscalefactor downscalefactor blocksize",
    "size": "outputsize",
    "shape": "targetshape",
    "mode": "interpolation paddingmode",
    "tokens": "numembeddings inputdim vocabsize",
    "axis": "dim",
    "over": "axes axis dim dims",
    "order": "dims perm",
    "init": "initializer kernelinitializer",
    "input": "inputshape inputsize",
    "outputs": "output",
}
_DERIVED = (
    "inchannels",
    "infeatures",
    "numfeatures",
    "numchannels",
    "normalizedshape",
    "inputshape",
)


def foreign_kind_help(folded: str) -> str | None:
    return next(
        (f"write `{ours}`" for ours, theirs in _KINDS.items() if folded in theirs.split()), None
    )


def foreign_option(key: str, known: list[str]) -> str | None:
    return next((ours for ours in known if fold(key) in _OPTIONS.get(ours, "").split()), None)


def foreign_option_help(key: str, known: list[str]) -> str | None:
    if ours := foreign_option(key, known):
        return f"write `{ours}`"
    if fold(key) in _DERIVED:
        return "remove it: input sizes are derived from the layer before"
    return "remove it: it has no meaning here" if fold(key) == "inplace" else None
