"""What the settings of every kind of run have in common: checks, changes, and a plain form."""

import dataclasses
import difflib
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, Self

from canfield_env import VALIDATION_DEALS, Payout, Rules
from canfield_env.rules import as_rules
from canfield_env.support import checks

MAX_LAYERS = 8
PATHS = ("deal_file", "init_from")  # the settings that name a file
LENGTHS = ("steps", "minutes", "games")  # and those that say how long a run is
RULE_KEYS = tuple(each.name for each in dataclasses.fields(Rules))


def setting(
    default: Any, text: str, *allowed: Any, check: Callable[[Any], Any] | None = None
) -> Any:
    """A field with its help, and its least and greatest value, its choices, or a `check`."""
    about = {"help": text, "allowed": allowed, "check": check}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=dict, hash=False, metadata=about)
    return dataclasses.field(default=default, metadata=about)


class BaseSettings:
    """The base of a frozen dataclass of `setting`s. Each is also a TOML key and a flag."""

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]
    rules: Rules | str
    init_from: str | None
    learning_rate: float
    validation_deals: int
    checkpoint_seconds: float

    def __post_init__(self) -> None:
        for each in dataclasses.fields(self):
            value = getattr(self, each.name)
            if value is not None or each.default is not None:
                object.__setattr__(self, each.name, checked(each, value))

    @property
    def game(self) -> Rules:
        """`rules`, as a `Rules`."""
        return as_rules(self.rules)

    @property
    def validation(self) -> range:
        """The deals on which the curves are measured."""
        return VALIDATION_DEALS[: self.validation_deals]

    @classmethod
    def from_keys(cls, keys: Mapping[str, Any]) -> Self:
        """The settings with these keys, and for the others the defaults that suit them."""
        for key in keys:
            check_key(key, cls.__dataclass_fields__)
        return cls(**keys)

    @classmethod
    def from_format_1(cls, keys: Mapping[str, Any]) -> dict[str, Any]:
        """Keys that mean today what these meant up to release 2.0."""
        return dict(keys)

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A copy with these keys changed. A new length replaces the old, in whichever unit."""
        keys = {key: getattr(self, key) for key in self.__dataclass_fields__}
        return self.from_keys(on_top(keys, changes))

    def to_dict(self) -> dict[str, Any]:
        """What `from_keys` takes, as TOML and JSON can hold it."""
        plain: dict[str, Any] = _without_none(dataclasses.asdict(self))
        return plain


def on_top(keys: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The keys with these changes, in which a length replaces one in any unit."""
    if changes.keys() & LENGTHS:
        keys = {key: None if key in LENGTHS else value for key, value in keys.items()}
    return {**keys, **changes}


def check_key(key: str, known: Iterable[str]) -> None:
    if key not in (options := list(known)):
        nearest = difflib.get_close_matches(str(key).lower(), options, 1, 0)[0]
        raise ValueError(f"unknown key {checks.brief(key)}; the nearest is {nearest!r}")


def parse_rules(given: Any) -> Rules:
    """Rules from a preset's name, or from a table of fields with an optional `preset`."""
    if not isinstance(given, Mapping):
        return as_rules(given)
    for key in given:
        check_key(key, ("preset", *RULE_KEYS))
    fields = {key: whole(value) for key, value in given.items()}
    preset = fields.pop("preset", "classic")
    if isinstance(fields.get("payout"), Mapping):
        for key in fields["payout"]:
            check_key(key, vars(Payout()))
        fields["payout"] = dataclasses.replace(Rules.preset(preset).payout, **fields["payout"])
    if fields.get("passes") in ("none", "unlimited"):
        fields["passes"] = None
    return Rules.preset(preset, **fields)


def checked(about: dataclasses.Field[Any], value: Any) -> Any:
    """One setting's value in its own type, if it is possible whatever the others are."""
    name, allowed = about.name, about.metadata["allowed"]
    if about.metadata["check"]:
        return about.metadata["check"](value)
    if about.type is bool:
        return checks.flag(name, value)
    if allowed and isinstance(allowed[0], str):
        return checks.choice(name, value, allowed)
    if about.type in (int, int | None):
        return checks.integer(name, whole(value), *allowed)
    if about.type == tuple[int, ...]:
        if not isinstance(value, list | tuple) or not 1 <= len(value) <= MAX_LAYERS:
            raise ValueError(
                f"{name} must list 1 to {MAX_LAYERS} widths, not {checks.brief(value)}"
            )
        return tuple(checks.integer(f"a width in {name}", whole(v), *allowed) for v in value)
    if about.type in (float, float | None):
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if not is_number or not allowed[0] <= value <= allowed[1]:
            raise ValueError(
                f"{name} must be a number from {allowed[0]:g} to {allowed[1]:g}, "
                f"not {checks.brief(value)}"
            )
        return float(value)
    if not value or not (isinstance(value, str) or hasattr(value, "__fspath__")):
        raise ValueError(f"{name} must be a path, not {checks.brief(value)}")
    return str(value)


def whole(value: Any) -> Any:
    """1e6 is a float in TOML and in Python, but people mean an integer by it."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _without_none(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_none(each) for key, each in value.items() if each is not None}
    return list(value) if isinstance(value, tuple) else value
