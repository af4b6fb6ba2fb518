"""Reading a PyTorch module. Only this package of the importer needs PyTorch."""
