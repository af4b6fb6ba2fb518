"""Speed against peers, as ratios from one run. Start with `python -m benchmarks --help`."""
