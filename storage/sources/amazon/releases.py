"""How the three releases of the Amazon reviews differ: where their files lie, and what their fields are called."""

from dataclasses import dataclass
from typing import Literal

Reviews = Literal["5-core", "all"]

_MCAULEY_LAB = "https://mcauleylab.ucsd.edu/public_datasets/data"


@dataclass(frozen=True)
class Release:
    base_url: str
    reviews: dict[Reviews, str]  # below `base_url`, with {} for the category; the first is the default
    metadata: str
    own_keys: frozenset[str]  # of reviews and of metadata, which no other release has
    user_key: str = "reviewerID"
    item_key: str = "asin"
    time_key: str = "unixReviewTime"
    ticks_per_second: int = 1
    python_literals: bool = False


RELEASES = {
    2014: Release(
        base_url="https://snap.stanford.edu/data/amazon/productGraph/categoryFiles",
        reviews={"5-core": "reviews_{}_5.json.gz", "all": "reviews_{}.json.gz"},
        metadata="meta_{}.json.gz",
        own_keys=frozenset({"helpful", "imUrl", "related"}),
        python_literals=True,
    ),
    2018: Release(
        base_url=_MCAULEY_LAB,
        reviews={"5-core": "amazon_v2/categoryFilesSmall/{}_5.json.gz", "all": "amazon_v2/categoryFiles/{}.json.gz"},
        metadata="amazon_v2/metaFiles2/meta_{}.json.gz",
        own_keys=frozenset({"verified", "category", "main_cat", "also_buy", "also_view", "imageURL"}),
    ),
    2023: Release(
        base_url=_MCAULEY_LAB,
        reviews={
            "all": "amazon_2023/raw/review_categories/{}.jsonl.gz",
            "5-core": "amazon_2023/benchmark/5core/rating_only/{}.csv.gz",
        },
        metadata="amazon_2023/raw/meta_categories/meta_{}.jsonl.gz",
        own_keys=frozenset({"parent_asin"}),
        user_key="user_id",
        item_key="parent_asin",  # `asin` is a size or colour, and has no metadata of its own
        time_key="timestamp",
        ticks_per_second=1000,
    ),
}
