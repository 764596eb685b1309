"""Parses, prints, compresses and searches one of Python's own modules, for ever."""
import argparse
import ast
import inspect
import json
import re
import zlib
from collections import Counter

SOURCE = inspect.getsource(argparse)

while True:
    text = ast.unparse(ast.parse(SOURCE))
    counts = Counter(re.findall(r"\w+", text))
    zlib.compress(json.dumps([json.loads(json.dumps(counts)), text], indent=1).encode())
