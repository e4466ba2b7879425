import pytest
from table_cells import cells, opened

from windowshop.storage.errors import DataError
from windowshop.storage.tables import encoding

TITLES = {
    "cp1251": ["Чайник электрический стальной", "Шарф из шерсти, серый", "Набор чашек для кофе"],
    "gbk": ["不锈钢电热水壶家用大容量", "男士羊毛围巾冬季加厚", "陶瓷咖啡杯套装"],
    "euc_kr": ["스테인리스 전기 주전자", "남성용 겨울 목도리", "도자기 커피잔 세트입니다"],
    "shift_jis": ["ステンレスの電気ケトル", "あたたかいウールのマフラー", "コーヒーカップのセット"],
    "big5": ["不鏽鋼電熱水壺家用大容量", "男士羊毛圍巾冬季加厚", "陶瓷咖啡杯組合"],
    "cp1250": ["Czajnik elektryczny ze stali, biały", "Wełniany szalik męski", "Zestaw świeczników i filiżanek, duży"],
    "cp1256": ["غلاية كهربائية من الفولاذ", "وشاح من الصوف للرجال", "طقم فناجين للقهوة"],
    "cp1252": ["Théière en fonte émaillée", "Écharpe à rayures", "Größe M – für Kinder"],
}


def write(folder, titles, name):
    path = folder / "items.csv"
    path.write_bytes("".join(f"{sku};{title}\n" for sku, title in [("sku", "title"), *enumerate(titles)]).encode(name))
    return path


def read(path, **settings):
    return [title for _, title in cells(path, "title", **settings)]


@pytest.mark.parametrize("name", TITLES)
def test_a_legacy_encoding_is_found(tmp_path, name):
    path = write(tmp_path, TITLES[name], name)
    assert read(path) == TITLES[name]
    (table,) = opened(path)
    assert read(path, encoding=table.encoding) == TITLES[name]
    assert f"was read as {table.encoding}" in table.notes[0]


@pytest.mark.parametrize("name", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("title", ["12,50 €", "É", "™", "ÄÖÜ ß", "£5", "Café", "Men’s"])
def test_one_accent_far_down_is_enough(tmp_path, monkeypatch, name, title):
    monkeypatch.setattr(encoding, "_PART_BYTES", 7)
    path = write(tmp_path, ["Plain mug"] * 30 + [title], name)
    assert path.read_bytes().decode(opened(path)[0].encoding).endswith(f";{title}\n")


@pytest.mark.parametrize("saved", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("named", ["cp1251", "utf-16"])
def test_an_export_that_is_now_unicode_outranks_the_config(tmp_path, saved, named):
    assert read(write(tmp_path, TITLES["cp1251"], saved), encoding=named) == TITLES["cp1251"]


def test_too_little_text_is_not_guessed_at(tmp_path):
    path = write(tmp_path, ["Стол"], "cp1251")
    with pytest.raises(DataError, match=r'set `encoding` in the config; it may be .*"cp1251"'):
        read(path)
    assert read(path, encoding="cp1251") == ["Стол"]


def test_one_stray_byte_does_not_turn_utf8_into_garbage(tmp_path):
    path = write(tmp_path, TITLES["cp1252"], "utf-8")
    path.write_bytes(path.read_bytes() + b"9;Caf\xe9\n")
    with pytest.raises(DataError, match="partly UTF-8"):
        read(path)
