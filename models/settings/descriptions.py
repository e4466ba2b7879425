"""What each model is, for someone who has read no paper. The first few words must do alone, on a box of the graph."""

from windowshop.models.settings.base import ModelSettings

DESCRIPTIONS = {
    "blend": "Windowshop's own model. It ranks by what sells together, texts, photos, prices and the shopper's past.",
    "mmsbr": "A network on texts, photos and prices, from the MMSBR paper.",
    "rmmcnn": "A network on the session's graph, with three convolution channels.",
    "spop": "Counts: the session's own products first, and then best sellers.",
    "sknn": "Counts: the products of similar past sessions.",
    "narm": "A recurrent network that attends to the session's products.",
    "stamp": "An attention network that stresses the last product.",
    "sasrec": "A transformer that reads the session from its start.",
    "bert4rec": "A transformer that learns by filling gaps in sessions.",
    "srgnn": "A network on the graph of the session's products.",
    "cotrec": "Two graph networks, of products and of sessions, that teach each other.",
    "msgifsr": "A graph network on runs of consecutive products.",
    "mgs": "A graph network that uses categories too.",
    "unisrec": "A transformer on the products' texts.",
    "cohhn": "A graph network on prices and categories.",
}


def describe(name: str, settings: ModelSettings) -> str:
    return DESCRIPTIONS.get(name, f"Your own model, {settings.implementation}.")
