"""A pool's mounts, as ARM takes them."""

from batchyard.plan.late import Late
from batchyard.plan.wire import Body
from batchyard.spec.mounts import MountSpec


def mount_body(name: str, mount: MountSpec) -> Body:
    return {
        "azureBlobFileSystemConfiguration": {
            "accountName": Late("storageAccount"),
            "containerName": mount.container,
            "relativeMountPath": name,
            "identityReference": {"resourceId": Late("identity")},
            # blobfuse mounts as root, and FUSE keeps everyone else out unless told otherwise.
            "blobfuseOptions": "-o allow_other" + (" -o ro" if mount.read_only else ""),
        }
    }
