"""Addresses that forward a native call under a named frame."""
