"""Models in, matplotlib Figures out."""
