"""Expanding a spec's layers, blocks and names into a graph."""
