"""Weights: reading them, matching them against a graph, and making random ones."""
