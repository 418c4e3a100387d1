"""Times the language server from an edit to its race diagnostics, and watches its memory.

    python benchmarks/server.py KERNEL.mlir [--edits 1000]

The edits weaken the first `rocdl.wait.asyncmark` and mend it again, by turns. Each also changes an op's
text, so that no result can be reused. The client speaks the protocol itself, to add no time of its own.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from statistics import median, quantiles
from typing import Any

_WAIT = re.compile(r"rocdl\.wait\.asyncmark (\d+)")
_WARM_UP = 20  # edits
_BASELINE_RUNS = 3  # at each look at the memory, so that both sides meet the same load


class Client:
    def __init__(self, uri: str) -> None:
        command = [sys.executable, "-m", "asynclint", "lsp", "--debounce", "0"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.document: dict[str, Any] = {"uri": uri, "version": 0}
        self.request("initialize", {"capabilities": {}})
        self.send("initialized", {})

    def send(self, method: str, params: object, **rest: object) -> None:
        assert self.process.stdin
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **rest}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def receive(self) -> Any:
        stream = self.process.stdout
        assert stream
        headers = b" ".join(iter(lambda: stream.readline().strip(), b""))
        length = re.search(rb"Content-Length: (\d+)", headers)
        if length is None:
            sys.exit("the server ended")
        return json.loads(stream.read(int(length[1])))

    def request(self, method: str, params: object) -> Any:
        self.send(method, params, id=method)
        while (message := self.receive()).get("id") != method:
            pass
        return message["result"]

    def errors_after(self, text: str) -> int:
        """Opens or changes the file, and waits for the first diagnostics of the new version."""
        is_open = bool(self.document["version"])
        self.document["version"] += 1
        if is_open:
            change = {"textDocument": self.document, "contentChanges": [{"text": text}]}
            self.send("textDocument/didChange", change)
        else:
            self.send(
                "textDocument/didOpen",
                {"textDocument": {**self.document, "languageId": "mlir", "text": text}},
            )
        while (params := self.receive().get("params", {})).get("version") != self.document["version"]:
            pass
        return sum(each["severity"] == 1 for each in params["diagnostics"])

    def close(self) -> None:
        self.request("shutdown", None)
        self.send("exit", None)
        self.process.wait()


def memory(pid: int) -> str:
    """Of the server and its workers. A restarted worker would hide a leak, so their ids are shown."""
    time.sleep(1)  # for the tuning to end
    table = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,rss="], capture_output=True, text=True, check=True)
    rows = (map(int, line.split()) for line in table.stdout.splitlines())
    sizes = {own: size / 1024 for own, parent, size in rows if pid in (own, parent)}
    return f"{sum(sizes.values()):.1f} MiB ({', '.join(f'{own}: {size:.1f}' for own, size in sizes.items())})"


def time_iree_opt(path: Path) -> list[float]:
    """One run, or none if the command is missing or rejects the file."""
    command = shutil.which("iree-opt", path=sysconfig.get_path("scripts")) or shutil.which("iree-opt")
    start = time.perf_counter()
    if command is None or subprocess.run([command, str(path)], stdout=subprocess.DEVNULL).returncode:
        return []
    return [time.perf_counter() - start]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kernel", type=Path, help="a clean kernel whose first mark wait is tight")
    parser.add_argument("--edits", type=int, default=1000)
    args = parser.parse_args()
    text = args.kernel.read_text(encoding="utf-8") if args.kernel.is_file() else ""
    if (wait := _WAIT.search(text)) is None or args.edits < 10:
        parser.error("it takes a file with a `rocdl.wait.asyncmark`, and at least 10 edits")

    start = time.perf_counter()
    client = Client(args.kernel.resolve().as_uri())
    client.errors_after(text)
    print(f"start to first diagnostics: {1000 * (time.perf_counter() - start):.0f} ms")
    whole = {"start": {"line": 0, "character": 0}, "end": {"line": text.count("\n"), "character": 0}}
    times: dict[bool, list[float]] = {True: [], False: []}
    baselines: list[float] = []
    for number in range(-_WARM_UP, args.edits + 1):
        is_racy = bool(number % 2)
        edited = f"rocdl.wait.asyncmark {int(wait[1]) + is_racy} {{edit = {number}}}"
        start = time.perf_counter()
        errors = client.errors_after(text[: wait.start()] + edited + text[wait.end() :])
        times[is_racy] += [time.perf_counter() - start] * (number > 0)
        if bool(errors) != is_racy:
            sys.exit(f"`{edited}` gives {errors} errors, so the kernel does not suit this benchmark")
        # As an editor does. It also gives the workers the pause that typing would.
        client.request("textDocument/inlayHint", {"textDocument": client.document, "range": whole})
        if number >= 0 and number % (args.edits // 5) == 0:
            print(f"memory after {number:,} edits: {memory(client.process.pid)}", flush=True)
            for _ in range(_BASELINE_RUNS):
                baselines += time_iree_opt(args.kernel)
    client.close()

    baseline = median(baselines) if baselines else None
    print(
        f"iree-opt: median {1000 * baseline:.1f} ms"
        if baseline
        else "iree-opt is missing, or rejects the file"
    )
    for is_racy, taken in times.items():
        share = f", {median(taken) / baseline:.2f} of iree-opt" if baseline else ""
        print(
            f"edit that {'adds' if is_racy else 'mends'} a race: median {1000 * median(taken):.1f} ms{share};"
            f" 95th percentile {1000 * quantiles(taken, n=20)[-1]:.1f} ms"
        )


if __name__ == "__main__":
    main()
