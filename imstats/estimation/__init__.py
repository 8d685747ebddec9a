"""The NCE objective and the trainer that maximises it."""
