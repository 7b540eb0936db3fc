"""A fixed mix of ordinary work for CPython: calls, dictionaries, JSON, patterns and sorting."""

import collections
import json
import re


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def count_words(records):
    text = json.dumps(records)
    return collections.Counter(re.findall(r"\w+", text)), json.loads(text)


for _ in range(50):
    fibonacci(26)
    records = [{"id": n, "name": f"item {n * 7919 % 1000}", "tags": [n % 7]} for n in range(15000)]
    count_words(sorted(records, key=lambda record: record["name"]))
