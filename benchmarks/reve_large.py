"""REVE-large against its authors' output. It needs 5 GB of memory, which is why it is not a test."""

import tempfile
from pathlib import Path

from tests.references import reference_error, write_reve

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        error = reference_error("reve-large", "reve-large", write_reve("reve-large", Path(scratch)))
    print(f"reve-large: largest difference from the reference {error:.1e}")
    raise SystemExit(int(error > 1e-4))
