import itertools
import time
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import standins
import torch
import transformers
from PIL import ExifTags, Image
from shop import IDS, configure, make_shop, windowshop, write_csv
from stepwise import diffusion_stand_ins, embed, replace_in

from windowshop.models import load
from windowshop.models.encoders.joint import JointEncoder
from windowshop.models.encoders.labels import Labelled
from windowshop.models.encoders.moments import unit_length
from windowshop.models.encoders.weights import locate
from windowshop.models.errors import ModelError
from windowshop.models.filters import Filters
from windowshop.pipelines.cli import presets
from windowshop.pipelines.config.dataset import load_dataset
from windowshop.pipelines.steps.features import photos, vectors
from windowshop.pipelines.steps.features.item_features import current_features, read_catalogue
from windowshop.pipelines.steps.models.training import train
from windowshop.pipelines.steps.tables import read_by_item
from windowshop.storage.images.decode import normalise

SMALL = {"max_epochs": 1, "width": 16}


def joint(weights, **keys):
    return {"preset": "joint", "text": str(weights / "bert"), "image": str(weights / "siglip"), "dimensions": 8} | keys


@pytest.fixture(scope="module")
def trained(weights, tmp_path_factory):
    project = make_shop(tmp_path_factory.mktemp("joint"))
    configure(project, features=joint(weights), models=["mmsbr", "spop"], settings={"mmsbr": SMALL | {"layers": 1}})
    computed = embed(project)
    data = load_dataset(project, "shop")
    return data, computed, {name: load(train(data, name).folder) for name in data.models}


@pytest.mark.parametrize("kind", ["siglip", "clip"])
@pytest.mark.parametrize(("dtype", "cosine"), [(torch.bfloat16, 0.999), (torch.float32, 0.99999)])
def test_both_towers_agree_with_transformers(kind, dtype, cosine, tmp_path, monkeypatch):
    monkeypatch.setattr("windowshop.models.encoders.joint.fast_dtype", lambda device: dtype)
    standins.save_towers(tmp_path / kind, kind)
    encoder = JointEncoder(locate(kind, tmp_path))
    images = [standins.photo(seed) for seed in range(5)]
    texts = ["Red boot", "kettle", "very long " * 100]
    inputs = encoder.processor(images, return_tensors="pt") | dict(
        encoder.tokenizer(texts, padding="max_length", max_length=encoder.tokens, truncation=True, return_tensors="pt")
    )
    expected = transformers.AutoModel.from_pretrained(tmp_path / kind)(**inputs)
    found = encoder.encode_photos([image.copy for image in images]), encoder.encode_texts(texts)
    for ours, theirs in zip(found, (expected.image_embeds, expected.text_embeds), strict=True):
        assert ((unit_length(ours) * theirs.detach().numpy()).sum(1) > cosine).all()


def test_a_model_with_one_tower_is_refused(weights):
    with pytest.raises(ModelError, match="needs an image-text model"):
        JointEncoder(locate("bert", weights))


def test_each_modality_fills_in_for_the_other_and_is_computed_once(trained):
    data, computed, _ = trained
    found = read_catalogue(data, current_prices=True).vectors
    assert [found[name].values.shape[1] for name in found] == [8, 22, 8, 22]
    assert not found["image"].present[0] and found["pseudo_image"].present[0]
    assert not found["text"].present[1] and found["pseudo_text"].present[1]
    assert {word for text in vectors.pseudo_texts(data)[1:] for word in text.split(", ")} <= {
        "boot",
        "scarf",
        "kettle",
        "pillow",
    }
    assert computed["image"] == computed["pseudo_image"] == 23 and embed(data.layout.project) == {}


def test_similar_finds_a_product_by_its_photo_however_that_is_saved(trained, tmp_path):
    data, _, models = trained
    photo = data.layout.project / "photos/007.jpg"
    turned = Image.open(photo).transpose(Image.Transpose.ROTATE_90)
    (exif := turned.getexif())[ExifTags.Base.Orientation] = 6
    turned.convert("RGBA").save(tmp_path / "turned.png", exif=exif)
    for given in photo, str(tmp_path / "turned.png"), Image.open(photo):
        found = models["mmsbr"].similar(photo=given, k=3)
        assert found[0] == "007" and found.scores[0] == pytest.approx(1, abs=0.01)
    asked = "recommend", "--model", "mmsbr", "--placement", "similar", "-k", 2
    assert windowshop(data.layout.project, *asked, "--photo", photo, "--pin", "003").stdout.split() == ["003", "007"]


@pytest.mark.parametrize("mode", ["RGBA", "LA", "I;16"])
def test_a_photo_to_search_by_is_read_as_a_products_photo_is_stored(trained, tmp_path, mode):
    ramp = Image.linear_gradient("L")
    photo = standins.photo(3).resize(ramp.size)
    if mode == "I;16":
        photo = Image.fromarray(np.asarray(photo.convert("L"), np.uint16) * 257)
    else:
        (photo := photo.convert(mode)).putalpha(ramp)
    photo.save(tmp_path / "given.png")
    (tmp_path / "stored.jpg").write_bytes(normalise((tmp_path / "given.png").read_bytes()))
    given, stored = (trained[2]["mmsbr"].similar(photo=tmp_path / name, k=99) for name in ("given.png", "stored.jpg"))
    assert dict(zip(given, given.scores, strict=True)) == pytest.approx(
        dict(zip(stored, stored.scores, strict=True)), abs=0.05
    )


def test_a_phrase_ranks_photos_as_the_towers_do_and_obeys_filters(trained, weights):
    data, _, models = trained
    phrase = JointEncoder(locate("siglip", weights)).encode_texts(["red boot"])[0]
    expected = np.argsort(-unit_length(vectors.read_vectors(data, "image_vectors").values[1:]) @ phrase) + 1
    found = models["mmsbr"].similar(phrase="red boot", k=99)
    assert [item for item in found if item != "000"] == [IDS[row] for row in expected] and "000" in found
    assert sorted(models["mmsbr"].similar(phrase="red boot", filters=Filters(categories=["scarf"]))) == IDS[6:12]


def test_similar_says_why_it_cannot_answer(trained, weights):
    data, _, models = trained
    for asked, message in [
        ({}, "either a photo or a phrase"),
        ({"phrase": " "}, "either a photo or a phrase"),
        ({"photo": data.layout.project / "events.csv"}, "cannot be read"),
        ({"phrase": "boot", "encoder": weights / "bert"}, "not the one"),
    ]:
        with pytest.raises(ModelError, match=message):
            models["mmsbr"].similar(**asked)
    with pytest.raises(ModelError, match="no photo vectors"):
        models["spop"].similar(phrase="boot")
    with pytest.raises(ModelError, match='features = "joint"'):
        load(Path(__file__).parents[2] / "stored/0.3.0/store/models/shop/spop").similar(phrase="boot")


def test_a_gallery_is_pooled_and_a_missing_category_is_named_for_models_only(weights, tmp_path, monkeypatch):
    project = make_shop(tmp_path)
    cells = {item: f"{item}.jpg" for item in IDS} | {
        "000": "gone.jpg, 005.jpg",
        "002": "002.jpg|003.jpg|004.jpg|005.jpg",
    }
    rows = [[item, f"thing {item}", "" if item == "009" else f"kind {int(item) % 2}", 5, cells[item]] for item in IDS]
    write_csv(project / "products.csv", [["sku", "title", "type", "price", "photos"], *rows])
    configure(project, features=joint(weights), models=["mmsbr"], items={"image": "photos/{photos}"})
    sure = Labelled(np.zeros((24, 1), dtype=int), np.zeros(24, dtype=int))
    monkeypatch.setattr("windowshop.pipelines.steps.features.labels.label", lambda *_: sure)
    embed(project)
    data = load_dataset(project, "shop")
    pooled = unit_length(vectors.read_vectors(data, "image_vectors").values)
    second = JointEncoder(locate("siglip", weights)).encode_photos([Image.open(project / "photos/002.jpg").copy])
    np.testing.assert_allclose(pooled[0], pooled[5], atol=1e-5)
    np.testing.assert_allclose(pooled[2:3], unit_length(unit_length(second) + pooled[3] + pooled[4]), atol=0.01)
    catalogue = read_catalogue(data, current_prices=True)
    assert catalogue.categories[9] == catalogue.categories[0] != catalogue.categories[1]
    assert catalogue.listing["category_name"][9].as_py() is None and "(1)" in current_features(data).notes[0]


def test_pseudo_images_are_generated_for_their_readers_and_a_few_in_each_run(weights, tmp_path, monkeypatch):
    project = make_shop(tmp_path)
    features = diffusion_stand_ins(weights) | {"image": str(weights / "siglip"), "joint": True, "size": 32}
    clock = itertools.count(step=60)
    for module in "pipelines.steps.features.photos", "storage.store.embedding_cache":  # a minute at each look
        monkeypatch.setattr(f"windowshop.{module}.time", SimpleNamespace(**vars(time) | {"time": clock.__next__}))

    def statuses(*models):
        configure(project, features=features | {"generate_minutes": 2.5}, models=list(models))
        embed(project)
        return read_by_item(load_dataset(project, "shop"), "pseudo_images")["status"].to_pylist()

    assert set(statuses("unisrec")) == {"none"}
    first = statuses("blend", "mmsbr")
    data = load_dataset(project, "shop")
    assert first[0] == "ok" and first.count("ok") == 2 and photos.waiting_pseudo_images(data) == 21
    assert read_catalogue(data, current_prices=True).vectors["pseudo_image"].present.sum() == 2
    second = statuses("blend", "mmsbr")
    assert second.count("ok") == 4 and second[23] == "waiting"  # it is in no session
    assert statuses("blend").count("ok") == 4 and photos.waiting_pseudo_images(data) == 0


def test_init_goes_by_the_language_and_the_time(tmp_path, monkeypatch):
    project = make_shop(tmp_path)

    def features(name):
        files = "--events", project / "events.csv", "--items", project / "products.csv"
        said = windowshop(project, "init", *files, "--name", name).stdout
        return tomllib.loads((project / "windowshop.toml").read_text())["datasets"][name]["features"], said

    for english, german in {
        " boot": "e Stiefel aus Leder",
        " scarf": "er Schal für Damen",
        " kettle": "er Wasserkocher",
    }.items():
        replace_in(project / "products.csv", english, german)
    assert features("quick")[0] == {
        "preset": "joint",
        "text": presets.MULTILINGUAL_TEXT,
        "image": presets.MULTILINGUAL_TOWERS,
    }
    monkeypatch.setattr(presets, "_operations_per_second", lambda: 1e8)
    written, said = features("slow")
    assert written == {"preset": "light", "text": presets.MULTILINGUAL_TEXT} and "5 hours" in said
