"""The steps up to the item features, called without Dagster."""

from windowshop.pipelines.config.dataset import load_config
from windowshop.pipelines.migrations import migrate
from windowshop.pipelines.steps.features import photos, vectors
from windowshop.pipelines.steps.features.item_features import build_item_features
from windowshop.pipelines.steps.ingest import ingest, split_sessions

STEPS = {
    "images": photos.crawl_photos,
    "painted": photos.generate_pseudo_images,
    "text": vectors.text_vectors,
    "image": vectors.image_vectors,
    "pseudo_text": vectors.pseudo_text_vectors,
    "pseudo_image": vectors.pseudo_image_vectors,
}


def stand_ins(weights, **keys):
    return {"text": str(weights / "bert"), "image": str(weights / "googlenet"), "pseudo_image": "ridge"} | keys


def diffusion_stand_ins(weights):
    return stand_ins(weights, pseudo_image=str(weights / "sd-turbo"))


def embed(project, name="shop"):
    """What was computed, without the zeros."""
    data = load_config(project)[name]
    migrate(data)
    ingest(data)
    split_sessions(data)
    computed = {kind: step(data).computed for kind, step in STEPS.items()}
    migrate(data)
    build_item_features(data)
    migrate(data)
    return {kind: count for kind, count in computed.items() if count}


def replace_in(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
