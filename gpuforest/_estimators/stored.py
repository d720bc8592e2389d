"""An estimator as the plain record that pickles and saved files hold. See docs/file-format.md."""

import inspect
from collections.abc import Callable
from functools import cache, cached_property
from operator import attrgetter
from typing import Any, NamedTuple, Self

from sklearn.base import BaseEstimator

from gpuforest._model import version_1

FORMAT_VERSION = 2
GROUPS = ("parameters", "fitted", "attributes")
"""The keys of a record under which attributes are stored by their own names."""
_FITTED = {
    *("n_features_in_", "feature_names_in_", "n_outputs_", "classes_", "n_classes_", "device_"),
    *("kernels_", "n_estimators_", "max_features_", "max_samples_", "offset_", "oob_score_"),
    *("oob_prediction_", "oob_decision_function_", "oob_metric_"),
    *("unique_times_", "is_event_time_", "propensity_", "components_"),
}


class Part(NamedTuple):
    """A private attribute, with its conversions to plain data and back."""

    attribute: str
    """Its name. A dotted name is an attribute of an earlier part."""
    write: Callable[[Any], Any] = lambda value: value
    read: Callable[[Any], Any] = lambda value: value


PARTS: dict[type, dict[str, Part]] = {}
"""What each class adds to the record, by key. gpuforest/_storage/parts.py fills it."""


def parts_of(kind: type) -> dict[str, Part]:
    return {key: part for base in kind.__mro__[::-1] for key, part in PARTS.get(base, {}).items()}


@cache
def _defaults(kind: type) -> dict[str, Any]:
    return {name: each.default for name, each in inspect.signature(kind).parameters.items()}


class Stored(BaseEstimator):
    """The base of every estimator that can be saved."""

    @classmethod
    def _public_class(cls) -> type:
        """This class, or the one that a user derived it from."""
        return next((base for base in cls.__mro__ if base.__module__ == "gpuforest"), cls)

    def _without_caches(self) -> dict[str, Any]:
        """The attributes, less each cached property, which is computed again on demand."""
        return {
            name: value
            for name, value in vars(self).copy().items()  # Another thread may be filling a cache.
            if not isinstance(getattr(type(self), name, None), cached_property)
        }

    def __copy__(self) -> Self:
        copy = object.__new__(type(self))
        copy.__dict__ = self._without_caches()
        return copy

    def _to_record(self) -> dict[str, Any]:
        model, own = self.__copy__(), parts_of(type(self))
        parts = {
            key: part.write(attrgetter(part.attribute)(model))
            for key, part in own.items()
            if part.attribute.partition(".")[0] in vars(model)
        }
        private = {part.attribute for part in own.values()}
        attributes = {name: value for name, value in vars(model).items() if name not in private}
        routing = attributes.pop("_metadata_request", None)
        requests = {
            method: dict(own.requests)
            for method, own in (vars(routing) if routing else {}).items()
            if method != "owner" and getattr(own, "requests", None)
        }
        return self._record_of(attributes, parts) | {"requests": requests}

    @classmethod
    def _record_of(cls, attributes: dict[str, Any], parts: dict[str, Any]) -> dict[str, Any]:
        public = cls._public_class()
        record: dict[str, Any] = {"version": FORMAT_VERSION, "estimator": public.__name__}
        record |= {group: {} for group in GROUPS}
        for name, value in attributes.items():
            group = "fitted" if name in _FITTED else "attributes"
            record["parameters" if name in _defaults(public) else group][name] = value
        return record | {"requests": {}, "parts": parts}

    @classmethod
    def _migrated(cls, state: dict[str, Any]) -> dict[str, Any]:
        return cls._record_of(*version_1.migrate(state, parts_of(cls)))

    def _restore(self, record: dict[str, Any]) -> None:
        if record["version"] > FORMAT_VERSION:
            raise ValueError(
                f"This model has format version {record['version']}, and this gpuforest reads up "
                f"to version {FORMAT_VERSION}. Upgrade gpuforest."
            )
        for name, default in _defaults(self._public_class()).items():
            if not hasattr(self, name):  # The parameter may be newer than the record.
                self.__dict__[name] = default
        for group in GROUPS:
            self.__dict__.update(record[group])
        for key, part in parts_of(type(self)).items():
            if key in record["parts"]:
                owner, _, name = part.attribute.rpartition(".")
                vars(vars(self).get(owner, self))[name] = part.read(record["parts"][key])
        if record["requests"]:
            self._metadata_request = routing = self.get_metadata_routing()
            for method, aliases in record["requests"].items():
                for name, alias in aliases.items():
                    getattr(routing, method).add_request(param=name, alias=alias)

    def __getstate__(self) -> dict[str, Any]:
        """The user's attributes are at the top, where a subclass's `__getstate__` expects them."""
        record = self._to_record()
        return record.pop("attributes") | {"gpuforest": record}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_state_version" in state:
            self._restore(self._migrated(state))
        else:
            attributes = dict(state)
            self._restore(attributes.pop("gpuforest") | {"attributes": attributes})
