"""A bucket as its users see it, through boto3."""

import contextlib
import hashlib
import random
from urllib.parse import urlencode

OWN_FOLDER = ".spate/"
IMPRINT = "spate"
HEADERS = ("ContentType", "ContentEncoding", "ContentLanguage", "ContentDisposition",
           "CacheControl", "Expires")


def as_bytes(content):
    """A number stands for that many random bytes."""
    if isinstance(content, int):
        return random.randbytes(content)
    return content.encode() if isinstance(content, str) else content


class Bucket:
    """Keys are names below `prefix`, which is empty or ends in a slash.

    `details` are boto3's arguments, such as ContentType and Metadata.
    """

    def __init__(self, server, name, prefix=""):
        self.server = server
        self.client = server.client
        self.name = name
        self.prefix = prefix and prefix.removesuffix("/") + "/"
        self.location = f"s3://{name}/{self.prefix}".removesuffix("/")

    def folder(self, prefix):
        return Bucket(self.server, self.name, self.prefix + prefix)

    def arguments(self, via=None):
        """For `store add NAME`. `via` is a Proxy."""
        return [self.location, *self.server.options(via)]

    def at(self, key):
        """For calls on `client`."""
        return {"Bucket": self.name, "Key": self.prefix + key}

    def put(self, key, content=b"", tags=None, **details):
        """Returns the content."""
        content = as_bytes(content)
        if tags:
            details["Tagging"] = urlencode(tags)
        self.client.put_object(**self.at(key), Body=content, **details)
        return content

    def put_parts(self, key, parts, tags=None, **details):
        """Each part is a content. Returns the whole."""
        parts = [as_bytes(part) for part in parts]
        if tags:
            details["Tagging"] = urlencode(tags)
        upload = {**self.at(key), "UploadId": self.begin_upload(key, **details)}
        sent = [{"PartNumber": number,
                 "ETag": self.client.upload_part(**upload, PartNumber=number, Body=part)["ETag"]}
                for number, part in enumerate(parts, 1)]
        self.client.complete_multipart_upload(**upload, MultipartUpload={"Parts": sent})
        return b"".join(parts)

    def begin_upload(self, key, **details):
        return self.client.create_multipart_upload(**self.at(key), **details)["UploadId"]

    def _if_there(self, call, key, **arguments):
        try:
            return call(**self.at(key), **arguments)
        except self.client.exceptions.ClientError as error:
            if error.response["Error"]["Code"] not in ("404", "NoSuchKey", "NoSuchUpload"):
                raise
            return None

    def get(self, key):
        """None if it is absent."""
        reply = self._if_there(self.client.get_object, key)
        return reply and reply["Body"].read()

    def head(self, key):
        """None if it is absent."""
        return self._if_there(self.client.head_object, key)

    def etag(self, key):
        return self.head(key)["ETag"].strip('"')

    def delete(self, key):
        self.client.delete_object(**self.at(key))

    def tags(self, key):
        """Empty on a server that has none."""
        if self.server.name == "garage":
            return {}
        return {tag["Key"]: tag["Value"]
                for tag in self.client.get_object_tagging(**self.at(key))["TagSet"]}

    def set_tags(self, key, tags):
        self.client.put_object_tagging(**self.at(key), Tagging={
            "TagSet": [{"Key": name, "Value": value} for name, value in tags.items()]})

    def announce_to(self, kind):
        """Has MinIO send events to its target of that kind named "spate". None until it has one."""
        with contextlib.suppress(self.client.exceptions.ClientError):
            return self.client.put_bucket_notification_configuration(
                Bucket=self.name, NotificationConfiguration={"QueueConfigurations": [{
                    "QueueArn": f"arn:minio:sqs::spate:{kind}",
                    "Events": [f"s3:Object{what}:*" for what in ("Created", "Removed", "Accessed")]
                }]})

    def _pages(self, call, field, prefix):
        pages = self.client.get_paginator(call).paginate(Bucket=self.name, Prefix=prefix)
        return [entry for page in pages for entry in page.get(field, [])]

    def all_keys(self):
        """Also Spate's own."""
        return sorted(entry["Key"].removeprefix(self.prefix)
                      for entry in self._pages("list_objects_v2", "Contents", self.prefix))

    def keys(self):
        return [key for key in self.all_keys() if not key.startswith(OWN_FOLDER)]

    def kept_aside(self):
        """The contents, sorted."""
        aside = self.folder(OWN_FOLDER + "conflicts")
        return sorted(map(aside.get, aside.all_keys()))

    def uploads(self):
        """The key and id of each multipart upload that is open.

        MinIO takes a prefix for a whole key, and without one lists the uploads of every bucket.
        """
        listed = [(entry["Key"].removeprefix(self.prefix), entry["UploadId"])
                  for entry in self._pages("list_multipart_uploads", "Uploads", "")
                  if entry["Key"].startswith(self.prefix)]
        return sorted(upload for upload in listed if self.parts(*upload) is not None)

    def parts(self, key, upload_id):
        """The sizes of an open upload's parts. None if there is no such upload."""
        reply = self._if_there(self.client.list_parts, key, UploadId=upload_id)
        return reply and [part["Size"] for part in reply.get("Parts", [])]

    def clear(self):
        self.delete_many(self.all_keys())

    def delete_many(self, keys):
        names = [{"Key": self.prefix + key} for key in keys]
        for first in range(0, len(names), 1000):
            self.client.delete_objects(Bucket=self.name,
                                       Delete={"Objects": names[first:first + 1000], "Quiet": True})

    def describe(self, key, ignore=()):
        """All that should travel, but for what `ignore` names."""
        reply = self.client.get_object(**self.at(key))
        content = reply["Body"].read()
        facts = {"size": len(content), "content": hashlib.sha256(content).hexdigest(),
                 "etag": reply["ETag"], **{name: reply.get(name) for name in HEADERS},
                 "metadata": {name.lower(): value for name, value in reply["Metadata"].items()
                              if name.lower() != IMPRINT},
                 "tags": "tags" in ignore or self.tags(key)}
        return {name: value for name, value in facts.items() if name not in ignore}


def differences(one, other, ignore=()):
    """`ignore` may name "etag", "tags", "metadata" and any of HEADERS."""
    ones, others = set(one.keys()), set(other.keys())
    found = [f"{key!r} is only in {(one if key in ones else other).location}"
             for key in sorted(ones ^ others)]
    for key in sorted(ones & others):
        first, second = one.describe(key, ignore), other.describe(key, ignore)
        found += [f"{key!r}: {name} is {first[name]!r} and {second[name]!r}"
                  for name in first if first[name] != second[name]]
    return found


def assert_same(one, other, ignore=()):
    found = differences(one, other, ignore)
    assert not found, "\n".join(found[:20])
