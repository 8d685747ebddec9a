"""Noise distributions, and Markov chains that lead from them to a model."""
