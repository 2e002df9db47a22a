"""A reviewer with the whole tree and none of nitless's prompts or limits. It widens the pool of quality.py."""

import asyncio

import msgspec
from msgspec import Struct

from benchmarks.quality_peer import FINDINGS, Listed
from nitless.core.text import clip, decode, split_lines
from nitless.evaluation.sources import LocatedCase
from nitless.llm.client import ModelClient
from nitless.llm.messages import Message, ModelRequest, Tool, ToolCall
from nitless.llm.schema import TEXT, record

MAX_ROUNDS = 50
MAX_RESULT_CHARS = 100_000
TASK = """\
Find every real defect that this change introduces. Read as much of the repository as you need.
When you are done, answer with JSON only. Say in `text` what triggers the defect and what then goes wrong:
{"findings": [{"title": "…", "text": "…", "file": "src/a.py", "line": 12}]}"""
TOOLS = (
    Tool("read", "Read a whole file after the change.", record(argument=TEXT)),
    Tool("read_old", "Read a whole file before the change.", record(argument=TEXT)),
    Tool("grep", "Search the tree for an extended regular expression.", record(argument=TEXT)),
    Tool("list", "List the files under a folder. The root is `.`.", record(argument=TEXT)),
)


class Arguments(Struct):
    argument: str


async def review(located: LocatedCase, model: ModelClient) -> list[Listed]:
    diff = located.repo.run("diff-tree", "-r", "-M", "-p", located.revisions.base, located.revisions.head)
    messages = [Message("system", TASK), Message("user", f"{located.description.title}\n\n{decode(diff)}")]
    rounds = 0
    while True:
        rounds += 1
        request = ModelRequest(purpose="agent", messages=tuple(messages), tools=TOOLS, must_answer=rounds >= MAX_ROUNDS)
        answer = await model.ask(request, lambda reply, last=request.must_answer: read(reply, may_call=not last))
        if not isinstance(answer, Message):
            return answer
        messages.append(answer)
        for call in answer.calls:
            result = await asyncio.to_thread(run, located, call)
            messages.append(Message("tool", clip(result, MAX_RESULT_CHARS) or "Nothing was found.", call_id=call.id))


def read(reply, *, may_call: bool) -> Message | list[Listed]:
    return reply.message if reply.message.calls and may_call else FINDINGS.read(reply, list[Listed])


def run(located: LocatedCase, call: ToolCall) -> str:
    repo, base, head = located.repo, located.revisions.base, located.revisions.head
    try:
        argument = msgspec.json.decode(call.arguments, type=Arguments).argument.replace("\0", "")
    except msgspec.DecodeError as error:
        return f"Bad arguments: {error}"
    if call.name == "grep":
        return decode(repo.attempt("grep", "-nIE", "-e", argument, head).stdout).replace(f"{head}:", "")
    if call.name == "list":
        return decode(repo.attempt("ls-tree", "-r", "--name-only", head, "--", argument).stdout)
    text = repo.read(base if call.name == "read_old" else head, [argument]).get(argument, "")
    return "\n".join(f"{number} {line}" for number, line in enumerate(split_lines(text), 1))
