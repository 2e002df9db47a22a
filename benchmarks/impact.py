"""Time the MCP tool `impact` through the SDK's client: python -m benchmarks.impact CHECKOUT [NAME...]

It asks about the checkout's change, and then about each name. CPU time includes git's processes, and needs Linux.
"""

import asyncio
import os
import statistics
import sys
import time
from pathlib import Path

from mcp import Client, StdioServerParameters

RUNS = 9


def server_cpu_seconds() -> float:
    children = "".join(path.read_text() for path in Path("/proc/self/task").glob("*/children"))
    fields = Path(f"/proc/{children.split()[0]}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


async def time_impact(checkout: str, name: str = "", runs: int = RUNS) -> tuple[float, float]:
    """The median seconds and mean CPU seconds of a call, after the first."""
    arguments = ["-m", "nitless", "mcp", "--repo", checkout]
    async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:
        result = await client.call_tool("impact", {"name": name})
        assert not result.is_error, result
        cpu, seconds = server_cpu_seconds(), []
        for _ in range(runs):
            started = time.perf_counter()
            await client.call_tool("impact", {"name": name})
            seconds.append(time.perf_counter() - started)
        return statistics.median(seconds), (server_cpu_seconds() - cpu) / runs


def main(checkout: str, *names: str) -> None:
    for name in ("", *names):
        seconds, cpu = asyncio.run(time_impact(checkout, name))
        print(f"{name or 'the change'}: median {seconds:.2f} s, mean CPU {cpu:.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
