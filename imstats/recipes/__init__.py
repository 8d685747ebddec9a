"""The named models of the paper: how each starts, is trained and is shown."""
