"""Two functions take turns of about a millisecond, 3:1, through a callee that they share."""

import sys
import time


def spin(rounds):
    total = 0
    for number in range(rounds):  # line: loop
        total += number & 7  # line: sum
    return total


def heavy():
    return spin(30000)  # line: heavy


def light():
    return spin(10000)  # line: light


def main(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        heavy()
        light()


if __name__ == "__main__":
    main(float(sys.argv[1]))
