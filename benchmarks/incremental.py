"""Time a run with nothing to do, and one after 100 products change or arrive. DIR is copied, not changed.

python benchmarks/incremental.py DIR [PRODUCTS]

DIR has been run. Its first data set has a Parquet or CSV catalogue, and local photos that a template names.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from PIL import Image, ImageOps

from windowshop.models import load
from windowshop.pipelines.config.dataset import Dataset, load_config
from windowshop.pipelines.steps.features.vectors import pseudo_texts


def command(label: str, project: Path, *arguments: object) -> str:
    program = Path(sys.executable).with_name("windowshop")
    started = time.perf_counter()
    output = subprocess.run(
        [program, *map(str, arguments), "-C", project], stdout=subprocess.PIPE, check=True, text=True
    )
    print(f"{label}: {time.perf_counter() - started:.1f} s", flush=True)
    return output.stdout


def change_products(data: Dataset, each: int) -> list[str]:
    """Rename `each` products, give as many a new photo, and add twice as many. Returns the new IDs."""
    items = data.source.items
    project = data.layout.project
    path = items.files(project)[0]
    folder = items.photo_folder(project)
    title = items.text[0]
    if not all(place.resolve().is_relative_to(project) for place in (path, folder)):
        sys.exit("The catalogue and the photos must lie in DIR, or be linked from it.")
    as_text = pyarrow.csv.ConvertOptions(column_types={items.item: pa.string()})
    table = pq.read_table(path) if path.suffix == ".parquet" else pyarrow.csv.read_csv(path, convert_options=as_text)
    rows = table.to_pylist()
    pictured = [row for row in rows if row[title] and (folder / items.template.fill(row)).is_file()]
    chosen = pictured[:: len(pictured) // (4 * each)][: 4 * each]
    added = []
    for number, row in enumerate(chosen):
        photo = ImageOps.mirror(Image.open(folder / items.template.fill(row)).convert("RGB"))
        if number >= 2 * each:
            added.append(row := row | {items.item: f"999{number:07}"})
        if not each <= number < 2 * each:
            row[title] = f"Edition {number} {row[title]}"
        if number >= each:
            (target := folder / items.template.fill(row)).parent.mkdir(exist_ok=True)
            photo.save(target, comment=str(number))  # products may share a photo; these must all differ
    write = pq.write_table if path.suffix == ".parquet" else pyarrow.csv.write_csv
    write(pa.Table.from_pylist(rows + added, table.schema), path)
    return [row[items.item] for row in added]


def main(source: Path, products: int = 100) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch).resolve() / "project"
        shutil.copytree(
            source, project, copy_function=shutil.copyfile
        )  # follows links, so no edit reaches the original
        for folder in project.glob("**/"):
            folder.chmod(0o700)
        data = next(iter(load_config(project).values()))
        each = products // 4

        def run(label: str) -> dict[str, int]:
            output = command(label, project, "run", "--json", "--dataset", data.name)
            return {kind: n for kind, n in json.loads(output)["datasets"][data.name]["computed"].items() if n}

        print(f"  computed {run('settling the copy')}")
        if computed := run("a run with nothing to do"):
            sys.exit(f"It computed {computed}.")

        labels_before = set(pseudo_texts(data))
        added = change_products(data, each)
        started = time.perf_counter()
        computed = run(f"a run after {each} new titles, {each} new photos and {2 * each} new products")
        model = load(data.layout.models)
        ranked = model.recommend(model.recommend([], k=1), k=len(labels := pseudo_texts(data)))
        print(f"until the published model, loaded anew, ranks them: {time.perf_counter() - started:.1f} s")

        expected = dict.fromkeys(["images", "text", "image", "pseudo_image"], 3 * each)
        expected |= {
            "pseudo_text": len(set(labels) - labels_before),
            "painted": 3 * each * data.features.uses_diffusion,
        }
        expected = {kind: count for kind, count in expected.items() if count}
        print(f"  computed {computed}\n  expected {expected}")
        if computed != expected or set(added) - set(ranked):
            sys.exit(f"Not as expected; {len(set(added) - set(ranked))} new products are not recommendable.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
