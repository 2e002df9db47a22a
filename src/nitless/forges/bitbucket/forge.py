"""Either edition as a `Forge`."""

from nitless.forges.base import BaseForge
from nitless.forges.kinds import Connection, is_bitbucket_cloud


def connect(connection: Connection) -> BaseForge:
    if is_bitbucket_cloud(connection.site):
        from nitless.forges.bitbucket.cloud.forge import BitbucketCloud

        return BitbucketCloud(connection)
    from nitless.forges.bitbucket.datacenter.forge import BitbucketDataCenter

    return BitbucketDataCenter(connection)
