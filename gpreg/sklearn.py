"""Formulas as scikit-learn estimators. They need ``pip install gpreg[sklearn]``."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import takewhile
from typing import Any, Self

import narwhals
import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from gpreg._types import Floats, Seed
from gpreg.design.data.source import DataSource
from gpreg.errors import DataError, FormulaError, NotAvailableError
from gpreg.families import WRAPPERS, Family
from gpreg.formula.spec import ResponseSpec
from gpreg.formula.tokens import quote, tokenize
from gpreg.model import fit
from gpreg.problem.problem import Priors
from gpreg.results import Results
from gpreg.terms.registry import parse

__all__ = ["GPClassifier", "GPRegressor"]


class _FormulaEstimator(BaseEstimator):
    """The options, and the passage from (X, y) to a formula and a frame."""

    _categorical: bool  # of the families that it takes

    def __init__(
        self,
        formula: str = "gp(.)",
        *,
        method: str | None = None,
        priors: Priors = None,
        missing: str = "impute",
        weights: str | None = None,
        solver: str = "auto",
        context: Mapping[str, Any] | None = None,
        draws: int = 1000,
        warmup: int | None = None,
        chains: int = 4,
        random_state: Seed | np.random.RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self.formula = formula
        self.method = method
        self.priors = priors
        self.missing = missing
        self.weights = weights
        self.solver = solver
        self.context = context
        self.draws = draws
        self.warmup = warmup
        self.chains = chains
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "impute" and self.method in (None, "mcmc")
        return tags

    def _frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """X under the names that the formula uses. A frame keeps its factors, dates and index."""
        is_dict = isinstance(X, Mapping) and not issparse(X)  # a dok_array is a dict too
        if is_dict or narwhals.dependencies.is_into_dataframe(X):
            X = DataSource(X).to_pandas()
        else:
            gaps = self.missing == "drop" or self.__sklearn_tags__().input_tags.allow_nan
            finite = "allow-nan" if gaps else True
            X = check_array(X, dtype=None, ensure_all_finite=finite, estimator=self)
            if X.dtype.kind == "O" and not any(isinstance(value, str) for value in X.flat):
                X = check_array(X, ensure_all_finite=finite, estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        numbered = [f"x{j}" for j in range(self.n_features_in_)]
        return pd.DataFrame(X).set_axis(getattr(self, "feature_names_in_", numbered), axis=1)

    def _training(self, X: Any, y: Any) -> tuple[pd.DataFrame, Any]:
        if y is None:
            raise DataError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        frame, target = self._frame(X, reset=True), column_or_1d(y, warn=True)
        check_consistent_length(frame, target)
        if len(frame) < 2:
            raise DataError(f"A fit needs at least 2 rows, but X has {len(frame)} sample(s).")
        if pd.isna(target).any():
            raise DataError("Input y contains NaN. Leave out the rows that have no response.")
        return frame, target

    def _suits(self, family: type[Family]) -> bool:
        return family.categorical == self._categorical and not family.extras

    def _read_formula(self, frame: pd.DataFrame, y: Any) -> tuple[str, ResponseSpec]:
        """The formula with a left side, which must stand for y itself, and what that side says."""
        formula = self.formula
        if isinstance(formula, str):
            formula = formula.strip().removeprefix("~").strip()
            texts = [token.text for token in tokenize(formula)]
            if "~" not in takewhile(lambda text: text != ";", texts):
                unused = "y"
                while unused in frame.columns:
                    unused += "_"
                formula = f"{unused} ~ {formula}"
        response = parse(formula, self.context).response
        if response.family.wrapped and not self._suits(response.family):
            suited = [name for name, family in WRAPPERS.items() if self._suits(family)]
            raise FormulaError(
                f"{type(self).__name__} cannot fit a {response.family.name}() response. The left "
                f"side may be a plain name, or one of {'(), '.join(suited)}()."
            )
        if (name := response.expression.column) is None:
            raise FormulaError(
                f"An estimator predicts y itself, so its response cannot be "
                f"{response.expression.text}. Transform y beforehand, or use scikit-learn's "
                "TransformedTargetRegressor."
            )
        if name in frame.columns and frame[name].tolist() != y.tolist():
            raise DataError(
                f"The formula calls the response {name!r}, but X has a column of that name which "
                "differs from y. Give the response another name, or drop the column."
            )
        return formula, response

    def _fit(self, formula: str, frame: pd.DataFrame, response: ResponseSpec, y: Any) -> Results:
        options = {name: getattr(self, name) for name in _FormulaEstimator._get_param_names()}
        del options["formula"]
        seed = options.pop("random_state")
        if isinstance(seed, np.random.RandomState):
            seed = int(seed.randint(2**31 - 1))
        data = frame.copy(deep=False)
        data[response.expression.label] = y
        return fit(formula, data, seed=seed, progress=False, **options)


class GPRegressor(RegressorMixin, _FormulaEstimator):
    """Gaussian-process regression as a scikit-learn estimator.

    Parameters
    ----------
    formula
        Such as ``"z + gp(x)"``, in the names of X's columns; an array's are ``x0``, ``x1``, ...
        A left side stands for y, and may choose its family: ``"poisson(y) ~ gp(x)"``.
    method, priors, missing, weights, solver, context, draws, warmup, chains, n_jobs
        As in :func:`gpreg.fit`. `weights` names a column of X.
    random_state
        The seed.

    Attributes
    ----------
    results_
        The :class:`gpreg.Results`, for summaries, intervals and plots.
    """

    _categorical = False

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the formula. Rows of X and y pair by position."""
        frame, y = self._training(X, y)
        formula, response = self._read_formula(frame, y)
        self.results_ = self._fit(formula, frame, response, y)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """The mean response and, if asked, its standard deviation, which leaves out the noise."""
        check_is_fitted(self, "results_")
        if return_std and self.results_.posterior.withholds_intervals:
            raise NotAvailableError(
                "A penalised fit gives no standard deviation, since it would ignore the selection. "
                "Leave out return_std, or fit by MCMC without the penalty."
            )
        prediction = self.results_.get_prediction(self._frame(X, reset=False))
        mean = _without_gaps(prediction.predicted())
        return (mean, _without_gaps(prediction.summary_frame()["mean_se"])) if return_std else mean


class GPClassifier(ClassifierMixin, _FormulaEstimator):
    """Gaussian-process classification as a scikit-learn estimator.

    It takes the parameters of :class:`GPRegressor`. Unless the formula says otherwise, its left
    side is ``binary(y)`` for two classes and ``nominal(y)`` for more. If it does say ``binary(y)``
    for more, each class is fitted against the rest, and their probabilities are scaled to add to 1.

    Attributes
    ----------
    classes_
        The labels, sorted, in the order of `predict_proba`'s columns.
    results_
        The :class:`gpreg.Results`; for one class against the rest, a dict of them by class.
    """

    _categorical = True
    results_: Results | dict[Any, Results]

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the formula. Rows of X and y pair by position."""
        frame, labels = self._training(X, y)
        check_classification_targets(labels)
        classes = np.unique(labels)
        if classes.size < 2:
            raise DataError(f"y holds only one class, {classes.tolist()[0]!r}.")
        formula, response = self._read_formula(frame, labels)
        if not response.family.categorical:
            name = response.expression.label
            right = formula.split("~", name.count("~") + 1)[-1]
            formula = f"{'nominal' if classes.size > 2 else 'binary'}({quote(name)}) ~{right}"
            response = parse(formula, self.context).response
        if response.family.per_level and not response.family.unordered:
            if narwhals.dependencies.is_into_series(y):  # an ordered categorical keeps its order
                column = narwhals.from_native(y, series_only=True).alias("y").to_frame()
                labels = DataSource(column.to_native()).to_pandas()["y"].array
            self.results_ = self._fit(formula, frame, response, labels)
        elif classes.size == 2 or response.family.unordered:
            self.results_ = self._fit(formula, frame, response, labels)
        else:
            self.results_ = {
                label: self._fit(formula, frame, response, labels == label)
                for label in classes.tolist()
            }
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> Floats:
        """The predictive probability of each of `classes_`, as rows × classes."""
        check_is_fitted(self, "results_")
        frame = self._frame(X, reset=False)
        if isinstance(self.results_, dict):
            table = np.hstack([_probabilities(r, frame, [True]) for r in self.results_.values()])
        else:
            table = _probabilities(self.results_, frame, self.classes_.tolist())
        return table / table.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> Any:
        """The likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


def _probabilities(results: Results, frame: pd.DataFrame, labels: list[Any]) -> Floats:
    levels = results.posterior.design.response.levels
    table = _without_gaps(results.get_prediction(frame).probabilities)
    return table[:, [levels.index(label) for label in labels]]


def _without_gaps(predicted: Any) -> Floats:
    """As an array. A NaN would pass for a class, or spoil a score far from its cause."""
    values = np.array(predicted, dtype=float)
    if (rows := np.unique(np.nonzero(np.isnan(values))[0])).size:
        raise DataError(
            f"Cannot predict {rows.size} row(s) of X, the first at position {rows[0]}: they hold "
            "NaN in a column that the model does not impute. Fill those in, or write mi(x) in "
            "the formula for a column x that may be missing."
        )
    return values
