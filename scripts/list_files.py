"""Print a path and every visible file under it, with size and time, so that make sees changes."""

import sys
from pathlib import Path

root = Path(sys.argv[1]).expanduser().resolve()
print(ascii(str(root)))
for path in sorted([root, *root.rglob("*")]):
    name = path.relative_to(root)
    if path.is_file() and not any(part.startswith(".") for part in name.parts):
        print(ascii(str(name)), path.stat().st_size, path.stat().st_mtime_ns)
