"""The settings of RMMCNN and the baselines."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from windowshop.models.settings.base import Attending, ModelSettings, NeuralSettings


class SPopSettings(ModelSettings):
    implementation = ".baselines.spop:SPop"


class SknnSettings(ModelSettings):
    implementation = ".baselines.sknn:Sknn"
    search = {"neighbours": (50, 100, 500, 1500), "sessions_per_item": (250, 1000, 5000), "max_length": (3, 10, 50)}

    neighbours: PositiveInt = 500
    sessions_per_item: PositiveInt = 1000  # neighbours are sought among each item's newest sessions
    max_length: PositiveInt = 50


class BaselineSettings(NeuralSettings):
    """Of the item vectors and the scoring that these networks share."""

    search = {"learning_rate": (0.001, 0.003), "item_decay": (0.4, 0.8, 1.5), "dropout": (0.1, 0.3), "recency": (0, 3)}

    negatives: int = Field(default=2048, ge=0)
    item_learning_rate: PositiveFloat = 0.015
    item_decay: float = Field(default=0.8, ge=0)
    width: PositiveInt = 100
    dropout: float = Field(default=0.2, ge=0, lt=1)
    scale: PositiveFloat = 12.0  # of the cosine between a session and an item


class NarmSettings(BaselineSettings):
    implementation = ".baselines.narm:Narm"
    code_version = 2
    search = BaselineSettings.search | {"output_dropout": (0, 0.5)}

    softmax: bool = False  # over the attention weights; the paper has none, and its authors' code has one
    output_dropout: float = Field(default=0, ge=0, lt=1)


class StampSettings(BaselineSettings):
    implementation = ".baselines.stamp:Stamp"


class SrgnnSettings(BaselineSettings):
    implementation = ".baselines.srgnn:Srgnn"
    search = BaselineSettings.search | {"steps": (1, 2)}

    steps: PositiveInt = 1  # of passing messages along the session's graph


class RmmcnnSettings(SrgnnSettings):
    implementation = ".rmmcnn:Rmmcnn"

    anneal: bool = True
    average_epochs: float = Field(default=0, ge=0)
    max_epochs: PositiveInt = 5
    patience: PositiveInt = 5

    variant: Literal["exter", "inter", "joint"] = "joint"
    positions: bool = False  # add an embedding of each item's distance from the session's end; the paper has none


class TransformerSettings(BaselineSettings, Attending):
    search = BaselineSettings.search | {"layers": (1, 2)}

    width: PositiveInt = 64
    layers: PositiveInt = 2


class SasrecSettings(TransformerSettings):
    implementation = ".baselines.sasrec:Sasrec"


class Bert4recSettings(TransformerSettings):
    implementation = ".baselines.bert4rec:Bert4rec"
    search = TransformerSettings.search | {"mask_rate": (0.2, 0.5)}

    mask_rate: float = Field(default=0.3, ge=0, le=1)  # ρ, the share of a session's items that the Cloze task hides


class UnisrecSettings(SasrecSettings):
    implementation = ".baselines.unisrec:Unisrec"
    code_version = 2
    reads_content = True
    pseudo_images_for = ()
    needs = ("text",)
    search = SasrecSettings.search | {"experts": (2, 8), "width": (64, 300)}

    width: PositiveInt = 300
    activation: Literal["gelu", "relu"] = "gelu"
    experts: PositiveInt = 8  # G


class CotrecSettings(BaselineSettings):
    implementation = ".baselines.cotrec:Cotrec"
    code_version = 2
    search = BaselineSettings.search | {"layers": (1, 2), "contrast_weight": (0.01, 0.1, 1)}

    layers: PositiveInt = 2
    neighbours: PositiveInt = 8  # that each item keeps for each layer
    contrast_weight: float = Field(default=0.1, ge=0)
    divergence_weight: float = Field(default=0.5, ge=0)
    normalise_layers: bool = True


class MsgifsrSettings(BaselineSettings):
    implementation = ".baselines.msgifsr:Msgifsr"
    code_version = 2
    search = BaselineSettings.search | {"levels": (2, 3, 4)}

    levels: PositiveInt = 3  # K, the length of the longest intent unit
    layers: PositiveInt = 1
    heads: PositiveInt = 8  # each as wide as `width`
    normalise_units: bool = True
    level_means: bool = True  # or one mean of all levels


class MgsSettings(BaselineSettings):
    implementation = ".baselines.mgs:Mgs"
    code_version = 2
    needs = ("category",)
    search = BaselineSettings.search | {"layers": (2, 4, 6), "contrast_weight": (0.01, 0.1, 1, 2.5)}

    layers: PositiveInt = 4  # rounds of dual refinement
    neighbours: int = Field(default=10, ge=2)  # drawn from each item's category
    contrast_weight: float = Field(default=1.0, ge=0)
    temperature: PositiveFloat = 0.1
    last_item_weight: float = Field(default=1.0, ge=0)  # μ


class CohhnSettings(BaselineSettings, Attending):
    implementation = ".baselines.cohhn:Cohhn"
    code_version = 2
    needs = ("price", "category")
    search = BaselineSettings.search | {"neighbours": (4, 8, 16), "inter_dropout": (0, 0.5)}

    heads: PositiveInt = 4
    neighbours: PositiveInt = 8  # that each item, price level and category keeps
    intra_dropout: float = Field(default=0, ge=0, lt=1)
    inter_dropout: float = Field(default=0, ge=0, lt=1)
    price_hyperedges: bool = True  # the paper has them, and its authors' code has not


BASELINES: dict[str, type[ModelSettings]] = {
    "rmmcnn": RmmcnnSettings,
    "sknn": SknnSettings,
    "spop": SPopSettings,
    "narm": NarmSettings,
    "stamp": StampSettings,
    "sasrec": SasrecSettings,
    "bert4rec": Bert4recSettings,
    "srgnn": SrgnnSettings,
    "cotrec": CotrecSettings,
    "msgifsr": MsgifsrSettings,
    "mgs": MgsSettings,
    "unisrec": UnisrecSettings,
    "cohhn": CohhnSettings,
}
