"""What a new user waits for: `--help`, and `lipserve demo` from nothing to a certified forecast."""

import statistics
import subprocess
import sys
import time

from benchmarks.common import print_header, print_row


def seconds(*arguments: str) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - began


def main() -> None:
    python = statistics.median(seconds("-c", "") for _ in range(9))
    print_header("Command", "Seconds", "Against starting Python")
    for line, rounds in {"--help": 9, "train --help": 9, "demo": 1}.items():
        taken = statistics.median(seconds("-m", "lipclient", *line.split()) for _ in range(rounds))
        print_row([f"`lipserve {line}`", f"{taken:.2f}", f"{taken / python:.0f}"])


if __name__ == "__main__":
    main()
