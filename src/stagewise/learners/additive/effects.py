"""The terms of one feature, fitted to its histogram.

`gradient` and `hessian` are each slot's sums of negative gradients and of Hessians. A term's *gain* is
gradient' x fit: over the `noise`, it is about chi-squared where the term has no effect. A term is fitted
only as far as its gain clears a bar that the threshold sets. So a falling threshold lets terms in one by one,
as choosing the best term in each of very many small rounds would.
"""

import math

from stagewise.learners.additive.splines import (
    degrees_of_freedom,
    evaluate,
    factorize,
    fill_basis,
    fill_gram,
    project,
    solve,
)
from stagewise.learners.additive.workspace import LEVELS, LINE, SMOOTH, SMOOTHERS, STEPS, Evidence, Workspace
from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import inline, inner

# Penalties, as shares of the total Hessian, that leave about 3.5, 7 and 14 degrees of freedom.
_PENALTIES = (1.0, 0.025, 0.0006)
# Costs, which set the bars, were chosen by held-out loss on public tables. They are flat near these values.
_SMOOTH_COST = 1.3  # times the degrees of freedom to the power below
_SMOOTH_POWER = 0.8
_STEP_COST = 2.2  # a step is the best of many cuts, so chance gives it more than a line
_STEP_FREEDOM = 3.0
_LEVEL_COST = 0.25  # of a category, or a missing value
_VALUES_COST = 1.5  # how much more a number's single values need than levels, since they have a curve too
_FREEDOM_PRICE = 3.0  # in gain, when terms compete. It is above AIC's 2, so that a linear truth stays linear.
_LEAST_STEP = 0.06  # a term just over its bar still moves, or it would never get under it
_KEPT_SHARE = 0.1  # of a step's bar. It is small, since a part that has just cleared its bar is small too.
_MOST_UPDATES = 8  # of one feature's terms, before the other features have their turn
_NOTHING, _A_LINE, _A_STEP = range(-3, 0)  # other choices than a smoother's number


@inline
def total(values: Array) -> float:
    """Return the sum."""
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result


@inline
def term_bar(evidence: Evidence, cost: float) -> float:
    """Return the gain that a term must clear. A line has a `cost` of zero.

    Under a low threshold bars are in proportion, as penalties are. Under a high one they differ by what
    chance can give the more flexible term, so that each kind needs about the same evidence.
    """
    threshold = evidence.threshold
    return evidence.noise * (threshold + cost * 5.0 * threshold / (threshold + 0.75))


@inline
def step_size(gain: float, bar: float, least: float) -> float:
    """Return the share of a fit that brings its `gain` down to the `bar`, or the `least` share."""
    return max(least, 1.0 - math.sqrt(bar / gain))


@inner
def add_to_part(direction: Array, size: float, gradient: Array, hessian: Array, part: Array) -> None:
    """Add `size` times `direction` to a part of the effect, and take it out of the gradient."""
    for slot in range(len(gradient)):
        part[slot] += size * direction[slot]
        gradient[slot] -= size * direction[slot] * hessian[slot]


@inner
def centre(gradient: Array, hessian: Array) -> float:
    """Take the best constant out of the gradient, and return it."""
    constant = total(gradient) / (total(hessian) + 1e-300)
    for slot in range(len(gradient)):
        gradient[slot] -= constant * hessian[slot]
    return constant


@inner
def line_moments(gradient: Array, hessian: Array, x: Array) -> tuple[float, float, float]:
    """Return the weighted mean of `x`, and the gradient and the curvature of a line through that mean."""
    mean = 0.0
    for slot in range(len(gradient)):
        mean += hessian[slot] * x[slot]
    mean /= total(hessian)
    moment = 0.0
    curvature = 1e-12 * total(hessian)
    for slot in range(len(gradient)):
        moment += gradient[slot] * (x[slot] - mean)
        curvature += hessian[slot] * (x[slot] - mean) ** 2
    return mean, moment, curvature


@inner
def _kurtosis(hessian: Array, x: Array) -> float:
    mean = 0.0
    for slot in range(len(hessian)):
        mean += hessian[slot] * x[slot]
    mean /= total(hessian)
    second = 1e-100
    fourth = 0.0
    for slot in range(len(hessian)):
        square = (x[slot] - mean) ** 2
        second += hessian[slot] * square
        fourth += hessian[slot] * square * square
    return fourth * total(hessian) / second**2


@inner
def _fit_line(gradient: Array, hessian: Array, x: Array, bar: float, line: Array) -> None:
    """Set the slope to the least-squares one, shrunk by the non-negative garrote.

    That leaves a clear slope almost whole, and drops one that other features have come to explain.
    """
    mean, moment, curvature = line_moments(gradient, hessian, x)
    last = len(gradient) - 1
    old = (line[last] - line[0]) / (x[last] - x[0])
    free = old + moment / curvature
    gain = free * free * curvature
    slope = free * (1.0 - bar / gain) if gain > bar else 0.0
    for slot in range(len(gradient)):
        line[slot] = slope * x[slot]
        gradient[slot] -= (slope - old) * (x[slot] - mean) * hessian[slot]


@inner
def _best_step(gradient: Array, hessian: Array, least: float) -> tuple[float, int, float, float]:
    """Return the best step's gain, its first slot on the right, and the values on its two sides."""
    whole = total(hessian)
    best = (0.0, 0, 0.0, 0.0)
    moment = 0.0
    left = 0.0
    for slot in range(1, len(gradient)):
        moment += gradient[slot - 1]
        left += hessian[slot - 1]
        sides = (left + least) * (whole - left + least)
        if moment * moment * whole > best[0] * sides:
            gain = moment * moment * whole / sides
            best = (gain, slot, moment / (left + least), -moment / (whole - left + least))
    return best


@inner
def fit_levels(gradient: Array, hessian: Array, evidence: Evidence, cost: float, levels: Array) -> None:
    """Set the effect of each slot to its best linear prediction as a random effect.

    `gradient` must be that without these effects. Their variance comes from how far the slots differ
    beyond what the threshold puts down to chance.
    """
    centre(gradient, hessian)
    whole = total(hessian)
    least = evidence.row_hessian  # so that a level of one row gets at most half of its residual
    gain = 0.0
    freedom = -1.0
    spread = whole
    for slot in range(len(gradient)):
        levels[slot] = 0.0
        if hessian[slot] > 1e-9 * whole:
            gain += gradient[slot] ** 2 / (hessian[slot] + least)
            freedom += hessian[slot] / (hessian[slot] + least)
            spread -= hessian[slot] ** 2 / whole
    others = max(freedom - 1.0, 0.0)
    allowance = cost * term_bar(evidence, 1.0) / evidence.noise
    chance = others * min(1.0, allowance) + 0.3 * cost * math.sqrt(others * allowance)  # its mean, and spread
    bar = term_bar(evidence, _LEVEL_COST) + evidence.noise * chance
    if gain <= bar or spread <= 1e-9 * whole:
        return
    ridge = least + bar / (others + 1.0) * spread / (gain - bar)
    mean = 0.0
    weight = 0.0
    for slot in range(len(gradient)):
        mean += gradient[slot] / (hessian[slot] + ridge)
        weight += hessian[slot] / (hessian[slot] + ridge)
    for slot in range(len(gradient)):
        levels[slot] = (gradient[slot] - hessian[slot] * mean / weight) / (hessian[slot] + ridge)


@inner
def _prepare_smoothers(hessian: Array, coordinates: Array, freedoms: Array, work: Workspace) -> None:
    """Factorize each smoother. Its degrees of freedom, less the constant's, are found on the first visit."""
    fill_basis(coordinates, work.firsts, work.basis)
    fill_gram(work.firsts, work.basis, hessian, work.gram)
    for k in range(SMOOTHERS):
        factorize(work.gram, _PENALTIES[k] * total(hessian), work.factors[k])
        if freedoms[k] == 0.0:
            trace = degrees_of_freedom(work.gram, work.factors[k], work.moments, work.coefficients[k])
            freedoms[k] = max(trace - 1.0, 1.0)


@inner
def _straighten(gradient: Array, hessian: Array, x: Array, bar: float, parts: Array, bend: Array) -> None:
    """Drop the smooth part and the steps if, beside the line, they gain less than `bar`.

    Early rounds leave such parts behind while other features, or a link function, are still settling.
    """
    for slot in range(len(gradient)):
        bend[slot] = hessian[slot] * (parts[SMOOTH, slot] + parts[STEPS, slot])
    level = total(bend) / total(hessian)
    mean, moment, curvature = line_moments(bend, hessian, x)
    gain = 0.0
    for slot in range(len(gradient)):
        bend[slot] = parts[SMOOTH, slot] + parts[STEPS, slot] - level
        deviation = bend[slot] - moment / curvature * (x[slot] - mean)
        gain += deviation * (2.0 * gradient[slot] + hessian[slot] * deviation)
    if gain < bar:
        for slot in range(len(gradient)):
            gradient[slot] += hessian[slot] * bend[slot]
            parts[SMOOTH, slot] = parts[STEPS, slot] = 0.0


@inner
def _fit_curve(
    gradient: Array,
    hessian: Array,
    x: Array,
    evidence: Evidence,
    freedoms: Array,
    parts: Array,
    work: Workspace,
) -> None:
    """Boost a number's line, smoothers and steps against each other, on the slots of its knots."""
    knots = len(gradient)
    direction = work.direction[:knots]
    curved = knots > 2
    price = _FREEDOM_PRICE * evidence.noise
    line_bar = evidence.line_threshold * evidence.noise
    if curved:  # along heavy tails a line rests on a few rows, and is dangerous for others like them
        line_bar *= max(1.0, _kurtosis(hessian, x) / 3.0) ** 0.75
    if curved and parts[LINE, 0] != parts[LINE, knots - 1]:
        _straighten(gradient, hessian, x, _KEPT_SHARE * term_bar(evidence, _STEP_COST), parts, direction)
    for _ in range(_MOST_UPDATES):
        choice = _NOTHING
        merit = -math.inf  # of the terms that clear their bar, the best by an information criterion is taken
        size = 0.0
        if parts[LINE, 0] != parts[LINE, knots - 1]:
            _fit_line(gradient, hessian, x, line_bar, parts[LINE])
        else:
            _mean, moment, curvature = line_moments(gradient, hessian, x)
            if moment * moment / curvature > line_bar:
                choice = _A_LINE
                merit = moment * moment / curvature - price
        cut, left, right = 0, 0.0, 0.0
        if curved:
            project(work.firsts, work.basis, gradient, work.moments)
            for k in range(SMOOTHERS):
                gain = solve(work.factors[k], work.moments, work.coefficients[k])
                bar = term_bar(evidence, _SMOOTH_COST * freedoms[k] ** _SMOOTH_POWER)
                if gain > bar and gain - price * freedoms[k] > merit:
                    choice = k
                    merit = gain - price * freedoms[k]
                    size = step_size(gain, bar, _LEAST_STEP)
            gain, cut, left, right = _best_step(gradient, hessian, evidence.row_hessian)
            bar = term_bar(evidence, _STEP_COST)
            if gain > bar and gain - price * _STEP_FREEDOM > merit:
                choice = _A_STEP
                size = step_size(gain, bar, _LEAST_STEP)

        if choice == _NOTHING:
            return
        if choice == _A_LINE:
            _fit_line(gradient, hessian, x, line_bar, parts[LINE])
        elif choice == _A_STEP:
            for slot in range(knots):
                direction[slot] = left if slot < cut else right
            add_to_part(direction, size, gradient, hessian, parts[STEPS])
            centre(gradient, hessian)
        else:
            evaluate(work.firsts, work.basis, work.coefficients[choice], direction)
            add_to_part(direction, size, gradient, hessian, parts[SMOOTH])


@inner
def _make_monotone(hessian: Array, direction: int, parts: Array, work: Workspace) -> None:
    """Make the effect at the knots the monotone one nearest to the curve, by pooling adjacent violators.

    The difference is kept in the place of the single values' effects, so that the curve itself stays free.
    """
    means = work.spare[0]
    weights = work.spare[1]
    ends = work.firsts
    floor = 1e-9 * total(hessian)
    pools = 0
    for slot in range(len(hessian)):
        means[pools] = direction * (parts[LINE, slot] + parts[SMOOTH, slot] + parts[STEPS, slot])
        weights[pools] = hessian[slot] + floor
        while pools and means[pools - 1] > means[pools]:
            weights[pools - 1] += weights[pools]
            means[pools - 1] += (means[pools] - means[pools - 1]) * weights[pools] / weights[pools - 1]
            pools -= 1
        ends[pools] = slot
        pools += 1
    pool = 0
    for slot in range(len(hessian)):
        if slot > ends[pool]:
            pool += 1
        if pools == 1:
            parts[LINE, slot] = parts[SMOOTH, slot] = parts[STEPS, slot] = 0.0
        free = parts[LINE, slot] + parts[SMOOTH, slot] + parts[STEPS, slot]
        parts[LEVELS, slot] = 0.0 if pools == 1 else direction * means[pool] - free


@inner
def fit_number(
    gradient: Array,
    hessian: Array,
    coordinates: Array,
    direction: int,
    evidence: Evidence,
    freedoms: Array,
    parts: Array,
    work: Workspace,
) -> None:
    """Update the `parts` of a number's effect. A `direction` of 1 or -1 makes it rise or fall."""
    knots = len(gradient) - 1
    known_gradient = gradient[:knots]
    known_hessian = hessian[:knots]
    known = total(known_hessian)
    if known <= 1e-9 * hessian[knots]:
        return
    for slot in range(knots):  # the curve has the first claim on what the single values' effects hold
        gradient[slot] += hessian[slot] * parts[LEVELS, slot]
    known_mean = centre(known_gradient, known_hessian)
    for slot in range(knots):
        known_mean += hessian[slot] * (parts[LINE, slot] + parts[SMOOTH, slot] + parts[STEPS, slot]) / known

    if knots > 2:
        _prepare_smoothers(known_hessian, coordinates[1, :knots], freedoms, work)
    _fit_curve(known_gradient, known_hessian, coordinates[0], evidence, freedoms, parts, work)
    if direction:
        _make_monotone(known_hessian, direction, parts, work)
    elif knots > 2:
        fit_levels(known_gradient, known_hessian, evidence, _VALUES_COST, parts[LEVELS])

    # A missing value has the mean effect of the known ones, and its own shrunken difference from that.
    mean_effect = 0.0
    for slot in range(knots):
        for part in range(len(parts)):
            mean_effect += hessian[slot] * parts[part, slot] / known
    own = 0.0
    if hessian[knots] > 1e-9 * known:
        free = parts[SMOOTH, knots] + parts[LEVELS, knots] + gradient[knots] / hessian[knots] - known_mean
        curvature = hessian[knots] * known / (hessian[knots] + known)
        free *= curvature / (curvature + evidence.row_hessian)
        gain = free * free * curvature
        bar = (
            2.0 * evidence.line_threshold * evidence.noise
        )  # twice a line's, as few rows may stand behind it
        own = free * (1.0 - bar / gain) if gain > bar else 0.0
    parts[SMOOTH, knots] = mean_effect
    parts[LEVELS, knots] = own


@inner
def fit_category(gradient: Array, hessian: Array, evidence: Evidence, parts: Array) -> None:
    """Update the effects of a category's levels."""
    for slot in range(len(gradient)):
        gradient[slot] += hessian[slot] * parts[LEVELS, slot]
    fit_levels(gradient, hessian, evidence, 1.0, parts[LEVELS])
