"""A profile as plain data."""
