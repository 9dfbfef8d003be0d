"""A pipeline with a model made to order, and its answers as a user reads them."""

import json

import numpy as np

from pehra.messages.internal import Model
from pehra.messages.outgoing import render
from pehra.model.basis import BIAS
from pehra.replay.pipeline import Pipeline
from pehra.settings import Settings
from tests.support.events import payments

BLOCKING = {"enabled": True, "max_share": 1}


def suspicious(**settings):
    """A pipeline whose model gives every payment a score of 0.95."""
    pipeline = Pipeline(Settings(**settings))
    pipeline.serving_state.warm, pipeline.serving_state.committee.weights[:, BIAS] = True, 3
    return pipeline


def answers(pipeline, messages):
    return [json.loads(text) for text in render(pipeline.score(payments(messages, pipeline.settings))[0])]


def fearing_large_amounts(basis):
    weights, start = np.zeros(basis.size), 0
    for name, size in basis.layout.items():
        if name == "amount/24":
            weights[start : start + size] = np.linspace(-15, 5, size)
        start += size
    return Model(1, 1, True, basis.layout, weights, np.zeros(basis.size))
