"""Every committed fixture, through a real mount, against what its format's own reader gave."""

import json

import pytest
from support.expected import assert_mount_matches
from support.program import FIXTURES, mounted, simd_levels

SUFFIX = ".expected.json"


@pytest.mark.parametrize("level", simd_levels())
@pytest.mark.parametrize("case", sorted(str(p.relative_to(FIXTURES)) for p in FIXTURES.rglob("*" + SUFFIX)))
def test_fixture_matches_its_real_reader(case, level):
    expected = json.loads((FIXTURES / case).read_text())
    checkpoint = FIXTURES / case.removesuffix(SUFFIX)
    with mounted(checkpoint, f"simd={level}", "cache=never", *expected["options"]) as mount:
        assert_mount_matches(mount, expected["tensors"])
