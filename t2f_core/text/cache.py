"""The cache of frozen text features: SQLite, fp16, keyed by text and backbone digest, with a cap on its size."""

import logging
import sqlite3
import zlib
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from t2f_core.io.files import compute_digest
from t2f_core.pretrained.backbone_digest import compute_backbone_digest
from t2f_core.pretrained.config import BackboneConfig
from t2f_core.pretrained.loaders import load_backbone
from t2f_core.pretrained.text_backbone import TextBackbone, TextFeatures
from t2f_core.runtime.device import Runtime
from t2f_core.runtime.progress import iterate_batch_slices
from t2f_core.text.normalise import normalise_text

log = logging.getLogger(__name__)

FORMAT = 2
_NUMERICS_VERSION = 3  # increment it when the rounding of `TextBackbone.encode` changes
_SCHEMA = (
    "PRAGMA page_size = 16384; PRAGMA auto_vacuum = FULL; CREATE TABLE IF NOT EXISTS features "
    "(key TEXT PRIMARY KEY, checksum INTEGER, length INTEGER, sentence BLOB, tokens BLOB)"
)


def _compute_checksum(key: str, length: int, sentence: bytes, tokens: bytes) -> int:
    return zlib.crc32(tokens, zlib.crc32(f"{key} {length}".encode() + sentence))


def _serialize_row(key: str, features: TextFeatures) -> tuple[str, int, int, bytes, bytes]:
    values = (len(features.tokens), features.sentence.numpy().tobytes(), features.tokens.numpy().tobytes())
    return key, _compute_checksum(key, *values), *values


def _is_corruption(error: sqlite3.DatabaseError) -> bool:
    """An error with no SQLite code comes from decoding a stored value."""
    primary_code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
    return primary_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class FeatureCache:
    """A missing or damaged entry is computed on request, so the cache may be deleted, full or on another machine."""

    def __init__(self, directory: Path, backbone_config: BackboneConfig, runtime: Runtime, max_gb: float) -> None:
        """Open the cache in `directory` for `backbone_config` on `runtime`. It stops growing at `max_gb`."""
        self.backbone_config = backbone_config
        self.runtime = runtime
        self.max_bytes = max_gb * 1e9
        self.revision = compute_backbone_digest(backbone_config.model)
        precision = runtime.get_description()["precision"]
        self.backbone_key = compute_digest(self.revision, backbone_config.layers, precision, _NUMERICS_VERSION)
        self.encoded_count = 0
        self.path = directory / f"features-v{FORMAT}.sqlite"
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "features-v1.sqlite").unlink(missing_ok=True)  # its rows have no checksum
        self.lock = FileLock(directory / "lock")
        with self.lock:
            self.db = sqlite3.connect(self.path, timeout=600)
            self._run_transaction(lambda: self.db.executescript(_SCHEMA))

    @cached_property
    def backbone(self) -> TextBackbone:
        return load_backbone(self.backbone_config, self.runtime)

    def compute_key(self, text: str) -> str:
        """The cache key of `text`, which covers the backbone and the precision."""
        return compute_digest(self.backbone_key, normalise_text(text))

    def fill(self, texts: Sequence[str]) -> None:
        """Encode those of `texts` that are missing. If the cap is reached, other texts' entries are deleted."""
        requested = {self.compute_key(text): text for text in texts}
        stored = {key for (key,) in self._fetch_rows("SELECT key FROM features")}
        missing = sorted((text for key, text in requested.items() if key not in stored), key=len)
        unused = [(key,) for key in stored - requested.keys()]
        for rows in iterate_batch_slices("text features", len(missing), 512):
            if self._is_full():
                self._modify_rows("DELETE FROM features WHERE key = ?", unused)
                unused = []
                if self._is_full():
                    return
            self.get_features(missing[rows])

    def get_features(self, texts: Sequence[str]) -> list[TextFeatures]:
        """The features of each of `texts`, from the cache or else from the backbone."""
        keys = [self.compute_key(text) for text in texts]
        cached = {key: features for key in dict.fromkeys(keys) if (features := self._read_entry(key))}
        missing = {key: normalise_text(text) for key, text in zip(keys, texts, strict=True) if key not in cached}
        if missing:
            computed = dict(zip(missing, self.backbone.encode(list(missing.values())), strict=True))
            self.encoded_count += len(computed)
            cached |= computed
            if not self._is_full():
                rows = [_serialize_row(key, features) for key, features in computed.items()]
                self._modify_rows("INSERT OR REPLACE INTO features VALUES (?, ?, ?, ?, ?)", rows)
        return [cached[key] for key in keys]

    def _read_entry(self, key: str) -> TextFeatures | None:
        rows = self._fetch_rows("SELECT checksum, length, sentence, tokens FROM features WHERE key = ?", key)
        if not rows:
            return None
        checksum, length, *blobs = rows[0]
        if not all(isinstance(blob, bytes) for blob in blobs) or checksum != _compute_checksum(key, length, *blobs):
            return None
        sentence, tokens = (torch.frombuffer(bytearray(blob), dtype=torch.float16) for blob in blobs)
        return TextFeatures(tokens.view(length, -1), sentence)

    def _is_full(self) -> bool:
        [(size,)] = self._fetch_rows("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        return bool(size >= self.max_bytes)

    def _fetch_rows(self, statement: str, *parameters: object) -> list[Any]:
        return self._run_transaction(lambda: self.db.execute(statement, parameters).fetchall())

    def _modify_rows(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        self._run_transaction(lambda: self.db.executemany(statement, rows))

    def _run_transaction[T](self, operation: Callable[[], T]) -> T:
        """Run `operation`. If it fails, wait for any other process's reset, reset a corrupt database, and retry."""
        try:
            with self.db:
                return operation()
        except sqlite3.DatabaseError as error:
            is_corrupt = _is_corruption(error)
        try:
            with self.lock, self.db:
                if is_corrupt:
                    self._reset_database()
                return operation()
        except sqlite3.DatabaseError as error:
            raise OSError(f"{self.path}: {error}; it is only a cache, and may be deleted") from error

    def _reset_database(self) -> None:
        """Empty the file in place, so that other processes' connections stay valid."""
        log.warning("%s is damaged; rebuilding it", self.path)
        self.db.setconfig(sqlite3.SQLITE_DBCONFIG_RESET_DATABASE, True)
        self.db.execute("VACUUM")
        self.db.setconfig(sqlite3.SQLITE_DBCONFIG_RESET_DATABASE, False)
        self.db.executescript(f"{_SCHEMA}; VACUUM")  # VACUUM applies the pragmas to the existing file
