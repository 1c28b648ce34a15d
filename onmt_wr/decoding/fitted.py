"""The decoding parameters that training fits for each direction, and stores in the checkpoint."""

import json
import zlib
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import dataclass, field

from onmt_wr import checkpoints
from onmt_wr.decoding.directions import Direction, list_trained_directions
from onmt_wr.lexicon.negation import NegationMarkers
from onmt_wr.lexicon.table import Lexicon

_METADATA_KEY = "fitted"


@dataclass(frozen=True)
class FittedParameters:
    """The defaults apply to a checkpoint without fitted parameters.

    Attributes:
        coverage_weight: None if the search uses neither `lexicon` nor `negation`.
        confidence_weights: By the name of the feature. Empty if there is no calibration.
        memory_confidence_weights: The same, for a translator with a memory.
        memory_guidance: The fields of `GuidanceWeights`.
    """

    lexicon: Lexicon | None = None
    negation: NegationMarkers = NegationMarkers()
    coverage_weight: float | None = None
    confidence_weights: Mapping[str, float] = field(default_factory=dict)
    memory_confidence_weights: Mapping[str, float] = field(default_factory=dict)
    memory_guidance: Mapping[str, float] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        """Return compressed JSON, which costs nothing when a checkpoint is opened for other uses.

        The keys are a stored format.
        """
        data = {
            "lexicon": self.lexicon and self.lexicon.to_dict(),
            "negation": [self.negation.source_markers, self.negation.target_markers],
            "coverage_weight": self.coverage_weight,
            "confidence_weights": self.confidence_weights,
            "memory_confidence_weights": self.memory_confidence_weights,
            "memory_guidance": self.memory_guidance,
        }
        return zlib.compress(json.dumps(data, separators=(",", ":")).encode())

    @classmethod
    def from_bytes(cls, serialized: bytes) -> "FittedParameters":
        data = json.loads(zlib.decompress(serialized))
        return cls(
            lexicon=data["lexicon"] and Lexicon.from_dict(data["lexicon"]),
            negation=NegationMarkers(*map(tuple, data["negation"])),
            coverage_weight=data["coverage_weight"],
            confidence_weights=data["confidence_weights"],
            memory_confidence_weights=data["memory_confidence_weights"],
            memory_guidance=data["memory_guidance"],
        )


def _format_direction(direction: Direction) -> str:
    return f"{direction.src_lang} {direction.tgt_lang}"


def read_fitted_parameters(model_opt: Namespace, direction: Direction) -> FittedParameters:
    entries = checkpoints.get_extension_metadata(model_opt).get(_METADATA_KEY, {})
    trained_directions = list_trained_directions(model_opt)
    if len(trained_directions) == 1:  # the user may have named its languages with other codes
        direction = trained_directions[0]
    entry = entries.get(_format_direction(direction))
    return FittedParameters.from_bytes(entry) if entry else FittedParameters()


def add_fitted_parameters(
    model_opt: Namespace, direction: Direction, parameters: FittedParameters
) -> Namespace:
    """Return a copy of `model_opt` that has `parameters` for `direction`."""
    metadata = checkpoints.get_extension_metadata(model_opt)
    entries = metadata.get(_METADATA_KEY, {}) | {
        _format_direction(direction): parameters.to_bytes()
    }
    return Namespace(**vars(model_opt) | {"onmt_wr": metadata | {_METADATA_KEY: entries}})


def inherit_fitted_parameters(model_opt: Namespace, starting_opt: Namespace) -> None:
    """Copy the parameters of a starting model, which apply until training has fitted new ones."""
    starting_metadata = checkpoints.get_extension_metadata(starting_opt)
    if _METADATA_KEY in starting_metadata:
        model_opt.onmt_wr[_METADATA_KEY] = starting_metadata[_METADATA_KEY]
