"""Run the examples on a page of the manual, in order, as a reader would."""

import contextlib
import re
import runpy
import shlex
import shutil
import sys
import textwrap
from pathlib import Path
from unittest import mock

from ruamel.yaml import YAML

from benchmarks.__main__ import BENCHMARKS
from reachset import ActionSet
from reachset.cli.app import GATE_FAILED
from tests.docs.workflow_lines import check_make, check_snakemake
from tests.study.project import ROOT

_FENCED = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def blocks(text):
    """Each fenced block's language, its code, and the line on which the code starts."""
    for found in _FENCED.finditer(text):
        yield found[2], textwrap.dedent(found[3]), text.count("\n", 0, found.start(3)) + 1


def commands(code):
    for line in code.replace("\\\n", " ").splitlines():
        for command in line.split(" && "):
            if words := shlex.split(command, comments=True):
                yield [words[0].removeprefix(".venv/bin/"), *words[1:]]


class Reader:
    """Follows one page in the current folder, which is given a copy of what the pages name."""

    def __init__(self):
        for folder in ("examples", "data/action_sets"):
            shutil.copytree(ROOT / folder, folder)
        self.names = {"__name__": "__main__"}
        self.config = None

    def follow(self, page):
        for language, code, line in blocks(page.read_text(encoding="utf-8")):
            try:
                if language == "python":
                    exec(compile("\n" * (line - 1) + code, page, "exec"), self.names)
                elif language == "yaml":
                    self._yaml(code)
                elif language == "sh":
                    for words in commands(code):
                        self._command(words)
            except Exception as error:
                error.add_note(f"in the example at {page.name}, line {line}")
                raise

    def _yaml(self, code):
        path = Path("example.yaml")
        path.write_text(code, encoding="utf-8")
        keys = YAML(typ="safe").load(code)
        if "features" in keys:
            ActionSet.from_yaml(path)
        elif "datasets" in keys:
            self.config = keys

    def _command(self, words):
        """Commands that install, such as pip's and git's, are passed over."""
        match words:
            case ["python", "-m", "venv" | "pip" | "pytest", *_]:
                pass
            case ["python", "-m", "benchmarks", *names]:  # too slow to run
                assert set(names) <= set(BENCHMARKS), f"no such benchmark in {names}"
            case ["python", *arguments]:
                _python(arguments)
            case ["reachset", *_]:
                _python(["-m", *words])
            case ["make", *arguments]:
                check_make(arguments, self.config)
            case ["snakemake", *options]:
                check_snakemake(options, self.config)


def _python(arguments):
    """Do what `python` does with these arguments, but in this process, which has the imports."""
    with contextlib.ExitStack() as stack:
        if arguments[-2:-1] == [">"]:
            *arguments, _, target = arguments
            file = stack.enter_context(Path(target).open("w", encoding="utf-8"))
            stack.enter_context(contextlib.redirect_stdout(file))
        is_module = arguments[0] == "-m"
        stack.enter_context(mock.patch.object(sys, "argv", arguments[is_module:]))
        stack.enter_context(mock.patch.object(sys, "path", sys.path.copy()))
        try:
            (runpy.run_module if is_module else runpy.run_path)(sys.argv[0], run_name="__main__")
        except SystemExit as stop:
            # An example of the release gate may show it failing.
            fine = {None, 0} | ({GATE_FAILED} if "--fail-above" in arguments else set())
            assert stop.code in fine, f"exit code {stop.code} from {shlex.join(arguments)}"
