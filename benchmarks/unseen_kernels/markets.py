"""Kernels from finance and machine learning."""

import math

import numpy as np
from kernels import Case
from numba import njit


@njit
def worst_drawdowns(nav):
    """The largest fall from a peak, for each fund."""
    n_days, n_funds = nav.shape
    peak = nav[0].copy()
    worst = np.zeros(n_funds)
    for fund in range(n_funds):
        for day in range(n_days):
            peak[fund] = max(peak[fund], nav[day, fund])
            worst[fund] = max(worst[fund], peak[fund] - nav[day, fund])
    return worst


@njit
def worst_drawdowns_fixed(nav):
    n_days, n_funds = nav.shape
    peak = nav[0].copy()
    worst = np.zeros(n_funds)
    for day in range(n_days):
        for fund in range(n_funds):
            peak[fund] = max(peak[fund], nav[day, fund])
            worst[fund] = max(worst[fund], peak[fund] - nav[day, fund])
    return worst


def fund_history():
    steps = np.random.default_rng(1).normal(0, 0.01, (1260, 640))
    return (100 * np.exp(steps.cumsum(axis=0)),)


@njit
def portfolio_variances(weights, cov):
    """The variance of each candidate portfolio."""
    n = cov.shape[0]
    risk = np.zeros(len(weights))
    for p in range(len(weights)):
        w = weights[p]
        for a in range(n):
            marginal = 0.0
            for b in range(n):
                marginal += cov[a, b] * w[b]
            risk[p] += w[a] * marginal
    return risk


portfolio_variances_fixed = njit(fastmath={"reassoc"})(portfolio_variances.py_func)


def candidate_portfolios():
    rng = np.random.default_rng(2)
    loadings = rng.random((224, 8))
    return rng.dirichlet(np.ones(224), 80), loadings @ loadings.T


@njit
def present_values(cashflows, yields):
    """Discount each bond's yearly payments at its own yield."""
    pv = np.empty(yields.size)
    for bond, y in enumerate(yields):
        value = 0.0
        for year in range(cashflows.shape[1]):
            value += cashflows[bond, year] / (1.0 + y) ** (year + 0.5)
        pv[bond] = value
    return pv


@njit
def present_values_fixed(cashflows, yields):
    pv = np.empty(yields.size)
    for bond, y in enumerate(yields):
        value = 0.0
        step = 1.0 / (1.0 + y)
        discount = math.sqrt(step)
        for year in range(cashflows.shape[1]):
            value += cashflows[bond, year] * discount
            discount *= step
        pv[bond] = value
    return pv


def bond_book():
    rng = np.random.default_rng(3)
    return rng.uniform(1, 8, (5000, 30)), rng.uniform(0.01, 0.09, 5000)


@njit
def traded_by_account(accounts, quantities, n_accounts):
    """Each account's position after each of its fills."""
    position = {}
    after = np.empty(accounts.size, np.int64)
    for t in range(accounts.size):
        who = accounts[t]
        if who in position:
            position[who] += quantities[t]
        else:
            position[who] = quantities[t]
        after[t] = position[who]
    return after


@njit
def traded_by_account_fixed(accounts, quantities, n_accounts):
    position = np.zeros(n_accounts, np.int64)
    after = np.empty(accounts.size, np.int64)
    for t in range(accounts.size):
        who = accounts[t]
        position[who] += quantities[t]
        after[t] = position[who]
    return after


def fills():
    rng = np.random.default_rng(4)
    return rng.integers(0, 3000, 70_000), rng.integers(-500, 500, 70_000), 3000


@njit
def train_perceptron(X, y, rate, epochs):
    """Fit a linear classifier, one sample at a time."""
    w = np.zeros(X.shape[1])
    for _ in range(epochs):
        for i in range(X.shape[0]):
            if y[i] * np.sum(w * X[i]) < 1.0:
                w += rate * y[i] * X[i]
    return w


@njit
def train_perceptron_fixed(X, y, rate, epochs):
    w = np.zeros(X.shape[1])
    for _ in range(epochs):
        for i in range(X.shape[0]):
            score = 0.0
            for k in range(w.size):
                score += w[k] * X[i, k]
            if y[i] * score < 1.0:
                for k in range(w.size):
                    w[k] += rate * y[i] * X[i, k]
    return w


def labelled_samples():
    rng = np.random.default_rng(5)
    X = rng.normal(size=(4000, 6))
    return X, np.sign(X[:, 0] - X[:, 3] + rng.normal(size=4000)), 0.01, 10


@njit
def standardise(batch, mean, spread, out):
    """Centre and scale each feature."""
    for row in range(batch.shape[0]):
        for col in range(batch.shape[1]):
            out[row, col] = (batch[row, col] - mean[col]) / spread[col]


@njit
def standardise_folds(batch, means, spreads, out):
    """Standardise the batch with the statistics of each fold, and keep the last value."""
    probe = np.empty(len(means), np.float32)
    for fold in range(len(means)):
        standardise(batch, means[fold], spreads[fold], out)
        probe[fold] = out[-1, -1]
    return probe


standardise_fixed = njit(error_model="numpy")(standardise.py_func)


@njit
def standardise_folds_fixed(batch, means, spreads, out):
    probe = np.empty(len(means), np.float32)
    for fold in range(len(means)):
        standardise_fixed(batch, means[fold], spreads[fold], out)
        probe[fold] = out[-1, -1]
    return probe


def fold_statistics():
    rng = np.random.default_rng(6)
    batch = rng.random((128, 384), np.float32)
    means, spreads = rng.random((2, 50, 384), np.float32)
    return batch, means, spreads + np.float32(0.5), np.empty_like(batch)


@njit
def manhattan(u, v):
    d = np.float32(0)
    for k in range(len(u)):
        d += abs(u[k] - v[k])
    return d


@njit
def nearest_prototype(embeddings, prototypes):
    """The index of the closest prototype to each embedding."""
    labels = np.empty(len(embeddings), np.int32)
    for i in range(len(embeddings)):
        best = np.inf
        for c in range(len(prototypes)):
            d = manhattan(embeddings[i], prototypes[c])
            if d < best:
                best = d
                labels[i] = c
    return labels


manhattan_fixed = njit(fastmath={"reassoc"})(manhattan.py_func)


@njit
def nearest_prototype_fixed(embeddings, prototypes):
    labels = np.empty(len(embeddings), np.int32)
    for i in range(len(embeddings)):
        best = np.inf
        for c in range(len(prototypes)):
            d = manhattan_fixed(embeddings[i], prototypes[c])
            if d < best:
                best = d
                labels[i] = c
    return labels


def embeddings_and_prototypes():
    rng = np.random.default_rng(7)
    return rng.random((300, 512), np.float32), rng.random((24, 512), np.float32)


@njit("float32[:, :](float32[:, :], float32[:, :])")
def dense_layer(inputs, weights):
    """Multiply a batch by a layer's weights."""
    out = np.zeros((inputs.shape[0], weights.shape[1]), np.float32)
    for s in range(inputs.shape[0]):
        for i in range(weights.shape[0]):
            x = inputs[s, i]
            for o in range(weights.shape[1]):
                out[s, o] += x * weights[i, o]
    return out


@njit
def dense_layer_fixed(inputs, weights):
    out = np.zeros((inputs.shape[0], weights.shape[1]), np.float32)
    for s in range(inputs.shape[0]):
        for i in range(weights.shape[0]):
            x = inputs[s, i]
            for o in range(weights.shape[1]):
                out[s, o] += x * weights[i, o]
    return out


def layer_inputs():
    rng = np.random.default_rng(8)
    return rng.random((160, 96), np.float32), rng.random((96, 320), np.float32)


@njit
def call_payoffs(terminal, strikes, out):
    """The payoff of each strike on each simulated path."""
    for k, strike in enumerate(strikes):
        for path in range(terminal.size):
            out[k, path] = max(terminal[path] - strike, 0.0)


def terminal_prices():
    terminal = np.random.default_rng(9).lognormal(4.6, 0.2, 16_000)
    return terminal, np.linspace(60, 140, 200), np.zeros((200, 16_000))


@njit(fastmath=True)
def attention_scores(queries, keys):
    """The dot product of each query with each key."""
    scores = np.empty((len(queries), len(keys)), np.float32)
    for q in range(len(queries)):
        for k in range(len(keys)):
            dot = np.float32(0)
            for d in range(queries.shape[1]):
                dot += queries[q, d] * keys[k, d]
            scores[q, k] = dot
    return scores


def queries_and_keys():
    rng = np.random.default_rng(10)
    return rng.random((300, 1024), np.float32), rng.random((80, 1024), np.float32)


@njit
def volume_profile(ticks, sizes, n_levels):
    """The volume traded at each price level."""
    volume = np.zeros(n_levels, np.int64)
    for t in range(len(ticks)):
        volume[ticks[t]] += sizes[t]
    return volume


def tape():
    rng = np.random.default_rng(11)
    n = 2_000_000
    return rng.integers(0, 2000, n, np.uint16), rng.integers(1, 900, n, np.int32), 2000


CASES = [
    Case(worst_drawdowns, fund_history, "strided_access", worst_drawdowns_fixed, has_rewrite=True),
    Case(
        portfolio_variances,
        candidate_portfolios,
        "reduction_order",
        portfolio_variances_fixed,
        has_rewrite=True,
    ),
    Case(
        present_values,
        bond_book,
        "math_call",
        present_values_fixed,
        also=("division_check", "reduction_order"),
    ),
    Case(traded_by_account, fills, "typed_container", traded_by_account_fixed),
    Case(
        train_perceptron,
        labelled_samples,
        "temporary_arrays",
        train_perceptron_fixed,
        has_rewrite=True,
    ),
    Case(
        standardise_folds,
        fold_statistics,
        "division_check",
        standardise_folds_fixed,
        has_rewrite=True,
    ),
    Case(
        nearest_prototype,
        embeddings_and_prototypes,
        "reduction_order",
        nearest_prototype_fixed,
        has_rewrite=True,
    ),
    Case(dense_layer, layer_inputs, "noncontiguous", dense_layer_fixed, has_rewrite=True),
    Case(call_payoffs, terminal_prices),
    Case(attention_scores, queries_and_keys),
    Case(volume_profile, tape),
]
