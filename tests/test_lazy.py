import ast
import subprocess
import sys

from support import ROOT


def test_a_module_runs_at_its_first_use_even_if_threads_race_for_that():
    code = """
import sys
from concurrent.futures import ThreadPoolExecutor
from bulma_bus.mail import sending
assert "bulma_bus.mail.sending" not in sys.modules
with ThreadPoolExecutor(8) as pool:
    assert len(set(pool.map(lambda _: sending.send, range(8)))) == 1
sending.MAX_REFS = 1
print(sys.modules["bulma_bus.mail.sending"].MAX_REFS, hasattr(sys.modules["bulma_bus.mail"], "missing"))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1 False\n"


def imports_in(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("bulma_bus"):
            yield from (node.module, *(f"{node.module}.{each.name}" for each in node.names))


def test_no_import_of_ours_hides_in_a_function_and_no_two_files_import_each_other():
    paths = [path.relative_to(ROOT) for path in (ROOT / "bulma_bus").rglob("*.py")]
    trees = {".".join(path.with_suffix("").parts): ast.parse((ROOT / path).read_text()) for path in paths}
    functions = [(name, node) for name in trees for node in ast.walk(trees[name]) if isinstance(node, ast.FunctionDef)]
    assert [(name, node.name) for name, node in functions if any(imports_in(node))] == []

    imported = {name: set(imports_in(tree)) & trees.keys() for name, tree in trees.items()}
    assert [(one, other) for one in trees for other in imported[one] if one in imported[other]] == []
