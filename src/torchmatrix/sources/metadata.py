"""Answers from indexes, kept on disk for a while."""

import contextlib
import json
import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torchmatrix.digest import digest
from torchmatrix.memo import Memo

MINUTES_10 = 600.0
WEEK = 7 * 86400.0
FOREVER = math.inf


class Metadata:
    """JSON values by key. Within one command an answer does not change."""

    def __init__(self, folder: Path, refresh: bool = False) -> None:
        self._folder = folder
        self._refresh = refresh
        self._memo: Memo[Any] = Memo()

    def get(self, key: tuple[object, ...], max_age: float, fetch: Callable[[], Any]) -> Any:
        """The kept answer if it is at most `max_age` seconds old, else a new one."""
        path = self._path(key)
        return self._memo.get((path, max_age), lambda: self._load(path, max_age, fetch))

    def forget(self, key: tuple[object, ...]) -> None:
        """Make the next command ask again."""
        self._path(key).unlink(missing_ok=True)

    def _path(self, key: tuple[object, ...]) -> Path:
        return self._folder / f"{key[0]}-{digest(key)}.json"

    def _load(self, path: Path, max_age: float, fetch: Callable[[], Any]) -> Any:
        with contextlib.suppress(OSError, ValueError):
            if not self._refresh and time.time() - path.stat().st_mtime < max_age:
                return json.loads(path.read_bytes())
        text = json.dumps(fetch())
        self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=self._folder, delete=False) as partial:
            partial.write(text)
        Path(partial.name).replace(path)
        return json.loads(text)
