"""The layer kinds, and the expansion of a spec's layers, blocks and names into a graph."""
