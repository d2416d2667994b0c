"""The funnel's revenue ranges show an order that decides them."""

from dataclasses import replace

import numpy as np

from attribution_dag.funnel.model.counterfactual import Histories
from attribution_dag.funnel.model.model import Model
from attribution_dag.funnel.model.steppers import stepper_for


def variances(fitted, values, gain):
    journeys, design = replace(fitted.journeys, conversion_value=values), fitted.posterior.design
    model = Model(design)
    coefficients = model.coefficients(fitted.selection.chosen.mode)
    histories = Histories(model, coefficients, 20, stepper_for(journeys, design))
    return histories.variance(np.arange(len(values)), np.full(len(values), gain))


def test_orders_of_one_size_add_no_doubt(fitted):
    conversions, revenue = variances(fitted, np.full(fitted.dataset.conversions, 80.0), -0.1)
    np.testing.assert_allclose(revenue, 80**2 * conversions)


def test_revenue_is_as_unsure_as_whether_a_huge_order_was_caused(fitted):
    values = fitted.journeys.conversion_value.copy()
    values[0] = 19 * values.sum()
    caused = np.random.default_rng(0).random((20_000, len(values))) < 0.1
    stated = np.sqrt(variances(fitted, values, -0.1)[1])
    np.testing.assert_allclose(stated, np.std(caused @ values), rtol=0.1)
