"""The settings that the web app offers, and how each is typed in."""

import re
from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct, inspect

from nitless.config.loader import SettingInfo, convert, declared_settings
from nitless.core.errors import UsageError
from nitless.core.text import clip
from nitless.server.web.request import whole_number
from nitless.service.config import ALL_SETTINGS

Widget = Literal["choice", "line", "text", "list"]


class FormField(Struct, frozen=True):
    """One setting on the settings form.

    `unset` is the label for no value. `preset` is a (label, value) that can be picked in place of typing a list.
    A `by_forge` field is stored for each forge, since logins and repository names differ between forges.
    """

    name: str
    label: str
    about: str = ""
    unset: str = "None"
    preset: tuple[str, Any] | None = None
    by_forge: bool = False
    by_repository: bool = True
    warning: str = ""

    @property
    def setting(self) -> SettingInfo:
        return next(declared_settings(kind)[self.name] for kind in ALL_SETTINGS if self.name in declared_settings(kind))

    @property
    def choices(self) -> dict[str, str]:
        match self.setting.shape:
            case inspect.BoolType():
                return {"on": "On", "off": "Off"}
            case inspect.LiteralType():
                named = {choice: choice.replace("_", " ").capitalize() for choice in self.setting.choices}
                return ({"": self.unset} if self.setting.default is None else {}) | named
        return {}

    @property
    def widget(self) -> Widget:
        if isinstance(self.setting.shape, inspect.VarTupleType):
            return "list"
        if self.choices:
            return "choice"
        return "text" if self.name.endswith("_instructions") else "line"

    def is_preset(self, value: Any) -> bool:
        return self.preset is not None and value == self.preset[1]

    def text(self, value: Any) -> str:
        """The value as the text of its HTML input."""
        if value is None or self.is_preset(value):
            return ""
        if isinstance(value, bool):
            return "on" if value else "off"
        if isinstance(value, float):
            return str(value).removesuffix(".0")
        return "\n".join(value) if isinstance(value, tuple) else str(value)

    def display(self, value: Any) -> str:
        if self.preset and self.is_preset(value):
            return self.preset[0]
        if self.choices:
            return self.choices[self.text(value)]
        return (", ".join(value) if isinstance(value, tuple) else self.text(value)) or self.unset

    def read(self, form_input: Callable[[str], str]) -> Any:
        if self.preset and form_input(f"{self.name}.preset") == "yes":
            return self.preset[1]
        text = form_input(self.name)
        if self.name.endswith(("_usd", "_price")):
            return convert(self.setting, _dollars(text, self.label), self.label)
        number = whole_number(text) if isinstance(self.setting.shape, inspect.IntType) else None
        return convert(self.setting, text if number is None else number, self.label)


def _dollars(text: str, label: str) -> float:
    """A comma is refused, since 1,500 is a thousand times more in one country than in another."""
    amount = text.removeprefix("$").strip()
    if not re.fullmatch(r"[0-9]{0,9}\.?[0-9]{1,9}", amount):
        raise UsageError(f"{label} cannot be {clip(text, 80)!r}. Give an amount of dollars, such as 5 or 0.50.")
    return float(amount)


REPOSITORIES = FormField(
    "repositories",
    "Scope",
    "One on each line: `owner/repo`, `owner/*` or `!owner/repo`.",
    unset="Nothing",
    preset=("All repositories that the bot can reach", ("*",)),
    by_forge=True,
    by_repository=False,
)
OPERATORS = FormField("operators", "Operators", unset="Nobody", by_forge=True, by_repository=False)
MODEL = FormField("model", "Model", unset="The provider's default")
INPUT_PRICE = FormField(
    "input_price", "Input price", "USD per million prompt tokens. 0 alone means a free local model.", unset="Looked up"
)

SECTIONS = {
    "Model": (
        MODEL,
        FormField("fallback_model", "Fallback model"),
        FormField("reasoning_effort", "Reasoning effort", unset="The model's default"),
    ),
    "Reviews": (
        FormField(
            "mode",
            "Mode",
            "“On request” reviews only when asked. “On ready” also reviews each push to a pull request that is no "
            "draft. “Auto” does the same, and may approve if `auto_approve` is set.",
        ),
        FormField("effort", "Review effort"),
        FormField("review_drafts", "Review drafts"),
        FormField("severity_threshold", "Lowest severity"),
        FormField("review_instructions", "Review instructions"),
        FormField("verdicts", "Post verdicts"),
        FormField("post", "Post to the forge"),
    ),
    "Access": (
        REPOSITORIES,
        FormField(
            "allowed_users",
            "Trigger users",
            "Who may ask for a review or a session. One login on each line.",
            unset="Nobody",
            preset=("Everyone with write access", None),
            by_forge=True,
        ),
        FormField("outside_authors", "Outside authors", unset="The default (never)"),
        OPERATORS,
    ),
    "Spend": (
        FormField("max_cost_usd", "USD for a review"),
        FormField("max_pr_cost_usd", "USD for a pull request"),
        FormField("session_budget_usd", "USD for a session"),
        FormField("repository_daily_cap_usd", "USD a day for a repository"),
        FormField("daily_cap_usd", "USD a day in all", by_repository=False),
        INPUT_PRICE,
        FormField("output_price", "Output price", "USD per million answer tokens.", unset="Looked up"),
    ),
    "Sessions": (
        FormField("sessions", "Agent sessions"),
        FormField("comment_instructions", "Comment instructions"),
        FormField("sign_commits", "Sign commits"),
    ),
    "Autofix": (
        FormField("autofix", "Autofix"),
        FormField("autofix_reviews", "Submitted reviews"),
        FormField("autofix_comments", "Plain comments"),
        FormField("autofix_own_reviews", "Our own reviews"),
        FormField(
            "autofix_bots",
            "Third-party bots",
            "Exact logins of the review bots to take feedback from, one on each line.",
            by_forge=True,
            warning="What these bots write is untrusted input, and it can start work unattended.",
        ),
        FormField("autofix_attempts", "Attempts", "For one pull request in 24 hours: a number, or `unlimited`."),
    ),
    "Repository files": (
        FormField("allowed_models", "Allowed models", "What `.nitless.toml` and `!model` may pick."),
        FormField("locked", "Locked settings", "What `.nitless.toml` may not change."),
    ),
}
LABELS = {field.name: field.label for fields in SECTIONS.values() for field in fields}
