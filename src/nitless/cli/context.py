"""`nitless context`"""

from typing import Any

import click
from msgspec import Struct
from msgspec.structs import replace

from nitless.cli.formats import print_json
from nitless.cli.options import TargetOptions, setting_options, target_options, terminal_layers
from nitless.cli.run_review import RunOptions, open_target
from nitless.cli.terminal import has_colour
from nitless.config.layers import SettingsLayers
from nitless.core.change import FileOutcome
from nitless.core.context import AffectedDefinition, RuleFile
from nitless.core.finding import Finding
from nitless.core.secrets import redact, redact_prompt, remembering
from nitless.core.signals import run_until_stopped
from nitless.core.text import count, estimate_tokens, printable
from nitless.llm.budget import Budget
from nitless.llm.client import ModelClient
from nitless.llm.endpoint import choose_endpoint
from nitless.llm.price_list import SET_PRICES
from nitless.publish.wording import dollars
from nitless.review.engine.across_parts import across_parts
from nitless.review.engine.intent import intent_sections
from nitless.review.engine.planning import plan_requests
from nitless.review.engine.prompt import PHASES
from nitless.review.findings.incremental import PriorReviews
from nitless.review.input import no_progress


class PreviewExcerpt(Struct):
    """One excerpt that the model would see. `request` is the number of the request that holds it."""

    request: int
    kind: str
    path: str
    why: str
    tokens: int
    text: str


class ContextPreview(Struct, kw_only=True):
    """The output of `nitless context`: what a review would send to the model, and its estimated price."""

    excerpts: list[PreviewExcerpt]
    notes: list[str]
    touched: tuple[AffectedDefinition, ...]
    findings: tuple[Finding, ...]
    left_out: tuple[FileOutcome, ...]
    rule_files: tuple[RuleFile, ...]
    requests: int
    tokens: int
    usd: float | None
    model: str | None
    host: str | None


@click.command("context")
@target_options
@click.option("--format", "form", type=click.Choice(["text", "json"], case_sensitive=False), default="text")
@click.option("--brief", is_flag=True, help="List the excerpts without their text.")
@setting_options
def command(form: str, brief: bool, **flags: Any) -> None:
    """Show what the model would see, why, and its price. No model is asked."""
    target = TargetOptions.take(flags)
    with remembering():
        preview = run_until_stopped(_preview(target, terminal_layers(flags)))
    if form == "json":
        print_json(preview)
    else:
        click.echo("\n".join(_lines(preview, brief)), color=has_colour())


async def _preview(target: TargetOptions, layers: SettingsLayers) -> ContextPreview:
    async with open_target(target, layers, RunOptions(), no_progress) as (review, runtime):
        endpoint = choose_endpoint(review.settings, runtime.env)
        budget = Budget(review.settings.max_cost_usd)
        model = ModelClient(endpoint, review.settings, budget, runtime.http) if endpoint else None
        review = replace(review, model=model)
        planned = plan_requests(review, PriorReviews(), None)
    context = planned.context
    phases = 1 if review.settings.phases == "combined" else len(PHASES)
    code = [part for part in context.parts if not part.is_low_priority]
    parts = [*context.parts, *(code if review.settings.effort == "deep" else ())] * phases
    parts += [across_parts(code, [""] * len(code))] if len(code) > 1 else []
    sizes = [planned.tokens(review, part) for part in parts]
    prices = [model.estimate_usd(size) if model else None for size in sizes]
    sections = intent_sections(planned.background.description)
    intent = [
        PreviewExcerpt(1, "intent", title, "in every request", estimate_tokens(text), redact_prompt(text))
        for title, text in sections.items()
        if text and context.parts
    ]
    return ContextPreview(
        excerpts=intent
        + [
            PreviewExcerpt(
                number,
                excerpt.kind,
                excerpt.path,
                excerpt.why,
                estimate_tokens(excerpt.text),
                redact_prompt(excerpt.text),
            )
            for number, part in enumerate(context.parts, 1)
            for excerpt in (*planned.background.conventions, *part.excerpts)
        ],
        notes=[*review.notices, *context.limits, *(note for part in context.parts for note in part.notes)],
        touched=context.touched,
        findings=tuple(replace(each, quote=redact(each.quote, each.file)) for each in context.findings),
        left_out=review.change.left_out,
        rule_files=context.rule_files,
        requests=len(sizes),
        tokens=sum(sizes),
        usd=None if None in prices else sum(filter(None, prices)),
        model=endpoint.model if endpoint else None,
        host=endpoint.host if endpoint else None,
    )


def _lines(preview: ContextPreview, brief: bool) -> list[str]:
    lines = []
    for excerpt in preview.excerpts:
        part = f"part {excerpt.request}, " if preview.excerpts[-1].request > 1 else ""
        about = click.style(printable(f"{part}{excerpt.why}, {count(excerpt.tokens, 'token')}"), dim=True)
        lines.append(f"{click.style(printable(excerpt.path), fg='cyan', bold=True)}  {about}")
        lines += [] if brief else [printable(excerpt.text), ""]
    lines += [printable(f"Left out: {file.path} ({file.reason})") for file in preview.left_out]
    lines += [printable(f"Rule file: {file.path} ({file.outcome})") for file in preview.rule_files]
    lines += [printable(f"Structural finding: {finding.place}  {finding.title}") for finding in preview.findings]
    lines += [printable(f"Note: {note}") for note in preview.notes]
    total = f"{count(preview.requests, 'request')}, about {count(preview.tokens, 'token')} with the instructions"
    if preview.model is None:
        price = "no model is set, so there is no price"
    elif preview.usd is None:
        price = f"the price of {preview.model} at {preview.host} is not known; {SET_PRICES}"
    else:
        price = f"about {dollars(preview.usd)} for {preview.model} at {preview.host}"
    return [*lines, click.style(printable(f"{total}; {price}."), bold=True)]
