"""The fitted forest, as plain data."""
