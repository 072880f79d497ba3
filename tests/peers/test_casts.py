"""Every 16-bit pattern and seeded wider ones against torch, at every SIMD level."""

import pytest
import torch
from safetensors.torch import save_file
from support.expected import assert_mount_matches, describe_torch
from support.program import mounted, simd_levels


@pytest.mark.parametrize("level", simd_levels())
def test_all_patterns(tmp_path, level):
    patterns = torch.arange(65536, dtype=torch.int32).to(torch.uint16)
    noise = torch.randint(0, 256, (1 << 22,), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    tensors = {
        str(dtype): patterns.clone().view(dtype) for dtype in (torch.float16, torch.bfloat16, torch.int16)
    }
    tensors |= {
        str(dtype): noise.clone().view(dtype)
        for dtype in (torch.float32, torch.float64, torch.int64, torch.uint64)
    }
    save_file(tensors, tmp_path / "model")
    with mounted(tmp_path / "model", f"simd={level}") as mount:
        assert_mount_matches(mount, {name: describe_torch(tensor) for name, tensor in tensors.items()})
