"""Control characters in IDs are printed as text, and stay as they are in data."""

import click
import pyarrow as pa
import pyarrow.parquet as pq
from click.testing import CliRunner
from shop import make_shop, windowshop, write_csv

from windowshop.pipelines.cli.escaping import escaping_output

ODD = "a\x1b]0;title\x07\x1b[31m\x9b\u202e\tb"
SHOWN = r"a\x1b]0;title\x07\x1b[31m\x9b\u202e\tb"


def test_an_id_with_escapes_is_shown_as_text_and_still_accepted(tmp_path):
    project = make_shop(tmp_path)
    for path in project / "events.csv", project / "products.csv":
        path.write_text(path.read_text().replace("007,", f"{ODD},"), encoding="utf-8")
    write_csv(project / "events.csv", [["u1", f"{ODD}2", "2024-03-01"]], "a")
    assert f"such as {SHOWN}2" in windowshop(project, "check").stdout
    windowshop(project, "run")

    assert windowshop(project, "recommend", "006", "--allow", SHOWN).output == f"{SHOWN}\n"
    answers = [windowshop(project, "recommend", "--scores", item) for item in (ODD, SHOWN, f"{ODD}3")]
    assert answers[0].output == answers[1].output != answers[2].stdout
    assert answers[2].stderr == f"Skipped unknown IDs: {SHOWN}3\n"

    pq.write_table(pa.table({"session_id": [1], "item_id": ["006"]}), project / "in.parquet")
    windowshop(project, "recommend", "--sessions", project / "in.parquet", "--out", project / "out.parquet")
    assert ODD in pq.read_table(project / "out.parquet")["item_id"].to_pylist()


def test_whatever_a_command_prints_is_escaped():
    @click.command()
    def show():
        with escaping_output():
            click.echo(f"{ODD}\nnext")

    assert CliRunner().invoke(show).output == SHOWN.replace(r"\t", "\t") + "\nnext\n"
