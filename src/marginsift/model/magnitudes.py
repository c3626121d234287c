"""Refusing a model whose numbers are finite, but would overflow in prediction and give arbitrary labels."""

import numpy as np

from marginsift.engine.machine import Machine
from marginsift.engine.one_against_rest import OneAgainstRest
from marginsift.model.recipe import Model

_LARGEST_SETTING, _LARGEST_DECISION, _LARGEST_FLOAT32 = 1e60, 1e280, 1e30


def check_magnitudes(model: Model) -> None:
    """Raise ValueError for numbers far beyond any that training gives."""
    machine, layers = model.machine, model.layers
    with np.errstate(all="ignore"):
        settings = [model.scaling.offset, 1 / model.scaling.scale]
        if layers:
            settings += [value for value in vars(layers).values() if isinstance(value, np.ndarray)]
            _check(layers.reduce(np.ones((layers.n_inputs, 1, 1))), _LARGEST_FLOAT32)
        for values in settings:
            _check(values, _LARGEST_SETTING)
        if isinstance(machine, Machine):
            (name, gamma, degree, coef0), coefficients = machine.kernel, machine.dual_coef
        elif isinstance(machine, OneAgainstRest):
            name, gamma, degree, coef0 = machine.kernel, machine.gamma, machine.degree, machine.coef0
            _check(coefficients := machine.coefficients, _LARGEST_FLOAT32)
        else:
            return
        _check(np.r_[machine.vectors.min(initial=0), machine.vectors.max(initial=0), gamma], _LARGEST_SETTING)
        inner = np.square(machine.vectors).sum(axis=1).max(initial=1.0)
        kernel = {"linear": inner, "poly": (gamma * inner + abs(coef0)) ** degree}.get(name, 1.0)
        _check(np.abs(coefficients).sum() * kernel + np.abs(machine.intercept), _LARGEST_DECISION)


def _check(values: np.ndarray, largest: float) -> None:
    if not (np.abs(values) <= largest).all():
        raise ValueError("its numbers are too large to compute with")
