"""The NCE objective and its rivals, the precise solver, and the minibatch trainer."""
