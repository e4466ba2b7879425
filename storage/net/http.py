"""What the photo crawl and the file download agree on: which failures are transient, and how long to wait for them."""

import random
import ssl
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

USER_AGENT = "windowshop"
NOT_FOUND = (404, 410)
MAX_HEADER_BYTES = 65_536  # of one header: the fixed limit of Python's own client
HEADER_TOO_LONG = f"a header of the answer is longer than the limit of {MAX_HEADER_BYTES:,} bytes"
_LONGEST_BACKOFF = 30.0
# OpenSSL's X509_V_ERR codes
_OUT_OF_DATE = (9, 10)
_OTHER_NAME = (62, 64)


def is_transient(status: int) -> bool:
    """Whether asking again may get another answer."""
    return status in (408, 425, 429) or (status >= 500 and status not in (501, 505))


def certificate_fault(error: ssl.SSLCertVerificationError) -> tuple[str, str]:
    """The cause and the fix. Asking again is none."""
    if error.verify_code in _OUT_OF_DATE:
        return (
            "the server's TLS certificate has expired or is not valid yet",
            "Check this machine's clock, and otherwise have the certificate renewed",
        )
    if error.verify_code in _OTHER_NAME:
        return "the server's TLS certificate is for another host", "Use the host name that the certificate was made for"
    return (
        f"the server's TLS certificate is not trusted ({error.verify_message})",
        "If your company or its proxy issued it, set SSL_CERT_FILE to a PEM file with the issuer's certificate",
    )


def backoff(first: float, attempt: int) -> float:
    """Seconds to wait after attempt 0, 1, ...: doubling, and jittered so that workers do not return together."""
    return min(first * 2.0 ** min(attempt, 30), _LONGEST_BACKOFF) * random.uniform(0.5, 1)


def retry_after(header: str | None, now: datetime | None = None) -> float:
    """The seconds that a Retry-After header asks for, as a number or a date; 0 if it is absent or unreadable."""
    text = (header or "").strip()
    if text.replace(".", "", 1).isdecimal():
        return float(text)
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return 0.0
    return max(0.0, (moment.replace(tzinfo=moment.tzinfo or UTC) - (now or datetime.now(UTC))).total_seconds())
