"""Secrets in URLs and control characters, kept out of what is shown."""

import pytest

from windowshop.storage.errors import DataError
from windowshop.storage.redaction import escape, escape_lines, redact, redact_config, redact_url, url_alias

URLS = {
    "https://ann:SECRET@shop.test:8443/a@2x.jpg": "https://***@shop.test:8443/a@2x.jpg",
    "https://SECRET@shop.test/a.jpg?SECRET": "https://***@shop.test/a.jpg?***",
    "https://ann@shop.test:SEC@RET@shop.test/a": "https://***@shop.test/a",
    "https://ann:SEC/R?E#T x@shop.test/a": "https://***@shop.test/a",
    "//shop.test/a.jpg?id=1&X-Amz-Signature=SECRET": "//shop.test/a.jpg?***",
    "https://shop.test/a.jpg#access_token=SECRET": "https://shop.test/a.jpg?***",
    "/work/https:/ann:SECRET@shop.test/a.csv": "/work/https:/***@shop.test/a.csv",
    r"https:\/\/ann:SECRET@shop.test\/a?t=SECRET": r"https:\/\/***@shop.test\/a?***",
    "shop.test/a.jpg?token=SECRET": "shop.test/a.jpg?***",
}


@pytest.mark.parametrize("url", URLS)
def test_a_url_loses_its_secrets_alone_and_in_a_message(url):
    assert redact_url(url) == URLS[url]
    assert str(DataError(f"Cannot read '{url}': no answer.")) == f"Cannot read '{URLS[url]}': no answer."
    assert url_alias(url_alias(url)) == url_alias(url) != url_alias(url.replace("SEC", "sec"))


@pytest.mark.parametrize(
    "text", ["https://shop.test:80/a@2x.jpg", "photos/no #1?.jpg", r"C:\a@2x.jpg", "ann@shop.test"]
)
def test_other_text_stays(text):
    assert redact(text) == redact_url(text) == url_alias(text) == text


def test_a_config_is_redacted_at_every_depth():
    config = {"items": {"image": "https://shop.test/my {sku}.jpg?a=b c&t=SECRET"}, "urls": ["a:SECRET@shop.test", 3]}
    assert redact_config(config) == {
        "items": {"image": "https://shop.test/my {sku}.jpg?***"},
        "urls": ["***@shop.test", 3],
    }


def test_control_characters_are_spelled_out():
    assert escape("é\x1b]0;x\x07\x9b\u202e\r\n\t") == r"é\x1b]0;x\x07\x9b\u202e\r\n\t"
    assert escape_lines("a\tb\r\nc\rd\x1b\n") == "a\tb\r\nc\\rd\\x1b\n"
