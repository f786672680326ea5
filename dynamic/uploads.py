"""Content that nodes fetch. Each is named after its hash, so it is made and deleted but never changed."""

from pathlib import Path
from typing import NotRequired

import pulumi
from pulumi import dynamic

from batchyard.dynamic.account import AccountAccess, with_provider
from batchyard.dynamic.properties import InAccountProps, changed, is_another_account, is_known
from batchyard.dynamic.provider import Provider, gone
from batchyard.plan.resource_files import BundleKind, Upload
from batchyard.spec.local import LocalContent


class ContentProps(InAccountProps):
    parentId: str
    """The Azure resource id of the container or the application."""
    name: str
    """The blob's name, or the package's version."""
    digest: str
    path: NotRequired[str]
    """The local file or folder, as the config has it."""


class UploadedFileProps(ContentProps):
    url: str
    """The container's URL."""
    text: NotRequired[str]
    """The content itself, if it does not come from a file."""
    bundle: NotRequired[BundleKind]
    """With this, the blob is an archive of the files that `path` stands for."""


class UploadedFile(dynamic.Resource, module="batchyard", name="UploadedFile"):
    """A local file or a text, uploaded as a blob.

    azure-native's own resource would fail while the deployer's new role does not work yet.
    """

    def __init__(
        self,
        name: str,
        upload: Upload,
        *,
        account: AccountAccess,
        container_id: pulumi.Input[str],
        container_url: pulumi.Input[str],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """Declares the upload of one file.

        :param name: The blob's name.
        """
        inputs = {
            "account": account.as_input(),
            "parentId": container_id,
            "url": container_url,
            "name": name,
            "digest": upload.digest,
            "path": upload.path,
            "text": upload.text,
        }
        if upload.bundle:
            inputs["bundle"] = upload.bundle
        super().__init__(_FileProvider(), name, inputs, with_provider(opts, account))


class ApplicationPackage(dynamic.Resource, module="batchyard", name="ApplicationPackage"):
    """This is a version of an application, uploaded and activated. azure-native's own resource takes no content."""

    def __init__(
        self,
        name: str,
        source: LocalContent,
        *,
        account: AccountAccess,
        application_id: pulumi.Input[str],
        version: str,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        inputs = {
            "account": account.as_input(),
            "parentId": application_id,
            "name": version,
            "digest": source.digest,
            "path": source.path,
        }
        super().__init__(_PackageProvider(), name, inputs, with_provider(opts, account))


def _diff_place(olds: ContentProps, news: ContentProps) -> dynamic.DiffResult:
    """Compares where an upload was with where it is to go.

    Content is replaced if it moves. The digest needs no comparing, since the name is made from it.
    """
    place = ["parentId", "name"]
    # Only a file has a URL. It is unknown in the preview of any update to its storage account, which is no move.
    if is_known(news.get("url")):
        place.append("url")
    replaces = changed(olds, news, place)
    if not replaces and is_another_account(olds, news):
        replaces = ["account"]
    # The old and the new place may be the same one, and a delete that came second would then remove the new upload.
    return dynamic.DiffResult(changes=bool(replaces), replaces=replaces, delete_before_replace=True)


class _FileProvider(Provider, kind="uploadedFile"):
    def diff(self, _id: str, olds: UploadedFileProps, news: UploadedFileProps) -> dynamic.DiffResult:
        # A name that only turns to lower case is an update and no replacement, so the old blob stays. See `update`.
        is_respelled = olds["name"] != news["name"] and olds["name"].lower() == news["name"]
        if is_respelled:
            respelled: UploadedFileProps = {**olds, "name": news["name"]}
            result = _diff_place(respelled, news)
            return result if result.changes else dynamic.DiffResult(changes=True)
        return _diff_place(olds, news)

    def update(self, _id: str, _olds: UploadedFileProps, news: UploadedFileProps) -> dynamic.UpdateResult:
        """Uploads the blob again under its name in lower case.

        Release 1 named a job's folder with the job's name as it was typed. Queued tasks still fetch the blob from
        there, so the old blob stays until the resource is deleted. The resource's id remembers the old name.
        """
        return dynamic.UpdateResult(self.create(news).outs)

    def create(self, props: UploadedFileProps) -> dynamic.CreateResult:
        upload = Upload(props["digest"], props.get("path"), props.get("text"), props.get("bundle"))
        # Pulumi runs a provider in the project's folder, where the config's paths start.
        self.uploader(props).put_upload(props["url"], props["name"], upload, root=Path())
        return dynamic.CreateResult(props["name"], dict(props))

    def delete(self, id_: str, props: UploadedFileProps) -> None:
        # The id is the blob's first name. It differs from the present one only after `update`, which leaves two blobs.
        for name in {id_, props["name"]}:
            self.uploader(props).delete_file(props["url"], name)


class _PackageProvider(Provider, kind="applicationPackage"):
    def diff(self, _id: str, olds: ContentProps, news: ContentProps) -> dynamic.DiffResult:
        return _diff_place(olds, news)

    def create(self, props: ContentProps) -> dynamic.CreateResult:
        uploader = self.uploader(props)
        package_id = f"{props['parentId']}/versions/{props['name']}"
        if not uploader.has_package(package_id):
            with uploader.open(props["digest"], props["path"]) as content:
                uploader.put_package(package_id, content)
        return dynamic.CreateResult(package_id, dict(props))

    def read(self, id_: str, props: ContentProps) -> dynamic.ReadResult:
        return dynamic.ReadResult(id_, dict(props)) if self.uploader(props).has_package(id_) else gone()

    def delete(self, id_: str, props: ContentProps) -> None:
        self.uploader(props).delete_package(id_)
