"""Finding the data to draw in a result, and refusing what a plot would misrepresent."""

import xarray as xr

from fastq import stats
from fastq.checks import unknown
from fastq.request.variables import VARIABLES
from fastq.stats import meaning

Result = xr.Dataset | xr.DataArray
CENTRES = ("mean", "difference")  # the statistics that `low` and `high` are about
ROUNDING = 1e-6


def find(result: Result, variable: str | None, default: str | None = None) -> xr.DataArray:
    """The variable for every seed, or else its mean over seeds; or a statistic of a summary."""
    if isinstance(result, xr.Dataset):
        data = _variable(result, variable or default)
    elif variable is None or result.name in (variable, f"{variable}_mean"):
        data = result
    elif "statistic" in result.dims:
        data = _statistic(result, variable)
    else:
        raise ValueError(f"this array is {result.name or 'unnamed'}, not {variable}; leave the name out")
    meaning.check_meaning(data)
    if data.dtype != bool:
        return data
    # xarray hands a variable's title and units on to a question about it, such as `regret > 1`.
    inherited = title_of(data) in (each.long_name for each in VARIABLES.values() if each.dtype != "bool")
    title = f"{title_of(data)}, condition met" if inherited else title_of(data)
    return data.assign_attrs(units="1", long_name=title)


def find_by_seed(result: Result, variable: str | None) -> xr.DataArray:
    data = find(result, variable)
    if "seed" not in (*data.dims, *data.coords) or meaning.is_reduced(data):
        raise ValueError(f"{data.name} has no seeds; this plot needs it in record=, not only in reduce=")
    return data if "seed" in data.dims else data.expand_dims("seed")


def find_estimates(result: Result, variable: str | None) -> xr.Dataset:
    """`value` for each cell, with `low` and `high` and, for a censored time, `found`, if they are known."""
    if isinstance(result, xr.DataArray) and "statistic" in result.dims:
        summary, statistic = result, None if variable == result.name else variable
    else:
        summary, statistic = find(result, variable), None
    if "seed" in summary.dims:
        summary = stats.summarize(summary)
    if "statistic" not in summary.dims:
        estimates = xr.Dataset({"value": summary.assign_attrs(long_name=title_of(summary))})
        if meaning.is_censored(summary) and meaning.is_reduced(summary):
            estimates[stats.FOUND] = _share_found(result, str(summary.name))
        return estimates
    names = summary.statistic.values.tolist()
    statistic = statistic or next((name for name in CENTRES if name in names), None)
    value = _statistic(summary, statistic)
    beside = ["low", "high", stats.FOUND] if statistic in CENTRES else [stats.FOUND]
    others = {name: summary.sel(statistic=name, drop=True) for name in beside if name in names}
    return xr.Dataset({"value": value.drop_vars("statistic"), **others}, attrs={"statistic": statistic})


def title_of(data: xr.DataArray) -> str:
    return str(data.attrs.get("long_name", data.name or ""))


def is_a_share(value: xr.DataArray) -> bool:
    """A share or a difference of shares. xarray keeps the units through any other arithmetic too."""
    return (value.attrs.get("units") == "1" or value.dtype == bool) and not (abs(value) > 1 + ROUNDING).any()


def _variable(result: xr.Dataset, variable: str | None) -> xr.DataArray:
    if variable is None:
        raise ValueError(f"name the variable to draw: one of {', '.join(map(str, result.data_vars))}")
    for name in (variable, f"{variable}_mean"):
        if name in result:
            if meaning.is_of_other_seeds(result, name):
                raise ValueError(
                    f"{name} was reduced before these seeds were selected or joined, so it is not "
                    f"their mean; put {variable} in record=, or reduce them in a call of their own"
                )
            meaning.check_no_gaps(result, name)
            return result[name]
    raise ValueError(
        f"{unknown('variable', variable, map(str, result.data_vars))} (record= sets what a result holds)"
    )


def _statistic(summary: xr.DataArray, name: str | None) -> xr.DataArray:
    if name not in summary.statistic.values:
        raise unknown("statistic", name, map(str, summary.statistic.values))
    data = summary.sel(statistic=name)
    # These are not in the variable's units.
    units = {"p_value": "", "effect_size": "", "n": "", "p_improvement": "1", stats.FOUND: "1"}
    title = title_of(summary) if name == "mean" else f"{title_of(summary)}, {name}".removeprefix(", ")
    return data.assign_attrs({"long_name": title} | ({"units": units[name]} if name in units else {}))


def _share_found(result: Result, name: str) -> xr.DataArray:
    share = meaning.share_found(result, name) if isinstance(result, xr.Dataset) else None
    if share is None:
        raise ValueError(
            f"{name} is over only the seeds that have a time, and nothing here says how many do; "
            "give the whole result, or run its request again if it lacks that share"
        )
    return share
