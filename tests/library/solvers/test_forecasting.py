"""The forecasters of many series, against statsmodels, CVXPY and series whose future is known."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from statsmodels.tsa.holtwinters import ExponentialSmoothing
from statsmodels.tsa.statespace.structural import UnobservedComponents

from jointfit.solvers.forecasting import lags
from jointfit.solvers.forecasting.grid import Grid
from jointfit.solvers.forecasting.lags import Lags, huber_ridge, inputs_at, rolling_mean
from jointfit.solvers.forecasting.smoothing import Smoothing, States, Theta, run_filter


def grid_of(values, period=1):
    values = np.atleast_2d(values)
    return Grid(np.nan_to_num(values), 1.0 * ~np.isnan(values), period)


def filtered(grid, parameters, slope=0.0):
    states = States(*np.zeros((3, *grid.values.T.shape)))
    likelihood = run_filter(grid, np.array(parameters)[:, None], np.array([slope]), states)
    return States(*(state[:, 0] for state in states)), likelihood[0]


def next_steps(forecaster, grid, horizon):
    n_tasks, n_steps = grid.values.shape
    task, ahead = np.divmod(np.arange(n_tasks * horizon), horizon)
    origin = np.full(len(task), n_steps - 1)
    return forecaster.forecast(grid, task, origin, ahead + 1).reshape(n_tasks, horizon)


def test_the_filter_settles_into_damped_holt_winters():
    rng, (alpha, beta, phi, gamma) = np.random.default_rng(0), (0.4, 0.2, 0.9, 0.3)
    y = rng.normal(0.1, 1, 120).cumsum() + np.tile([3, 0, -1, -2], 30)
    ours, _ = filtered(grid_of(y, 4), [alpha, beta, phi, 1, gamma])
    theirs = ExponentialSmoothing(
        y[60:],
        trend="add",
        damped_trend=True,
        seasonal="add",
        seasonal_periods=4,
        initialization_method="known",
        initial_level=ours.level[59],
        initial_trend=ours.slope[59],
        initial_seasonal=ours.season[56:60],
    ).fit(alpha, beta, gamma * (1 - alpha), phi, optimized=False)
    for state, expected in zip(ours, (theirs.level, theirs.trend, theirs.season), strict=True):
        np.testing.assert_allclose(state[60:], expected, atol=1e-8)


def test_across_gaps_it_is_the_kalman_filter_of_a_local_level():
    y = np.random.default_rng(1).normal(size=40).cumsum()
    y[[0, 1, 7, 20, 21, 22, 23]] = np.nan
    model, known = UnobservedComponents(y[2:], "llevel", use_exact_diffuse=True), ~np.isnan(y[3:])
    differences = []
    for alpha in (0.2, 0.7):
        ours, likelihood = filtered(grid_of(y), [alpha, 0, 1, 0, 0])
        theirs = model.filter([1 - alpha, alpha**2])
        np.testing.assert_allclose(ours.level[2:], theirs.filtered_state[0], atol=1e-8)
        errors, variances = theirs.forecasts_error[0, 1:], theirs.forecasts_error_cov[0, 0, 1:]
        squares, logs = (errors**2 / variances)[known].sum(), np.log(variances[known]).sum()
        differences.append(likelihood + (known.sum() * np.log(squares) + logs) / 2)
    np.testing.assert_allclose(differences, 0, atol=1e-6)


def test_theta_goes_on_at_half_the_slope_and_smoothing_at_all_of_it():
    grid = grid_of(10 + 2.0 * np.arange(30))
    for kind, slope in ((Theta, 1), (Smoothing, 2)):
        found = next_steps(kind.fit(grid, 4, 0), grid, 4)[0]
        np.testing.assert_allclose(found, 68 + slope * np.arange(1, 5), rtol=1e-3)


def test_a_series_of_two_values_takes_the_slope_of_the_others():
    values = np.arange(30.0) + np.random.default_rng(2).normal(0, 0.5, (20, 30))
    values[0, :-2], values[0, -2:] = np.nan, 5
    grid = grid_of(values)
    assert np.diff(next_steps(Smoothing.fit(grid, 4, 0), grid, 4)[0]).min() > 0.8
    assert np.diff(next_steps(Smoothing(), grid, 4)[0]).max() < 1e-9


def test_rolling_means_equal_those_of_pandas():
    values = np.random.default_rng(3).normal(size=(3, 50))
    values[:, :2] = values[1, 10:30] = np.nan
    grid = grid_of(values)
    expected = pd.DataFrame(values.T).ewm(alpha=0.3).mean().fillna(0).T
    np.testing.assert_allclose(rolling_mean(grid.values, grid.weights, 0.3), expected)


def test_the_robust_ridge_minimises_hubers_loss(monkeypatch):
    monkeypatch.setattr(lags, "_REWEIGHTINGS", 300)
    rng = np.random.default_rng(4)
    X, weights = rng.normal(size=(80, 5)), rng.uniform(0.5, 2, 80)
    y, w = X @ rng.normal(size=5) + rng.standard_t(1.5, 80), cp.Variable(5)
    loss = weights @ cp.huber(y - X @ w, 0.3) / (2 * 0.3)
    cp.Problem(cp.Minimize(loss + 5 / 2 * cp.sum_squares(w))).solve()
    np.testing.assert_allclose(huber_ridge(X, y, weights, np.full(80, 0.3), 5), w.value, atol=1e-4)


@pytest.mark.parametrize("period", [1, 4])
def test_no_input_depends_on_a_value_after_its_origin(period):
    rng = np.random.default_rng(5)
    values = np.where(rng.random((6, 40)) < 0.1, np.nan, rng.normal(size=(6, 40)).cumsum(axis=1))
    task, ahead = np.divmod(np.arange(6 * 9), 9)
    for origin in (0, 1, 2, 5, 20):
        changed, example = values.copy(), (task, np.full(len(task), origin), ahead + 1)
        changed[:, origin + 1 :] = rng.normal(50, 20, (6, 39 - origin))
        before, after = (inputs_at(grid_of(some, period), *example) for some in (values, changed))
        for one, other in zip(before, after, strict=True):
            np.testing.assert_array_equal(one, other)


def test_lags_learn_from_all_series_what_none_shows_alone():
    """Each value overshoots the one before, which no smoothing can follow."""
    rng, values = np.random.default_rng(6), np.zeros((300, 15))
    for t in range(1, 15):
        values[:, t] = -0.8 * values[:, t - 1] + rng.normal(size=300)
    values += rng.normal(20, 5, (300, 1))
    grid = grid_of(values[:, :-1])
    fitted = Lags.restore(*Lags.fit(grid, 1, 0).dump())
    ours, smoothed = (
        np.std(next_steps(forecaster, grid, 1)[:, 0] - values[:, -1])
        for forecaster in (fitted, Smoothing.fit(grid, 1, 0))
    )
    assert ours < 1.15 < 1.5 < smoothed


@pytest.mark.parametrize("kind", [Smoothing, Theta, Lags])
@pytest.mark.parametrize("n_steps", [1, 2, 3, 30])
def test_a_constant_series_stays_so_however_short(kind, n_steps):
    grid = grid_of(np.full((2, n_steps), 3.0), period=4)
    np.testing.assert_allclose(next_steps(kind.fit(grid, 6, 0), grid, 6), 3, rtol=1e-6)
