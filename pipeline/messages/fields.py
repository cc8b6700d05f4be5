"""Where the parts of a message are, for JSON that was not written with priorflow in mind."""

import dataclasses
import functools
from dataclasses import dataclass


@dataclass(frozen=True)
class Fields:
    """Each is a field's name or a dotted path. None keeps the usual name, and "" means that there is no such field."""

    id_field: str | None = None
    stream_field: str | None = None
    time_field: str | None = None
    label_field: str | None = None
    text_field: str | None = None
    features_field: str | None = None
    scores_field: str | None = None
    classes: tuple[str, ...] = ()  # names for scores that come as a list or as one probability

    @functools.cached_property
    def paths(self) -> dict[str, str]:
        """Wire name -> the user's path, for the parts that exist."""
        given = {
            name.removesuffix("_field"): path for name, path in dataclasses.asdict(self).items() if name != "classes"
        }
        # A usual name that the user has put to another use no longer has its usual meaning.
        return {
            name: path or name for name, path in given.items() if path or (path is None and name not in given.values())
        }

    def of_labels(self, id_field: str | None) -> Fields:
        """For messages that are only labels: whatever else they hold is not an event's."""
        return Fields(id_field or self.id_field, self.stream_field, "", self.label_field or None, "", "", "")

    @property
    def flat(self) -> bool:
        """Whether each part has a plain name of its own, at the top of the message."""
        paths = self.paths.values()
        return len(set(paths)) == len(paths) and all(path.replace("-", "_").isidentifier() for path in paths)
