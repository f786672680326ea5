"""Lists the images that a Batch account offers for its pools."""

from collections.abc import Sequence
from datetime import UTC, datetime

from batchyard.client.workspace import Workspace
from batchyard.dataplane.view_types import ImageView
from batchyard.dataplane.views import image_views


def list_images(workspace: Workspace, words: Sequence[str] = (), *, only_supported: bool = True) -> list[ImageView]:
    """Returns the images that match all of the words, newest first.

    A word matches if it is part of the image's alias, publisher, offer, SKU, node agent or end-of-life date.

    :param only_supported: This leaves out the images that Batch has not verified, and those past their end of life.
    """
    # One item of `words` may itself be several words, as a quoted argument is.
    wanted = " ".join(words).lower().split()
    today = datetime.now(UTC).date().isoformat()
    images: list[ImageView] = []
    for image in image_views(workspace.batch.list("/supportedimages")):
        if only_supported and not _is_supported(image, today):
            continue
        searchable_text = " ".join(value for value in image.values() if isinstance(value, str))
        if all(word in searchable_text for word in wanted):
            images.append(image)
    return images


def _is_supported(image: ImageView, today: str) -> bool:
    has_ended = image["endOfLife"] is not None and image["endOfLife"] < today
    return image["verified"] and not has_ended
