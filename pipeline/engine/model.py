"""A model: classes, their calibration and perhaps a classifier; and its file."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from priorflow.pipeline.atomic import replacing
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.priors.calibration import Calibration, assume_calibrated
lazy from priorflow.pipeline.learning.classifiers.interface import Classifier, classifier_from_bytes

MODEL_VERSION = 1
_MAGIC = b"priorflow model\n"


class _Envelope(msgspec.Struct):
    version: int
    sha256: str
    content: bytes


class _Content(msgspec.Struct):
    classes: tuple[str, ...]
    calibration: bytes
    classifier: bytes | None


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    classes: tuple[str, ...]
    calibration: Calibration
    classifier: Classifier | None = None

    @classmethod
    def of(cls, classes: tuple[str, ...], calibration: Calibration, classifier: Classifier | None = None) -> Self:
        """Make a model that is named after its content."""
        return cls(_digest(_pack(classes, calibration, classifier))[:12], classes, calibration, classifier)

    @classmethod
    def from_training_prior(cls, prior: Mapping[str, float]) -> Self:
        """Take a classifier's scores as calibrated under this prior, given as shares or counts."""
        shares = np.array(list(prior.values()), float)
        return cls.of(tuple(prior), assume_calibrated(shares / shares.sum()))

    def to_bytes(self) -> bytes:
        content = _pack(self.classes, self.calibration, self.classifier)
        return _MAGIC + msgspec.msgpack.encode(_Envelope(MODEL_VERSION, _digest(content), content))

    @classmethod
    def from_bytes(cls, data: bytes, origin: str, trusted: Sequence[str] = ()) -> Self:
        if not data.startswith(_MAGIC):
            command = f"priorflow fit HOLDOUT --pipeline {origin}" if origin.endswith(".skops") else "priorflow fit"
            raise PriorflowError(f"{origin} is not a priorflow model; make one with `{command}`")
        try:
            envelope = msgspec.msgpack.decode(data[len(_MAGIC) :], type=_Envelope)
            if envelope.version != MODEL_VERSION:
                raise PriorflowError(
                    f"{origin} is a model of version {envelope.version}, and this priorflow reads version "
                    f"{MODEL_VERSION}; upgrade priorflow"
                )
            if _digest(envelope.content) != envelope.sha256:
                raise msgspec.DecodeError("its checksum is wrong")
            content = msgspec.msgpack.decode(envelope.content, type=_Content)
        except msgspec.DecodeError as error:
            raise PriorflowError(f"{origin} is damaged ({error}); copy or fit it again") from None
        classifier = None
        if content.classifier:
            classifier = classifier_from_bytes(content.classifier, trusted)
        return cls(envelope.sha256[:12], content.classes, Calibration.from_bytes(content.calibration), classifier)

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            file.write(self.to_bytes())

    @classmethod
    def load(cls, path: Path, trusted: Sequence[str] = ()) -> Self:
        """`trusted` names the types, beyond the usual ones, that a scikit-learn pipeline in the file may hold."""
        return cls.from_bytes(path.read_bytes(), str(path), trusted)


def _pack(classes: tuple[str, ...], calibration: Calibration, classifier: Classifier | None) -> bytes:
    return msgspec.msgpack.encode(
        _Content(classes, calibration.to_bytes(), classifier.to_bytes() if classifier else None)
    )


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
