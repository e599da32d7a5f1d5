"""Time every feature, and print the tables of docs/benchmarks.md. Run it on an idle machine."""

import os

# Before NumPy loads. An installed package has its bytecode, and uses every core that it may.
for name in [*os.environ]:
    if name.endswith("_THREADS") or name == "PYTHONDONTWRITEBYTECODE":
        del os.environ[name]

from benchmarks.timing.sections import main  # noqa: E402

main()
