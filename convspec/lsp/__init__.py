"""The language server. It shows what `check`, `summary` and `sizes` find, and derives nothing.

`server` speaks the protocol, a `Buffer` is one version of a file, and each feature is a function of
a buffer or of a cursor in one, in a file of its own.
"""
