"""All that `fastq fit` works out, and its tables."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from fastq.fitting import stepwise
from fastq.fitting.choices import Choices
from fastq.fitting.comparison import compare_models
from fastq.fitting.estimation import fit
from fastq.fitting.groups import compare_groups
from fastq.fitting.prediction import predictive_check
from fastq.fitting.recovery import share_out
from fastq.models.model import Model
from fastq.plot.fits import groups_in

SCORES = ["log_likelihood", "log_evidence", "aic", "bic"]
DIFFERENCES = ["first", "second", "parameter", "difference", "low", "high", "chance", "differs"]


@dataclass(frozen=True)
class Fitted:
    """One model's part. Each method gives its rows of a table."""

    model: Model
    choices: Choices
    fit: xr.Dataset
    check: xr.Dataset

    @property
    def free(self) -> list[str]:
        """Without those that have no effect, of which the warnings tell."""
        return self.fit["parameter"].values[~self.fit["held"].values].tolist()

    def subjects(self) -> pd.DataFrame:
        labels = [name for name, each in self.fit.coords.items() if each.dims == ("subject",)]
        estimates = [name + end for name in self.free for end in ("", "_low", "_high")]
        columns = [*dict.fromkeys(["subject", *labels]), "num_choices", *SCORES, "warning", *estimates]
        return pd.DataFrame({name: self.fit[name].values for name in columns})

    def groups(self) -> pd.DataFrame:
        """The centres of a hierarchical fit, or else the quartiles of the subjects' estimates."""
        fit = self.fit.sel(parameter=self.free)
        if "centre" in fit:
            table = fit[["centre", "centre_low", "centre_high", "spread"]].to_dataframe(
                ["population", "parameter"]
            )
            return table.reset_index().rename(columns={"population": "group"})
        groups = groups_in(fit)
        rows = [
            (group, name, *np.quantile(fit[name].values[groups == group], [0.5, 0.25, 0.75]))
            for group in np.unique(groups).tolist()
            for name in self.free
        ]
        return pd.DataFrame(
            rows, columns=["group", "parameter", "median", "lower_quartile", "upper_quartile"]
        )

    def differences(self) -> pd.DataFrame:
        if self.fit.sizes.get("population", 0) < 2:
            return pd.DataFrame(columns=DIFFERENCES)
        found = compare_groups(self.fit, self.free, confidence=self.fit.attrs["confidence"])
        return found.to_dataframe(["parameter", "pair"]).reset_index()[DIFFERENCES]

    def predictions(self) -> pd.DataFrame:
        check = self.check.assign_coords(action=self.check["action"].astype(str))
        parts = {
            name: shares.to_dataset("statistic").to_dataframe().reset_index()
            for name, shares in check.items()
        }
        table = pd.concat(parts, names=["share_of"]).reset_index("share_of")
        return table[["share_of", "group", "trial", "action", "after", *check["statistic"].values]]

    def steps(self) -> pd.DataFrame:
        """Each step at the subject's estimates."""
        choices, steps = self.choices, self.choices.steps
        columns = {
            "subject": choices.subjects["subject"].values[choices.owners],
            "row": steps["row"],
            "trial": steps["table_trial"],
            "state": np.array(choices.states, object)[steps["state"]],
            "action": np.array(choices.actions, object)[steps["action"]],
            "reward": steps["reward"],
        }
        estimates = {name: self.fit[name].values for name in self.fit["parameter"].values.tolist()}
        return pd.DataFrame(columns | stepwise.along_the_path(self.model, choices, estimates))

    def totals(self) -> pd.DataFrame:
        sums = {name: self.fit[name].sum().item() for name in SCORES}
        return pd.DataFrame([{"parameters": len(self.free)} | sums])


TABLES: dict[str, Callable[[Fitted], pd.DataFrame]] = {
    "models": Fitted.totals,
    "groups": Fitted.groups,
    "differences": Fitted.differences,
    "subjects": Fitted.subjects,
    "predictions": Fitted.predictions,
    "steps": Fitted.steps,
}


@dataclass(frozen=True)
class Analysis:
    choices: Choices
    models: dict[str, Fitted]
    comparison: xr.Dataset | None

    @classmethod
    def of(cls, models: Mapping[str, tuple[Model, list[str]]], choices: Choices, **options: Any) -> Self:
        """Each model comes with its free parameters, and the options are those of `fit`."""
        fitted, own_options = {}, share_out(options, [free for _, free in models.values()])
        for (name, (model, free)), own in zip(models.items(), own_options, strict=True):
            found = fit(model, choices, free=free, **own)
            check = predictive_check(
                model, choices, found, seed=found.attrs["seed"], threads=own.get("threads")
            )
            fitted[name] = Fitted(model, choices, found, check)
        fits = {name: each.fit for name, each in fitted.items()}
        comparison = compare_models(fits, confidence=found.attrs["confidence"]) if len(fits) > 1 else None
        return cls(choices, fitted, comparison)

    def table(self, name: str) -> pd.DataFrame:
        """One of `TABLES`, with the rows of each model in turn."""
        parts = {model: TABLES[name](each) for model, each in self.models.items()}
        parts = {model: part.rename(columns={"model": "data_model"}) for model, part in parts.items()}
        table = pd.concat(parts, names=["model"]).reset_index("model").reset_index(drop=True)
        if name == "models" and self.comparison is not None:
            by_model = self.comparison.drop_dims("subject").drop_vars("count")
            table = table.join(by_model.to_dataframe(), on="model")
        if name == "subjects" and self.comparison is not None:
            posterior = self.comparison.posterior.transpose("model", "subject").values.ravel()
            table.insert(list(table).index("warning"), "chance_of_model", posterior)
        return table
