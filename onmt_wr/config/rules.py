"""The metadata that the schema declares for an option."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

AUTO = "auto"
OPENNMT_DEFAULT = object()


class Effect(Enum):
    """What a change of an option does to a run. `runs.fingerprint` is driven by this flag."""

    TRAINING = "training"  # changes the weights at every step, so the run cannot resume
    RESULT = "result"  # changes only the final model, so the run resumes but is not finished
    CONTENT = "content"  # only the corpora or file contents that the option leads to count
    NONE = "none"  # logging, saving and devices


class Condition(NamedTuple):
    description: str  # completes "must be ..." for a range, and "requires ..." for a dependency
    is_met: Callable[[Any], object]  # takes a value for a range, and a config for a dependency


@dataclass(frozen=True)
class Rule:
    help: str = ""  # empty for an option of OpenNMT-py, which keeps its help text
    default: Any = OPENNMT_DEFAULT
    range: Condition | None = None
    choices: tuple[object, ...] = ()  # added to OpenNMT-py's choices
    accepts_auto: bool = False
    effect: Effect = Effect.TRAINING
    per_corpus: bool = False  # may also be set in an entry of `data`
    requires: Condition | None = None  # the option is ignored unless this is met
    requires_native_loop: bool = False  # OpenNMT-py's training loop does not implement it

    @property
    def may_change_on_resume(self) -> bool:
        return self.effect is not Effect.TRAINING


def option(help: str = "", default: object = OPENNMT_DEFAULT, **rule_fields: Any) -> Any:
    """Declare a field of a schema section. The keywords are the fields of `Rule`."""
    return field(metadata={"rule": Rule(help, default, **rule_fields)})


PROBABILITY = Condition("between 0 and 1", lambda value: 0 <= value <= 1)
BELOW_ONE = Condition("at least 0 and below 1", lambda value: 0 <= value < 1)
POSITIVE = Condition("greater than 0", lambda value: value > 0)
NON_NEGATIVE = Condition("0 or more", lambda value: value >= 0)


def is_enabled(key: str) -> Condition:
    """The condition that option `key` has a true value."""
    return Condition(key, lambda config: config.settings[key])


def has_value(key: str, *values: object) -> Condition:
    """The condition that option `key` has one of `values`."""
    spellings = ["false" if value is False else str(value) for value in values]
    description = f"{key}: {' or '.join(spellings)}"
    return Condition(description, lambda config: config.settings[key] in values)


def any_of(*conditions: Condition) -> Condition:
    description = ", or ".join(condition.description for condition in conditions)
    return Condition(
        description, lambda config: any(condition.is_met(config) for condition in conditions)
    )


def all_of(*conditions: Condition) -> Condition:
    description = ", and ".join(condition.description for condition in conditions)
    return Condition(
        description, lambda config: all(condition.is_met(config) for condition in conditions)
    )
