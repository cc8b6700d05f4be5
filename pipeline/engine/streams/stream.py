"""What every kind of stream has: a tally, a tracker's state, a report, and parts to be saved."""

import reprlib
from collections.abc import Mapping

import msgspec
import numpy as np

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.engine.predictor import Predictor
from priorflow.pipeline.engine.scoring import Scorer, score, unknown_labels
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.engine.tally import Tally
from priorflow.pipeline.messages.events import Events
from priorflow.pipeline.messages.refusals import Refusals
from priorflow.pipeline.messages.stream_report import ChangePoint, StreamReport
from priorflow.pipeline.messages.summary import Summary
from priorflow.pipeline.priors.trackers import Estimate, Tracked
from priorflow.pipeline.summaries.summariser import OtherPeriod, Summariser

TRACKING = "tracking"  # the part that changes with every event
_SUMMARIES = "summaries/"  # how the names of the summariser's other parts begin


class SavedTracking(msgspec.Struct):
    tally: Tally
    classes: tuple[str, ...] = ()
    signature: str = ""
    state: bytes = b""
    prior: list[float] = []  # what carries over when the signature changes
    warm_up: bytes | None = None
    summaries: bytes | None = None  # the one part of the summariser's that changes with every event


class Stream:
    """By itself, a stream that the given model answers."""

    training_due = False
    learns_classes = False  # whether a label may name a class that its model lacks

    def __init__(self, name: str, setup: Setup) -> None:
        self.name, self.setup = name, setup
        self.tally = Tally()
        self.summariser = self._new_summariser()
        self.predictor: Predictor | None = None
        self.state: Floats = np.empty(0)  # of the predictor's tracker
        self.kept: dict[str, bytes] = {}  # saved parts that need no writing anew

    @property
    def begun(self) -> bool:
        """Whether it knows how it is predicted."""
        return self.predictor is not None

    @property
    def scorer(self) -> Scorer | None:
        """None while there is no model."""
        return self.predictor.scorer if self.predictor else None

    @property
    def model(self) -> Model | None:
        return self.predictor.model if self.predictor else None

    def begin(self, first: Events) -> None:
        """Get ready for the stream's first message, or raise PriorflowError if that cannot be used."""
        if self.setup.given:
            self._check_scores(first, self.setup.given.scorer)
            self.switch_to(self.setup.given)

    def step(self, events: Events, positions: Ints, refused: Refusals) -> tuple[Ints, int]:
        """Take its messages up to where its model changes. Return those to answer, and how many were taken."""
        return positions, len(positions)

    def track(self, scores: Floats, times: Floats, labels: Ints) -> Tracked:
        assert self.predictor
        return self.predictor.tracker.run(self.state, scores, times, labels)

    def end_step(self) -> None:
        """Called once a step's messages are answered."""

    def switch_to(self, predictor: Predictor) -> None:
        self.state = predictor.resume(self.predictor, self.state) if self.predictor else predictor.tracker.start()
        self.predictor = predictor

    def report(self, notice: str | None = None) -> StreamReport:
        estimate, training_prior = self._estimate()
        classes = self.scorer.classes if self.scorer else ()

        def by_class(values: Floats | None) -> dict[str, float]:
            return {} if values is None else dict(zip(classes, values.tolist(), strict=True))

        tally, change, summary = self.tally, estimate.last_change_event, self.summariser.latest()
        shares = self.summariser.current_shares()  # empty until an event has been summarised
        return StreamReport(
            stream=self.name,
            time=tally.time,
            events=tally.events,
            model=self.model.name if self.model else None,
            prior={name: share.estimate for name, share in shares.items()} or by_class(estimate.prior),
            low={name: share.low for name, share in shares.items()} or by_class(estimate.low),
            high={name: share.high for name, share in shares.items()} or by_class(estimate.high),
            training_prior=by_class(training_prior),
            trust=float(estimate.trust),
            notice="; ".join(filter(None, [*self._notices(estimate, summary), notice])) or None,
            change_points=estimate.change_points,
            last_change_point=None if change is None else ChangePoint(change, estimate.last_change_time),
            changed=tally.changed,
            labels=tally.labels,
            adjusted_correct=tally.adjusted_correct,
            unadjusted_correct=tally.unadjusted_correct,
            labels_today=tally.labels_today,
            daily_f1=tally.daily_f1(self.setup.settings.positive),
            trainings=tally.trainings,
            trained_at=None,
            summary=summary,
        )

    def save(self) -> dict[str, bytes]:
        tracking, summaries = self._saved_tracking(), self.summariser.parts()
        tracking.summaries = summaries.pop("head")
        parts = {TRACKING: msgspec.msgpack.encode(tracking), **self.kept}
        return parts | {_SUMMARIES + name: part for name, part in summaries.items()}

    def restore(self, parts: Mapping[str, bytes]) -> str | None:
        """Take over saved parts. Return what had to be reset because the model or the settings differ."""
        saved = msgspec.msgpack.decode(parts[TRACKING], type=SavedTracking)
        self.tally, self.kept = saved.tally, {name: part for name, part in parts.items() if name != TRACKING}
        resets = self._restore_tracker(saved), self._restore_summaries(saved)
        return "; ".join(filter(None, resets)) or None

    def _take_kept(self, prefix: str) -> dict[str, bytes]:
        names = [name for name in self.kept if name.startswith(prefix)]
        return {name.removeprefix(prefix): self.kept.pop(name) for name in names}

    def _new_summariser(self) -> Summariser:
        settings = self.setup.settings
        summariser = Summariser(settings.summary_period, settings.label_wait or 0.0, self.name, self.setup.publishes)
        summariser.learns = self.learns_classes
        return summariser

    def _restore_summaries(self, saved: SavedTracking) -> str | None:
        try:
            if saved.summaries:
                self.summariser.restore(self._take_kept(_SUMMARIES) | {"head": saved.summaries})
        except OtherPeriod:
            self.summariser = self._new_summariser()
            return "--summary-period differs, so their summaries start again"
        return None

    def _restore_tracker(self, saved: SavedTracking) -> str | None:
        self.predictor = predictor = self._restored_predictor(saved)
        if predictor is None:
            return "their model is no longer given, so their priors start again" if saved.signature else None
        if predictor.signature == saved.signature:
            self.state = predictor.tracker.restored(np.frombuffer(saved.state, "<f8").astype(float))
            return None
        if not saved.signature:
            self.state = predictor.tracker.start()
            return None
        self.state = predictor.resume_from_prior(saved.classes, saved.prior)
        if set(saved.classes).isdisjoint(predictor.model.classes):
            return "the classes are all new, so their priors, trust and cycles start again"
        return "the model or the tracker differs, so their priors carry over, and their trust and cycles start again"

    def _check_scores(self, first: Events, scorer: Scorer) -> None:
        if problems := unknown_labels(first, scorer.classes) | score(first, scorer, self.setup.naming).problems:
            raise problems[0]

    def _estimate(self) -> tuple[Estimate, Floats | None]:
        """With the training prior."""
        if self.predictor is None:
            return Estimate(np.empty(0)), None
        return self.predictor.tracker.estimate(self.state), self.predictor.model.calibration.training_prior

    def _notices(self, estimate: Estimate, summary: Summary | None) -> list[str]:
        if self.predictor is None:
            return ["waiting for labelled examples"]
        notices, model = [], self.predictor.model
        if summary and summary.retrain:
            notices.append(f"retrain: {summary.why}")
        if ignored := [model.classes[column] for column in estimate.ignored_labels]:
            notices.append(
                f"labels of {reprlib.repr(ignored)} seem to be given by outcome, so some or all are set aside; "
                "to use them, say what an event with no label is, with --label-wait and --unlabelled CLASS"
            )
        elif summary and summary.notice:
            notices.append(summary.notice)
        if unseen := [model.classes[column] for column in model.calibration.unseen]:
            notices.append(f"the holdout had no example of {reprlib.repr(unseen)}, so those classes are not tracked")
        return notices

    def _saved_tracking(self) -> SavedTracking:
        if self.predictor is None:
            return SavedTracking(self.tally)
        state, prior = self.state.astype("<f8").tobytes(), self.predictor.tracker.estimate(self.state).prior.tolist()
        return SavedTracking(self.tally, self.predictor.model.classes, self.predictor.signature, state, prior)

    def _restored_predictor(self, saved: SavedTracking) -> Predictor | None:
        return self.setup.given
