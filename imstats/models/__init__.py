"""Unnormalised models, the parts that they are made of, and their file."""
