"""The back ends. Each computes the graph's ops, and knows nothing of layers."""
