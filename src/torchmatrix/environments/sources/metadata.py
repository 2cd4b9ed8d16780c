"""Cache answers from indexes on disk for a while."""

import contextlib
import datetime
import json
import logging
import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torchmatrix.environments.sources.offline import NotFetched
from torchmatrix.util.digest import digest
from torchmatrix.util.filesystem import age
from torchmatrix.util.memo import Memo

logger = logging.getLogger(__name__)

MINUTES_10 = 600.0
WEEK = 7 * 86400.0
FOREVER = math.inf


def _read(path: Path) -> Any:
    """Return a cached answer. Raise ValueError if it does not match the digest stored before it."""
    start, _, text = path.read_text("ascii").removesuffix("]").partition(", ")
    if start != f'["{digest(text)}"':
        raise ValueError(f"{path} is damaged")
    return json.loads(text)


class Metadata:
    """A disk cache of JSON values by key.

    An answer does not change within one command, and offline no answer expires.
    """

    def __init__(self, folder: Path, refresh: bool = False, offline: bool = False) -> None:
        self._folder = folder
        self._refresh = refresh
        self.offline = offline
        self._memo: Memo[Any] = Memo()

    def get(
        self,
        key: tuple[object, ...],
        max_age: float,
        fetch: Callable[[], Any],
        remote: str | None = None,
        keep: Callable[[], bool] = lambda: True,
    ) -> Any:
        """Return the cached answer if it is at most `max_age` seconds old, else fetch a new one.

        `remote` names what `fetch` gets, if that takes the network.
        """
        path = self._path(key)

        def load() -> Any:
            with contextlib.suppress(OSError, ValueError):
                # One from the future was written under a wrong clock, and would never grow old.
                if self.offline or (not self._refresh and abs(age(path)) < max_age):
                    answer = _read(path)
                    logger.debug("%s is in the cache", path.name)
                    return answer
            logger.debug("%s is not in the cache, or is too old", path.name)
            if self.offline and remote:
                raise NotFetched(remote)
            text = json.dumps(fetch())
            if keep():
                self._write(path, text)
            return json.loads(text)

        return self._memo.get((path, max_age), load)

    def kept(self, key: tuple[object, ...]) -> Any:
        """Return the answer on disk, however old it is, or None if there is none."""
        with contextlib.suppress(OSError, ValueError):
            return _read(self._path(key))
        return None

    def day(self, key: tuple[object, ...]) -> datetime.date | None:
        """Return the day, in UTC, on which an answer was cached, or None if there is none."""
        with contextlib.suppress(OSError):
            seconds = self._path(key).stat().st_mtime
            return datetime.datetime.fromtimestamp(seconds, datetime.UTC).date()
        return None

    def forget(self, key: tuple[object, ...]) -> None:
        """Remove a cached answer, so that the next command asks again."""
        self._path(key).unlink(missing_ok=True)

    def _path(self, key: tuple[object, ...]) -> Path:
        return self._folder / f"{key[0]}-{digest(*key)}.json"

    def _write(self, path: Path, text: str) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=self._folder, delete=False) as partial:
            partial.write(f'["{digest(text)}", {text}]')
        Path(partial.name).replace(path)
