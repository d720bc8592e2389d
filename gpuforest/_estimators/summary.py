"""`summary()`: what a model was given, how it read its columns, and what it grew."""

import inspect
import math
import reprlib
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from gpuforest._arrays.backend import HOST
from gpuforest._estimators.calls import on_snapshot
from gpuforest._estimators.oob_scores import metric_name
from gpuforest._estimators.report import Section, Summary, as_plain_html
from gpuforest._model.forest import Forest, Routes
from gpuforest._model.schema import Schema
from gpuforest._tables.formatting import show_percentage, show_value
from gpuforest._tables.profile import MOST_COLUMNS, Profile
from gpuforest._tables.review import Facts, describe_values, doubts_about, kind_name, listed

_ROWS_IN_A_NOTEBOOK = 40
_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 60


class Summarised(BaseEstimator):
    """Gives an estimator `summary`, and shows it in a notebook's display of the fitted model."""

    @on_snapshot
    def summary(self, max_rows: int | None = 100) -> Summary:
        """A report of the fit, which prints as text and shows as HTML in a notebook.

        It has the settings, the trees' sizes, the out-of-bag score and each column as it was read,
        and it points out columns that may have been misread.

        Parameters
        ----------
        max_rows : int or None, default=100
            The most rows in each of the report's tables, such as that of the columns.
        """
        check_is_fitted(self)
        if max_rows is not None and not (isinstance(max_rows, Integral) and int(max_rows) >= 1):
            raise ValueError(f"max_rows must be an integer of at least 1, not {max_rows!r}.")
        sections = [each for each in self._summary_sections() if each.rows or each.note]
        sections = [each.first_rows(max_rows) if each.header else each for each in sections]
        return Summary(type(self).__name__, sections)

    def _summary_sections(self) -> list[Section]:
        return [
            settings_section(self),
            training_section(self),
            trees_section(self._forest),
            *self._own_sections(),
            *column_sections(self._schema, self._profile),
        ]

    def _own_sections(self) -> list[Section]:
        """What a kind of forest adds between its trees and its columns."""
        return []

    def _html_repr(self) -> str:
        """scikit-learn's diagram, which its `_repr_html_` and `_repr_mimebundle_` ask for."""
        diagram = estimator_html_repr(self)
        if not self.__sklearn_is_fitted__():
            return diagram
        return as_plain_html(diagram + self.summary(_ROWS_IN_A_NOTEBOOK)._repr_html_())


def settings_section(model: Any) -> Section:
    parameters, values = inspect.signature(type(model)).parameters, model.get_params(deep=False)
    shown: dict[str, list[str]] = {"Set": [], "Default": []}
    for name in filter(values.__contains__, parameters):
        value = _SHORT.repr(values[name])
        is_default = value == _SHORT.repr(parameters[name].default)
        shown["Default" if is_default else "Set"].append(f"{name}={value}")
    return Section("Settings", [(name, ", ".join(own)) for name, own in shown.items() if own])


def training_section(model: Any) -> Section:
    rows = [("Rows", f"{model._profile.n_rows:,}")] if model._profile else []
    rows.append(("Columns", f"{model.n_features_in_:,}"))
    if len(model._classes) == 1:
        labels = [c.item() if isinstance(c, np.bool_ | np.number) else c for c in model.classes_]
        rows.append(("Classes", f"{len(labels):,}: {listed(labels, 72)}"))
    elif getattr(model, "n_outputs_", 1) > 1:
        rows.append(("Outputs", f"{model.n_outputs_:,}"))
    return Section("Training", [*rows, ("Device", str(model.device_))])


def trees_section(forest: Forest) -> Section:
    host = forest.at(HOST)
    depths = [_depth(host.routes, tree) for tree in range(host.n_trees)]
    rows = [
        ("Trees", f"{host.n_trees:,}"),
        ("Depth", _spread(np.array(depths))),
        ("Leaves", _spread(np.diff(host.routes.first_leaf))),
        ("Rows per leaf", _spread(host.statistics.n_rows)),
    ]
    return Section("Trees", rows)


def _depth(routes: Routes, tree: int) -> int:
    """Found by counting the splits of each level, which needs no array of the tree's nodes."""
    first, stop = routes.first_split[tree : tree + 2].tolist()
    depth, n_splits = 0, int(stop > first)
    while n_splits:
        children = routes.children[2 * first : 2 * (first + n_splits)]
        depth, first, n_splits = depth + 1, first + n_splits, int((children >= 0).sum())
    return depth


def _spread(counts: Any) -> str:
    least, greatest = int(counts.min()), int(counts.max())
    if least == greatest:
        return f"{least:,}"
    return f"{counts.mean():,.1f} on average, from {least:,} to {greatest:,}"


def out_of_bag_section(model: Any) -> Section:
    if not hasattr(model, "oob_score_"):
        note = (
            "Not scored. If trees leave rows out, oob_score=True estimates the score on new rows."
        )
        return Section("Out of bag", [], note=note)
    name = getattr(model, "oob_metric_", None)
    if name is None:  # Version 0.1.0 did not record it, and True may have replaced a scorer.
        is_known = not isinstance(model.oob_score, bool)
        classes = getattr(model, "classes_", None)
        name = metric_name(model.oob_score, classes) if is_known else "score"
    predictions = model.oob_decision_function_ if is_classifier(model) else model.oob_prediction_
    rows = [(str(name), f"{model.oob_score_:.4g}")]
    if n_absent := np.isnan(predictions.reshape(len(predictions), -1)[:, 0]).sum():
        rows.append(("Rows left unscored", f"{n_absent:,}, which every tree drew"))
    return Section("Out of bag", rows)


def column_sections(schema: Schema, profile: Profile | None) -> list[Section]:
    """The columns that may have been misread, then all of them, and the calendars of dates."""
    doubts, rows, calendars, labels = [], [], [], schema.labels
    shown = sorted({*range(min(len(schema.columns), MOST_COLUMNS)), *schema.special})
    for at in shown:
        column, name = schema.columns[at], show_value(labels[at])
        facts = Facts.of(profile, at, column)
        missing = "" if math.isnan(facts.missing) else show_percentage(facts.missing)
        rows.append((name, kind_name(column), missing, describe_values(column, facts)))
        if found := list(doubts_about(column, facts)):
            doubts.append((name, " ".join(found)))
        if column.calendar:
            zone = show_value(column.zone.name) if column.zone else "UTC"
            calendars.append((name, ", ".join(column.calendar), zone))
    notes = []
    if len(shown) < len(schema.columns):
        notes.append(f"{len(schema.columns) - len(shown):,} further numeric columns are left out.")
    if profile is None:
        notes.append("gpuforest 0.1.0 fitted this model, and recorded no missing values or ranges.")
    elif profile.n_sampled < profile.n_rows:
        notes.append(f"Missing values and ranges come from {profile.n_sampled:,} sampled rows.")
    return [
        Section("Columns to check", doubts, ("Column", "Why"), is_warning=True),
        Section("Columns", rows, ("Column", "Read as", "Missing", "Values"), " ".join(notes)),
        Section("Calendar features", calendars, ("Column", "Also split by", "Time zone")),
    ]
