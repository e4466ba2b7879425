"""Keeping the bucket of `publish_to` in step with what is live."""

from windowshop.models.model_folder import SERVED_FILES, is_whole
from windowshop.storage.errors import DataError
from windowshop.storage.remote.model_bucket import bucket_url
from windowshop.storage.store.registry import Registry


class BucketError(DataError):
    """The store has changed, and the bucket has not."""


def update_bucket(registry: Registry, url: str | None) -> None:
    if url is None or not registry.published():
        return
    from windowshop.storage.remote.model_upload import upload_model

    with registry.lock():  # or an upload could overtake a later rollback's
        try:
            if not (live := next(filter(is_whole, registry.accepted()), None)):
                raise DataError("No accepted model is whole.")
            files = [live / name for name in SERVED_FILES if (live / name).exists()]
            upload_model(f"{bucket_url(url)}/{registry.folder.name}", live.name, files)
        except (DataError, ValueError) as error:
            raise BucketError(
                f"The store is up to date, but the bucket is not. {str(error).rstrip('.')}. "
                "`windowshop run` tries again."
            ) from error
