"""Either edition as a `Forge`."""

from nitless.forges.base import BaseForge
from nitless.forges.bitbucket import is_cloud
from nitless.forges.kinds import Connection


def connect(connection: Connection) -> BaseForge:
    if is_cloud(connection.site):
        from nitless.forges.bitbucket.cloud.forge import BitbucketCloud

        return BitbucketCloud(connection)
    from nitless.forges.bitbucket.datacenter.forge import BitbucketDataCenter

    return BitbucketDataCenter(connection)
