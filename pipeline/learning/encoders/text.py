"""Text as sparse rows."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
lazy from scipy import sparse

from priorflow.pipeline.arrays import Ints
from priorflow.pipeline.compiled import compiled
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.learning.encoders.sparse_rows import Rows, Singles
from priorflow.pipeline.learning.encoders.tokens import Hashes, Terms, find_terms, index_terms, look_up
from priorflow.pipeline.messages.wire import Input

MANY_EXAMPLES = 1_000  # from here on, a term that one example alone has is not worth its room
_FREQUENCY = (1 + np.log(np.maximum(np.arange(64), 1))).astype(np.float32)
_LEAD = (1 + np.exp(-np.arange(256) / 20)).astype(np.float32)


class TextEncoder(msgspec.Struct, frozen=True, dict=True, tag="text"):
    """Either the paper's binary bag of words, or TF-IDF.

    In TF-IDF a term's value is (1 + log count) * idf * (1 + exp(-position / 20)), and each row has length 1.
    The last factor favours a text's opening, where titles and subjects stand.
    """

    vocabulary: bytes  # the hash of each column's term, uint32
    idf: bytes | None  # float32; None for the binary bag

    def __post_init__(self) -> None:
        if self.idf is not None and len(self.idf) != len(self.vocabulary):  # compiled code checks no bounds
            raise ValueError("its terms and their weights differ in number")

    @classmethod
    def fit(cls, texts: Sequence[str], binary: bool, most: int) -> tuple[TextEncoder, Rows]:
        """Keep the `most` terms that the most texts use."""
        terms = find_terms(texts, rich=not binary)
        hashes, users = np.unique(terms.hashes, return_counts=True)
        if not binary and len(texts) >= MANY_EXAMPLES:
            most = min(most, int(np.count_nonzero(users > 1)))
        kept = np.sort(np.argsort(-users, kind="stable")[:most])
        idf = 1 + np.log((1 + len(texts)) / (1 + users[kept]))
        encoder = cls(hashes[kept].astype("<u4").tobytes(), None if binary else idf.astype("<f4").tobytes())
        return encoder, encoder._rows(terms)

    @property
    def hashes(self) -> Hashes:
        return np.frombuffer(self.vocabulary, "<u4")

    def check(self, input: Input) -> None:
        if not isinstance(input, str):
            raise PriorflowError("the message has features, but the model takes text")

    def encode(self, inputs: Sequence[Any]) -> Rows:
        return self._rows(find_terms(inputs, rich=self.idf is not None))

    @cached_property
    def _table(self) -> NDArray[np.int32]:
        return index_terms(self.hashes)

    def _rows(self, terms: Terms) -> Rows:
        hashes = self.hashes
        columns = look_up(terms.hashes, hashes, self._table)
        idf = np.frombuffer(self.idf or b"", "<f4")
        arrays = _tf_idf(terms.starts, columns, terms.counts, terms.positions, idf, _FREQUENCY, _LEAD)
        return sparse.csr_array(arrays, (len(terms.starts) - 1, len(hashes)))


@compiled
def _tf_idf(
    term_starts: Ints,
    term_columns: NDArray[np.int32],
    counts: NDArray[np.uint32],
    positions: NDArray[np.uint32],
    idf: Singles,
    frequency: Singles,
    lead: Singles,
) -> tuple[Singles, NDArray[np.int32], NDArray[np.int32]]:
    starts = np.zeros(len(term_starts), np.int32)
    columns, values = np.empty(len(term_columns), np.int32), np.ones(len(term_columns), np.float32)
    known = 0
    for row in range(len(starts) - 1):
        square = 0.0
        for term in range(term_starts[row], term_starts[row + 1]):
            if term_columns[term] >= 0:
                columns[known] = term_columns[term]
                if len(idf):
                    use = frequency[min(counts[term], len(frequency) - 1)] * lead[min(positions[term], len(lead) - 1)]
                    values[known] = use * idf[columns[known]]
                    square += values[known] ** 2
                known += 1
        starts[row + 1] = known
        if square:
            scale = np.float32(1 / np.sqrt(square))
            for place in range(starts[row], known):
                values[place] *= scale
    return values[:known], columns[:known], starts
