"""Distributed arrays: each NumPy call becomes a small traced program that works on the tiles."""
