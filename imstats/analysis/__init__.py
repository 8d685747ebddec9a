"""Measurements of fitted models."""
