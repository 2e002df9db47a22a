"""Either edition's webhooks."""

from nitless.forges.bitbucket.cloud.hooks import CloudHooks
from nitless.forges.bitbucket.datacenter.hooks import DataCenterHooks
from nitless.forges.kinds import is_bitbucket_cloud
from nitless.forges.webhooks import WebhookParser


def hooks(site: str) -> WebhookParser:
    return CloudHooks(site) if is_bitbucket_cloud(site) else DataCenterHooks(site)
