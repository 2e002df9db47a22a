"""Set up the opencode agent in a sandbox, with the broker as its only model."""

import shutil
from collections.abc import Mapping
from pathlib import Path

import msgspec

from nitless.broker.model_route import MODEL_URL, ModelRoute
from nitless.config.settings import Settings
from nitless.sandbox.base import BIN, Sandbox, SandboxError

# opencode runs plugins and obeys instructions from files of these names, some in spite of its own switches.
AGENT_FILES = frozenset(
    {".opencode", "opencode.json", "opencode.jsonc", ".claude", ".agents", "agents.md", "claude.md", "context.md"}
)

_PACKAGES = {"anthropic": "@ai-sdk/anthropic", "openai": "@ai-sdk/openai"}
_DISABLED = (
    *("AUTOUPDATE", "CLAUDE_CODE", "DEFAULT_PLUGINS", "EXTERNAL_SKILLS", "LSP_DOWNLOAD", "MODELS_FETCH"),
    *("PROJECT_CONFIG", "SHARE"),
)
_DENIED_TOOLS = (
    *("webfetch", "websearch", "question", "doom_loop"),
    *("grep", "glob"),  # They would have to download ripgrep. The shell does their work.
    "task",  # A sub-agent's steps are not reported, so they could be neither shown nor counted.
)
_DEFAULT_WINDOW = 128_000


async def install(sandbox: Sandbox, host_env: Mapping[str, str]) -> None:
    """Copy the binary in, unless this machine has none and the sandbox has its own."""
    if binary := _find_binary(sandbox.settings, host_env):
        with binary.open("rb") as content:
            await sandbox.write(f"{BIN}/opencode", content, executable=True)
    elif not (await sandbox.run("command -v opencode", seconds=60)).ok:
        raise SandboxError("opencode was not found. Run `npm install -g opencode-ai@1`, or set opencode_path.")


def variables(route: ModelRoute, token: str) -> dict[str, str]:
    limit = {"context": route.window or _DEFAULT_WINDOW, "output": route.max_output}
    provider = {
        "npm": _PACKAGES.get(route.endpoint.provider, "@ai-sdk/openai-compatible"),
        "options": {"baseURL": MODEL_URL, "apiKey": token},
        "models": {route.model: {"tool_call": True, "limit": limit}},
    }
    config = {
        **dict.fromkeys(("autoupdate", "snapshot", "lsp", "formatter"), False),
        **dict.fromkeys(("model", "small_model"), f"broker/{route.model}"),
        "share": "disabled",
        "enabled_providers": ["broker"],
        "provider": {"broker": provider},
        # A permission left at "ask" would end the run.
        "permission": {"*": "allow", **dict.fromkeys(_DENIED_TOOLS, "deny")},
    }
    env = {f"OPENCODE_DISABLE_{name}": "1" for name in _DISABLED} | {"OPENCODE_PURE": "1", "npm_config_offline": "true"}
    return env | {"OPENCODE_CONFIG_CONTENT": msgspec.json.encode(config).decode()}


def is_agent_file(path: str) -> bool:
    return not AGENT_FILES.isdisjoint(path.lower().split("/"))


def _find_binary(settings: Settings, env: Mapping[str, str]) -> Path | None:
    if not (name := settings.opencode_path or shutil.which("opencode", path=env.get("PATH"))):
        return None
    given = Path(name).expanduser().resolve()
    # npm installs a script that starts the binary from a package below it.
    for path in (given, *sorted(given.parent.parent.glob("node_modules/opencode-linux-*/bin/opencode"))):
        if path.is_file():
            with path.open("rb") as file:
                if file.read(4) == b"\x7fELF":
                    return path
    if settings.opencode_path:
        raise SandboxError(f"opencode_path names {name}, which is not a Linux program. Give opencode's Linux binary.")
    return None
