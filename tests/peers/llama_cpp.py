"""The programs of llama.cpp in the running Python's environment, and the gguf package's writer."""

import subprocess
import sys
from pathlib import Path

PROGRAMS = Path(sys.prefix) / "bin"


def run(program: str, *arguments: object, answer: bytes = b"") -> bytes:
    command = [sys.executable] if program.endswith(".py") else []
    command += [str(PROGRAMS / program), *map(str, arguments)]
    result = subprocess.run(command, input=answer, capture_output=True, check=False)
    if result.returncode:
        raise RuntimeError(f"{program}: {result.stderr.decode(errors='replace')[-2000:]}")
    return result.stdout


def quantize(source: Path, target: Path, type_name: str, *options: str, threads: int = 2) -> Path:
    run("llama-quantize", *options, source, target, type_name, threads)
    return target


def generate(model: Path, prompt: str, tokens: int) -> bytes:
    """The prompt and its likeliest continuation."""
    return run("llama-simple", "-m", model, "-n", tokens, prompt)


def finish(writer) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
