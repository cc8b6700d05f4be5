"""A user's own scikit-learn classifier or pipeline, opened through skops, which runs no code from the file."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from pipeline.arrays import Floats
from pipeline.messages import Input, class_name, class_names


class UserPipeline(msgspec.Struct, frozen=True, dict=True, tag="scikit-learn"):
    classes: tuple[str, ...]
    archive: bytes  # the skops file
    trusted: tuple[str, ...]

    @classmethod
    def load(cls, path: Path, trusted: Sequence[str]) -> "UserPipeline":
        archive = path.read_bytes()
        estimator = _open(archive, trusted)
        return cls(
            class_names([class_name(name) or "" for name in estimator.classes_.tolist()]), archive, tuple(trusted)
        )

    def check(self, input: Input) -> None:
        self.scores([input])

    def scores(self, inputs: Sequence[Input]) -> Floats:
        return np.vstack([self._estimator.predict_proba([input]) for input in inputs])

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @cached_property
    def _estimator(self) -> Any:
        return _open(self.archive, self.trusted)


def _open(archive: bytes, trusted: Sequence[str]) -> Any:
    import skops.io

    return skops.io.loads(archive, trusted=list(trusted))
