"""Either edition's webhooks."""

from nitless.forges.bitbucket import is_cloud
from nitless.forges.bitbucket.cloud.hooks import CloudHooks
from nitless.forges.bitbucket.datacenter.hooks import DataCenterHooks
from nitless.forges.webhooks import WebhookParser


def hooks(site: str) -> WebhookParser:
    return CloudHooks(site) if is_cloud(site) else DataCenterHooks(site)
