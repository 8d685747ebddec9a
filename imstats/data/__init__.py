"""From image files to a patch file. Nothing here imports torch."""
