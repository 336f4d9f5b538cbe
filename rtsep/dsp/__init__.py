"""The signal path, and what every method is given."""
