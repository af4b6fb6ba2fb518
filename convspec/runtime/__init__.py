"""Running models: sessions and providers, input data, results, verifying and timing."""
