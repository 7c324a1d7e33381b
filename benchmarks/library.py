"""Draws through the same steps that a worker takes, with no service around them."""

from typing import Any

from benchmarks.data import Collection, Draw, as_tasks
from jointfit.api_types import TrainSpec
from jointfit.data.dataset import Dataset
from jointfit.io.options import ReadOptions
from jointfit.model.model import Model
from jointfit.schema.read import read_tasks
from jointfit.training.job import Training


def dataset_of(draw: Draw, tasks: Collection) -> Dataset:
    return read_tasks(as_tasks(tasks), ReadOptions(feature_space=draw.feature_space))


def train(draw: Draw, **fields: Any) -> Model:
    """`fields` are a job's."""
    return Training(dataset_of(draw, draw.train), TrainSpec(problem=draw.problem, **fields)).run()
