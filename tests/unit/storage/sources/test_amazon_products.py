import pytest

from windowshop.storage.sources.amazon.products import describe

PHOTO = "https://photos.test/I/41a.jpg"


@pytest.mark.parametrize(
    ("price", "amount"),
    [("$1,250.00", 1250), ("$10.00 - $20.00", 15), (4.5, 4.5), ("", None), (".a-box{margin:14px}", None), ("—", None)],
)
def test_price(price, amount):
    assert describe({"price": price}).price == amount


@pytest.mark.parametrize(
    ("title", "text"),
    [
        (' <span class="a">Salt &amp; pepper</span>\n', "Salt & pepper"),
        ("\nvar aPageStart = (new Date()).getTime();\nvar ue_t0=1;", None),
        ("<br>", None),
    ],
)
def test_title(title, text):
    assert describe({"title": title}).text == text


@pytest.mark.parametrize(
    ("tail", "features", "category"),
    [
        (["Bats &amp; Balls"], [], "Bats & Balls"),
        (["eBook Readers with Wi-Fi"], [], "eBook Readers with Wi-Fi"),
        (["Misc."], ["Toys"], "Misc."),
        (["Bats", "No fees, ever.", "Red"], [], "Bats"),
        (["Bats", "3 layers of willow"], [], "Bats"),
        (["Bats", "100% Willow", "Imported"], [], "Bats"),
        (["Bats", "Willow", "Hand Made"], ["<span>Willow</span>", "Hand Made"], "Bats"),
        (["Bats", "</span></span>"], [], "Bats"),
    ],
)
def test_category_is_the_last_entry_before_the_bullets(tail, features, category):
    assert describe({"category": ["Toys", *tail], "feature": features}).category == category


@pytest.mark.parametrize("categories", [["Toys", "Bats"], [["Toys", "Bats", ""], ["Sport"]]])
def test_category_in_the_other_releases(categories):
    assert describe({"categories": categories}).category == "Bats"


@pytest.mark.parametrize(
    "record",
    [
        {"imUrl": PHOTO},
        {"imageURL": ["https://photos.test/small.jpg"], "imageURLHighRes": [PHOTO, "https://photos.test/back.jpg"]},
        {"image": ["https://photos.test/I/41a._SX38_SY50_CR,0,0,38,50_.jpg"]},
        {"images": [{"variant": "PT01", "large": "https://photos.test/back.jpg"}, {"variant": "MAIN", "large": PHOTO}]},
        {"images": [{"variant": "PT01", "large": None, "hi_res": PHOTO}]},
    ],
)
def test_image(record):
    assert describe(record).image == PHOTO


@pytest.mark.parametrize("url", ["https://photos.test/icons/no-img-sm.gif", "photo.jpg", "https://photos.test/\ud800"])
def test_placeholders_and_non_urls_are_no_image(url):
    assert describe({"imUrl": url}).image is None


@pytest.mark.parametrize("value", [None, True, {"a": 1}, [], [[]], [None, {}], ""])
def test_fields_of_the_wrong_type_are_missing(value):
    for keys in ("title", "category", "feature", "price", "imageURL", "imUrl"), ("categories", "images"):
        assert describe(dict.fromkeys(keys, value)) == (None, None, None, None)
