"""Values in a forge's JSON that end up in addresses and in git's arguments."""

from typing import Annotated

from msgspec import Meta

RepoName = Annotated[str, Meta(pattern=r"\A(?!\.\.?/)[\w.-]+/(?!\.\.?\Z)[\w.-]+\Z")]
Number = Annotated[int, Meta(gt=0, lt=2**31)]
CommitId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{0,64}\Z")]
