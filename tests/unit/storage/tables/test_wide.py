import pytest
from table_cells import cells, opened


def write(folder, *lines):
    (folder / "visits.csv").write_text("\n".join(lines))
    return folder / "visits.csv"


@pytest.mark.parametrize("name", ["{field} (actions {number})", "actions_{number}_{field}"])
def test_each_filled_action_is_a_row(tmp_path, name):
    numbered = [name.format(field=field, number=number) for number in (0, 10, 2) for field in ("sku", "at")]
    header = ",".join(["visit", *numbered])
    path = write(tmp_path, header, "v1,a,1,c,3,,2", "v2,,,,,,", header, "v3,d,4,,,,")
    assert opened(path)[0].columns == ["visit", "actions.sku", "actions.at"]
    assert cells(path, "visit", "actions.sku", "actions.at") == [
        (2, "v1", "a", "1"),
        (2, "v1", None, "2"),
        (2, "v1", "c", "3"),
        (3, "v2", None, None),
        (5, "v3", "d", "4"),
    ]
    assert cells(path, "visit", numbered[0]) == [(2, "v1", "a"), (3, "v2", None), (5, "v3", "d")]


def test_an_actions_own_list(tmp_path):
    path = write(tmp_path, "acts_0_at,acts_1_at,acts_1_items_0_sku,acts_1_items_1_sku", "1,2,a,b")
    assert cells(path, "acts.at", "acts.items.sku") == [(2, "1", None), (2, "2", "a"), (2, "2", "b")]


def test_columns_numbered_from_one_are_left_alone(tmp_path):
    header = ["Attribute_1_name", "Attribute_2_name", "Price (tier 1)"]
    assert opened(write(tmp_path, ",".join(header), "a,b,1"))[0].columns == header
