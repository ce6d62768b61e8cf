"""Fits, against grids and quadrature over a plain NumPy likelihood."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special, stats

import fastq
from fastq.fitting import compare_groups, fit, likelihood
from fastq.models import DeltaRule, FixedBias


def cohort(alphas, betas, trials=100, seed=0):
    """Simulated without fastq."""
    rng, q, rows = np.random.default_rng(seed), np.zeros((len(alphas), 2)), []
    everyone = np.arange(len(alphas))
    for trial in range(trials):
        choice = 1 * (rng.random(len(q)) < special.expit(betas * (q[:, 1] - q[:, 0])))
        outcome = np.where(rng.random(len(q)) < np.where(choice == trial // 20 % 2, 0.8, 0.2), 1, -1)
        q[everyone, choice] += alphas * (outcome - q[everyone, choice])
        rows.append(pd.DataFrame({"subjID": everyone, "choice": choice, "outcome": outcome}))
    return pd.concat(rows).sort_values("subjID", kind="stable").reset_index(drop=True)


def plain_likelihood(table, alpha, beta):
    alpha, beta = np.broadcast_arrays(alpha, beta)
    q, total = np.zeros((2, *alpha.shape)), 0
    for choice, outcome in zip(table.choice, table.outcome, strict=True):
        total = total + special.log_expit(beta * (q[choice] - q[1 - choice]))
        q[choice] += alpha * (outcome - q[choice])
    return total


TABLE = cohort(np.array([0.2, 0.5, 1.0, 0.35]), np.array([3.0, 1.5, 4.0, 2.0]))
EACH = [own for _, own in TABLE.groupby("subjID")]
ALPHAS, BETAS = np.linspace(0, 1, 201), np.linspace(0, 10, 201)


@pytest.fixture(scope="module")
def grids():
    """[subject, alpha, beta]"""
    return np.array([plain_likelihood(own, ALPHAS[:, None], BETAS) for own in EACH])


def test_maximum_likelihood_beats_a_grid_and_has_its_profile_intervals(grids):
    found = fit(DeltaRule(), TABLE, method="mle", bounds={"beta": (0, 10)})
    at_estimates = [plain_likelihood(*each) for each in zip(EACH, found.alpha, found.beta, strict=True)]
    np.testing.assert_allclose(found.log_likelihood, at_estimates, rtol=1e-12)
    assert (found.log_likelihood >= grids.max(axis=(1, 2))).all()
    inside = grids >= found.log_likelihood.values[:, None, None] - stats.chi2(1).ppf(0.95) / 2
    for name, axis, other in [("alpha", ALPHAS, 2), ("beta", BETAS, 1)]:
        kept = np.where(inside.any(axis=other), axis, np.nan)
        np.testing.assert_allclose(found[f"{name}_low"], np.nanmin(kept, axis=1), atol=1.2 * axis[1])
        np.testing.assert_allclose(found[f"{name}_high"], np.nanmax(kept, axis=1), atol=1.2 * axis[1])
    np.testing.assert_allclose(found.aic, 4 - 2 * found.log_likelihood)
    np.testing.assert_allclose(found.bic, 2 * np.log(100) - 2 * found.log_likelihood)


def test_a_given_prior_has_its_mode_and_evidence_on_the_parameters_own_scale(grids):
    priors = {"alpha": stats.beta(2, 3), "beta": stats.gamma(3, scale=3)}
    found = fit(DeltaRule(), TABLE, method="map", priors=priors, bounds={"beta": (None, 10)})
    cut = np.log(priors["beta"].cdf(10))
    joint = grids + priors["alpha"].logpdf(ALPHAS)[:, None] + priors["beta"].logpdf(BETAS) - cut
    np.testing.assert_allclose(found.log_joint - joint.max(axis=(1, 2)), 0.005, atol=0.005)
    evidence = special.logsumexp(joint, axis=(1, 2)) + np.log(ALPHAS[1] * BETAS[1])
    np.testing.assert_allclose(found.log_evidence, evidence, atol=0.05)
    shares = special.softmax(joint, axis=(1, 2)).sum(axis=2).cumsum(axis=1)
    np.testing.assert_allclose(found.alpha_low, ALPHAS[(shares < 0.025).sum(axis=1)], atol=0.015)
    np.testing.assert_allclose(found.alpha_high, ALPHAS[(shares < 0.975).sum(axis=1)], atol=0.015)


def test_the_default_prior_has_its_mode_on_the_logit_and_the_log():
    found, x = fit(DeltaRule(), EACH[0], method="map").squeeze("subject"), np.linspace(-3, 3, 301)
    prior = stats.norm(0, 2.5).logpdf(x)
    joint = plain_likelihood(EACH[0], special.expit(x)[:, None], np.exp(x)) + prior[:, None] + prior
    assert 0 <= found.log_joint - joint.max() < 0.005


def test_a_hierarchical_fit_matches_quadrature():
    rng, x = np.random.default_rng(1), np.linspace(-12, 12, 601)
    table = cohort(special.expit(rng.normal(-1, 0.8, 12)), 2.0, trials=60)
    found = fit(DeltaRule(beta=2), table, free="alpha").squeeze(["parameter", "population"])

    likelihoods = np.exp([plain_likelihood(own, special.expit(x), 2.0) for _, own in table.groupby("subjID")])
    means, log_sds = np.meshgrid(np.linspace(-3, 1, 101), np.linspace(-3, 2, 61), indexing="ij")
    group = stats.norm(means[..., None], np.exp(log_sds)[..., None]).pdf(x) * (x[1] - x[0])
    each = group @ likelihoods.T
    posterior = each.prod(axis=-1) * stats.norm(0, 2.5).pdf(means) * stats.norm(np.log(0.75), 1).pdf(log_sds)
    posterior /= posterior.sum()

    def quantiles(values, weights):
        return np.interp([0.025, 0.5, 0.975], (weights.cumsum() - weights / 2) / weights.sum(), values)

    centre = special.logit([found.centre_low, found.centre, found.centre_high])
    np.testing.assert_allclose(centre, quantiles(means[:, 0], posterior.sum(axis=1)), atol=0.07)
    assert np.log(found.spread) == pytest.approx(quantiles(log_sds[0], posterior.sum(axis=0))[1], abs=0.07)
    cavities = posterior[..., None] / each
    np.testing.assert_allclose(found.log_evidence, -np.log(cavities.sum(axis=(0, 1))), atol=0.12)
    subjects = np.einsum("msi,msx->ix", cavities, group) * likelihoods
    expected = special.expit([quantiles(x, own) for own in subjects]).T
    np.testing.assert_allclose([found.alpha_low, found.alpha, found.alpha_high], expected, atol=0.05)


def test_groups_differ_where_they_were_made_to(tmp_path):
    rng, is_patient = np.random.default_rng(2), np.arange(40) % 2 == 1
    table = cohort(special.expit(rng.normal(-1 + 2 * is_patient, 0.5)), np.exp(rng.normal(0.8, 0.3, 40)))
    table["group"] = np.where(is_patient, "patient", "control")[table.subjID]
    found = fit(DeltaRule(), table)
    difference = compare_groups(found).sel(pair="patient - control")
    assert difference.differs.values.tolist() == [True, False]
    assert difference.low[0] < special.expit(1) - special.expit(-1) < difference.high[0]
    assert found.alpha[is_patient].min() > found.alpha[~is_patient].median()
    found.to_netcdf(tmp_path / "fit.nc")
    xr.testing.assert_equal(compare_groups(xr.load_dataset(tmp_path / "fit.nc")), compare_groups(found))
    with pytest.raises(ValueError, match="two groups or more"):
        compare_groups(fit(DeltaRule(), table[table.subjID < 3], by=False))
    with pytest.raises(ValueError, match="this is a selection"):
        compare_groups(found.isel(subject=slice(1, None)))
    with pytest.raises(ValueError, match="the group 'typo' has only the subjects 1,"):
        fit(DeltaRule(), table.assign(group=table.group.where(table.subjID != 1, "typo")), by="Group")
    np.testing.assert_allclose(
        likelihood(DeltaRule(), table, sweep=found).log_likelihood, found.log_likelihood
    )


def test_a_spread_that_the_choices_cannot_tell_does_not_collapse():
    class Faint(DeltaRule):
        faint = fastq.Parameter(0.5, low=0, high=1)

        def rate(self, step, delta):
            return self.alpha * (1 - 1e-4 * self.faint)

    found = fit(Faint(), cohort(np.full(16, 0.4), 2.0, trials=40)).sel(parameter="faint").squeeze()
    assert 0.5 < found.spread < 1.1  # the prior's median is 0.75
    assert found.centre_low < 0.03 and found.centre_high > 0.97 and not found.trusted.any()


@pytest.mark.parametrize("method", ["mle", "map", "hierarchical"])
def test_the_result_depends_on_the_seed_and_not_on_the_threads(method, capsys):
    table = cohort(np.linspace(0.1, 0.9, 34), 2.0, trials=30)
    one, three = (fit(DeltaRule(), table, method=method, threads=count) for count in (1, 3))
    xr.testing.assert_identical(one, three)
    assert not capsys.readouterr().err
    other = fit(DeltaRule(), table[table.subjID == 7], method=method, seed=1, progress=True)
    assert other.alpha_low != one.alpha_low[7] and "100%" in capsys.readouterr().err
    if method != "hierarchical":
        alone = fit(DeltaRule(), table[table.subjID == 7], method=method)
        xr.testing.assert_allclose(alone, one.sel(subject=[7]), rtol=1e-9)


def test_estimates_on_a_bound_or_from_no_information_are_flagged():
    wins = np.resize([1, 1, -1, 1, -1], 60)
    stays = np.append(0, np.cumsum(wins < 0)[:-1] % 2)  # win, stay; lose, shift
    tables = {
        "certain": {"choice": stays, "outcome": wins},
        "contrary": {"choice": np.arange(60) % 2, "outcome": 1.0 * (np.arange(60) >= 0)},
        "ordinary": EACH[0][["choice", "outcome"]],
    }
    table = pd.concat(pd.DataFrame(each).assign(subjID=name) for name, each in tables.items())
    found = fit(DeltaRule(), table, method="mle")
    certain, contrary, ordinary = (found.sel(subject=name) for name in tables)
    assert certain.beta_high == np.inf and not certain.trusted.sel(parameter="beta")
    assert "no better than guessing" in contrary.warning.item() and not contrary.trusted.any()
    assert ordinary.trusted.all() and ordinary.warning == ""
    capped = fit(DeltaRule(), EACH[0], method="mle", bounds={"beta": (0, 1)}).squeeze("subject")
    assert capped.beta == 1 and capped.at_bound.values.tolist() == [False, True]
    assert capped.warning == "beta is on its upper bound"


def test_a_narrow_posterior_is_found_from_a_wide_prior():
    table = cohort(np.array([0.2, 0.5]), 2.0, trials=5000)
    best, posterior = (fit(DeltaRule(), table, method=method) for method in ("mle", "map"))
    xr.testing.assert_allclose(
        posterior[["beta_low", "beta_high"]], best[["beta_low", "beta_high"]], atol=0.02
    )
    assert posterior.trusted.all()


def test_a_peak_at_the_end_of_a_ridge_is_not_trusted():
    """Choices that follow each arm's total reward are fitted best as α falls and β grows."""
    found = fit(DeltaRule(), cohort(np.full(8, 1e-6), 2e5), method="mle")
    on_ridge = found.isel(subject=found.alpha < 1e-5)
    assert on_ridge.sizes["subject"] and not on_ridge.trusted.any() and (on_ridge.beta_high == np.inf).all()


def test_a_likelihood_with_steps_is_searched_as_well_as_by_a_fine_grid():
    model, table = fastq.models.TD(), cohort(np.full(8, 0.4), 3.0, trials=120)
    grid = {"alpha": np.linspace(0.003, 0.999, 200), "initial_q": np.linspace(-3.01, 3.02, 200)}
    best = likelihood(model, table, sweep=grid).log_likelihood.max(list(grid))
    found = fit(model, table, free=list(grid), method="mle")
    assert (found.log_likelihood >= best - 1e-9).all()


def test_searches_that_disagree_are_reported():
    class Rugged(DeltaRule):
        def rate(self, step, delta):
            return 1e5 * self.alpha % 1 * (1e3 * self.alpha % 1) + 1e-3 * self.beta % 1

    found = fit(Rugged(), EACH[0][:40], method="mle")
    assert "independent searches disagree" in found.warning.item() and not found.trusted.any()


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_maximum_likelihood_does_not_depend_on_the_units_of_reward(unit):
    usual, scaled = (
        fit(DeltaRule(), TABLE.assign(outcome=TABLE.outcome * u), method="mle") for u in (1, unit)
    )
    np.testing.assert_allclose(scaled.log_likelihood, usual.log_likelihood, atol=1e-6)
    np.testing.assert_allclose(scaled.beta_low * unit, usual.beta_low, rtol=0.01)


def test_a_surge_is_fitted_and_what_has_no_effect_is_held():
    model = fastq.models.TD(exploration_strategy="boltzmann", temperature=3, initial_dopamine_surge=2)
    world = fastq.worlds.bandit([0.5, 0.9], drug_arms=[0])
    config = fastq.Config(model=model, world=world, num_trials=400)
    table = fastq.trials(fastq.simulate(config, seeds=40, record="step_*"))
    found = fit(config.model, table, free=["initial_dopamine_surge", "gamma"])
    assert found.held.values.tolist() == [False, True] and (found.gamma == 0.9).all()
    assert 1 < found.centre_low[0, 0] < 2 < found.centre_high[0, 0] < 3
    assert "gamma: no effect" in found.warning[0].item()
    np.testing.assert_allclose(found.aic, 2 - 2 * found.log_likelihood)


def test_a_follower_is_free_only_if_it_is_set_or_named():
    class Following(DeltaRule):
        other = fastq.Parameter(DeltaRule.alpha, low=0, high=1)
        learns = fastq.Parameter(True)

        def rate(self, step, delta):
            return self.learns * (self.other if delta < 0 else self.alpha)

    tied, plain = (fit(each, TABLE, method="mle") for each in (Following, DeltaRule))
    np.testing.assert_allclose(tied.log_likelihood, plain.log_likelihood)
    untied = fit(Following(other=0.1), TABLE, method="mle")
    assert untied.parameter.values.tolist() == ["alpha", "beta", "other"]
    assert (untied.log_likelihood > tied.log_likelihood - 1e-6).all()
    with pytest.raises(ValueError, match="learns: is no number"):
        fit(Following, TABLE, free=["learns"])


@pytest.mark.parametrize("method", ["mle", "map", "hierarchical"])
def test_a_model_with_nothing_free_has_its_likelihood_as_its_evidence(method):
    found = fit(FixedBias(), TABLE, free=[], method=method)
    np.testing.assert_allclose(found.log_evidence, likelihood(FixedBias(), TABLE).log_likelihood)


def test_values_at_which_a_model_fails_are_ruled_out_and_reported():
    class Fragile(DeltaRule):
        limit = fastq.Parameter(0.4)

        def learn(self, step):
            if self.alpha > self.limit:
                raise ValueError("too fast")
            return super().learn(step)

    found = fit(Fragile(), TABLE, free=["alpha", "beta"], method="mle")
    assert (found.alpha <= 0.4).all() and all("too fast" in each for each in found.warning.values)
    assert found.trusted[0].all() and not found.trusted[2].any()
    with pytest.raises(fastq.ModelError, match="too fast"):
        fit(Fragile(limit=-1), TABLE, free=["alpha", "beta"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "mcmc"}, "unknown method"),
        ({"free": ["alhpa"]}, "did you mean 'alpha'"),
        ({"free": "alpha", "bounds": {"beta": (0, 1)}}, "is not free"),
        ({"bounds": {"alpha": (0, 2)}}, "only from 0 to 1"),
        ({"bounds": {"alpha": (0.5, 0.5)}}, "a low below its high"),
        ({"bounds": {"alpha": 1}}, r"needs \(low, high\)"),
        ({"priors": {"alpha": stats.beta}}, "needs a continuous SciPy distribution"),
        ({"priors": {"alpha": stats.uniform(2, 1)}}, "gives no chance"),
        ({"priors": {"alpha": stats.beta(2, 2)}, "method": "mle"}, "would do nothing"),
        ({"by": "site"}, "constant within each subject"),
        ({"seed": True}, "seed: must be a whole number"),
        ({"confidence": 95}, "between 0 and 1"),
        ({"model": fastq.models.TD(exploration_strategy="greedy")}, "gives no chance to some choice"),
    ],
)
def test_a_bad_request_names_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(**{"model": DeltaRule(), "data": TABLE} | arguments)
