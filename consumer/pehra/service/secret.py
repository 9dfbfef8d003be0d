"""The key with which a deployment hashes addresses."""

from pehra.kafka.cluster import Cluster
from pehra.service import manifest
from pehra.settings import Settings


def with_secret(cluster: Cluster) -> Settings:
    """The settings for any command that hashes an address: `secret` is the user's, or the generated key.

    It stays empty only in a deployment that began without a key.
    """
    return manifest.checked_settings(cluster, manifest.read(cluster) or manifest.found(cluster))
