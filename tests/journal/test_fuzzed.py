"""What the fuzzer has found, and a short seeded run of its mutations."""

import pytest

import readers
from harness import cli, errors


def test_a_seq_past_any_float_can_be_drawn(plan, tmp_path):
    plan.observe(seq=10**400)
    assert errors(plan.root) == ["broken-sequence"]
    assert "1 error" in cli("report", plan.root, "--output", tmp_path / "page.html").out


@pytest.mark.parametrize("name", readers.NAMES)
def test_a_reader_gives_findings_or_cannot_check(tmp_path, name):
    seed, read = readers.prepare(name, tmp_path)
    inputs = {readers.mutate(seed, number, lambda data, size: data[:size], number * 7) for number in range(40)}
    inputs |= {readers.mutate(seed, number, lambda data, size: data, 1 << 20) for number in range(150)}
    assert len(inputs) > 10
    for data in inputs:
        read(data)
