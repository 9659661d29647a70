"""Everything that a program may rely on, one promise to a line. Run it to print the lines for surface.txt."""

import importlib
import inspect
import pkgutil
import re
from functools import cached_property

import bulma_bus
from bulma_bus import Bus, BusError
from bulma_bus.commands import all_commands
from bulma_bus.commands.declare import GLOBALS
from bulma_bus.frozen import Frozen
from bulma_bus.mcp import tools
from bulma_bus.store.settings import DEFAULTS

# Their JSON is their front matter, or their columns.
OWN_JSON = {"Envelope": "body", "Job": "id kind lane status tracker pr worktree worker_id"}
RETURNED_BY_COMMANDS = ("Installed", "Scene")


def classes():
    found = {}
    for module in pkgutil.walk_packages(bulma_bus.__path__, "bulma_bus."):
        if not module.name.endswith("__main__"):
            for name, each in vars(importlib.import_module(module.name)).items():
                if inspect.isclass(each) and each.__module__ == module.name:
                    found.setdefault(name, []).append(each)
    return found


def surface():
    known, returned = classes(), set(RETURNED_BY_COMMANDS)

    def verbs(prefix, owner):
        for name, member in inspect.getmembers(owner):
            if name.startswith("_") and name not in ("__call__", "__init__" * (owner is Bus)):
                continue
            if isinstance(member, cached_property):
                yield from verbs(f"{prefix}.{name}", known[member.func.__annotations__["return"]][0])
            elif isinstance(member, property):
                yield f"property {prefix}.{name}"
            else:
                signature = inspect.signature(member)
                returned.update(re.findall(r"\w+", str(signature.return_annotation)))
                bare = [
                    each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else ...)
                    for each in signature.parameters.values()
                ]
                yield f"method {prefix}.{name}({', '.join(map(str, bare[1:]))})".replace("Ellipsis", "…")

    lines = [f"export {name}" for name in bulma_bus.__all__] + list(verbs("Bus", Bus))
    lines += [
        f"error {each.__name__} code={each.code} exit={each.exit_status}"
        for name in bulma_bus.__all__
        if issubclass(each := getattr(bulma_bus, name), BusError)
    ]
    lines += [f"global {param.flag}" for param in GLOBALS] + [f"setting {name}" for name in vars(DEFAULTS)]
    for command in all_commands():
        lines.append(
            f"command {command.name}: {' '.join(param.flag or param.usage for param in command.params)}".rstrip()
        )
        lines += [f"json key of {command.name}: {command.key}"] * (command.key != "items")
    lines += [
        f"tool {name}: {' '.join(tools.schema(command)['properties'])}" for name, command in tools.tools().items()
    ]

    seen = set()
    while returned:
        name = returned.pop()
        for record in [each for each in known.get(name, ()) if issubclass(each, Frozen) and each not in seen]:
            seen.add(record)
            keys = OWN_JSON.get(name) or " ".join(record(*record._fields).to_json())
            lines.append(f"record {name}: {keys}")
            returned.update(
                re.findall(
                    r"\w+",
                    " ".join(str(hint) for base in record.__mro__ for hint in inspect.get_annotations(base).values()),
                )
            )
    return sorted(set(lines))


if __name__ == "__main__":
    print(*surface(), sep="\n")
