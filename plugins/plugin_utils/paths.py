"""Where the collection's own files are, in a checkout or installed."""

from __future__ import annotations

from pathlib import Path

COLLECTION_ROOT = Path(__file__).parent.parent.parent
