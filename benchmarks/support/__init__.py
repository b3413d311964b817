"""Shops and peers that several benchmarks share."""
