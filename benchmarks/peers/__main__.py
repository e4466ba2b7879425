"""Call one side's function. `python -m peers MODULE:FUNCTION FILE` finds arguments in FILE, and leaves the result."""

import json
import sys
from pathlib import Path
from pkgutil import resolve_name

function = resolve_name(f"peers.{sys.argv[1]}")
file = Path(sys.argv[2])
file.write_text(json.dumps(function(**json.loads(file.read_text()))))
