"""Writes a graph as PyTorch source. Only `module` and `helpers` need PyTorch itself."""
