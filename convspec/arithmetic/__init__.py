"""Convolution arithmetic in plain integers. Imports nothing else from the package."""
