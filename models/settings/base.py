"""The settings that recommenders share."""

import ast
from hashlib import sha256
from importlib import import_module
from inspect import getsource
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

Input = Literal["text", "image", "pseudo", "price", "category"]

PAPER_SCHEDULE = {
    "batch_size": 100,
    "candidates": "catalogue",
    "learning_rate": 0.001,
    "item_learning_rate": 0.001,
    "item_decay": 0,
    "average_epochs": 0,
    "anneal": False,
}


class ModelSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    implementation: ClassVar[str]  # module:Class; with a leading dot, in `recommenders`
    code_version: ClassVar[int] = 1  # raise it in a model's settings when its code gives another result, to retrain it
    reads_content: ClassVar[bool] = False  # does it need the items' text and image vectors?
    pseudo_images_for: ClassVar[tuple[str, ...]] = ("with_photo", "without_photo")  # the items whose one it reads
    needs: ClassVar[tuple[str, ...]] = ()  # the inputs without which it is not the model of its paper
    search: ClassVar[dict[str, tuple[Any, ...]]] = {}  # the values that tuning tries for each key

    without: tuple[Input, ...] = ()  # inputs to leave out, to see what they add

    def identity(self) -> list[Any]:
        """All that decides what this model learns from given data, for a hash."""
        return [self.code_identity(), self.model_dump()]

    @classmethod
    def code_identity(cls) -> list[Any]:
        module, _, class_name = cls.implementation.partition(":")
        if module.startswith("."):
            return [class_name, cls.code_version]
        # A plug-in's path counts, since its saved models import it by that path.
        return [cls.implementation, cls.code_version, _code_digest(module)]


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        is_docstring = isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)
        return None if is_docstring else node


def _code_digest(module: str) -> str:
    """A hash of a module's code that ignores its comments, docstrings and layout."""
    tree = _WithoutDocstrings().visit(ast.parse(getsource(import_module(module))))
    return sha256(ast.unparse(tree).encode()).hexdigest()  # unlike `ast.dump`, it hardly depends on Python's version


class NeuralSettings(ModelSettings):
    """What the one trainer needs to know."""

    search = {"learning_rate": (0.001, 0.003, 0.01), "item_learning_rate": (0.01, 0.03), "item_decay": (0.5, 1.5, 3)}

    batch_size: PositiveInt | None = None  # by default it follows the size of the data
    candidates: Literal["batch", "catalogue"] = "batch"  # the items in a step's softmax
    negatives: int = Field(default=0, ge=0)  # sampled for each batch, in proportion to the root of their count
    learning_rate: PositiveFloat = 0.003
    item_learning_rate: PositiveFloat = 0.03  # for tables with a row for each item, which a step seldom touches
    weight_decay: float = Field(default=0.01, ge=0)
    item_decay: float = Field(default=1.5, ge=0)  # of those tables: an unused row shrinks by exp(-this) an epoch
    average_epochs: float = Field(default=1.0, ge=0)  # the span of the running average of the weights
    anneal: bool = False  # lower the learning rates linearly, to zero at the last epoch
    # Exponential time decay of example weights; 0 turns it off. With None it follows the size of the data.
    recency: float | None = Field(default=0, ge=0, le=50)
    max_epochs: PositiveInt = 12
    patience: PositiveInt = 2
    max_length: PositiveInt = 20  # the newest items of a session that the network reads

    @model_validator(mode="before")
    @classmethod
    def _expand_schedule(cls, given: Any) -> Any:
        """`schedule = "paper"` stands for the papers' literal training settings; other keys override it."""
        if isinstance(given, dict) and "schedule" in given:
            if given["schedule"] != "paper":
                raise ValueError('schedule can only be "paper"; leave it out for the default')
            return PAPER_SCHEDULE | {key: value for key, value in given.items() if key != "schedule"}
        return given


class Attending(NeuralSettings):
    """Of a network whose attention splits its width among heads."""

    width: PositiveInt
    heads: PositiveInt = 2

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self
