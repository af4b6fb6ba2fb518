from tests.browsers import browser, visit

__all__ = ["browser", "visit"]
