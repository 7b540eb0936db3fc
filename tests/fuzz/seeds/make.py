"""Usage: make.py DIRECTORY

Writes each target's seeds into a folder of its own. A recipe yields the bytes of sound inputs.
"""

import sys
from pathlib import Path

import binaries
import memories
import messages
import records

RECIPES = {
    "elf": [binaries.elf, records.symbol_tables],
    "link": [messages.link],
    "pack": [records.packs],
    "perf": [records.perf],
    "result": [messages.results],
    "runtime": [records.code_files, memories.python, memories.hotspot],
    "settings": [records.settings],
    "unwind": [binaries.unwind],
}

for target, recipes in RECIPES.items():
    folder = Path(sys.argv[1], target)
    folder.mkdir(parents=True)
    for recipe in recipes:
        for number, seed in enumerate(recipe()):
            (folder / f"{recipe.__name__}-{number}").write_bytes(seed)
