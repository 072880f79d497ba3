"""transposed/ as a column-major language sees it."""

import subprocess

import torch
from safetensors.torch import save_file
from support.program import mounted

FORTRAN = """
program show
  real :: a(3, 5), b(2, 3, 4)
  integer :: unit, i, j, k
  open(newunit=unit, file='transposed/f32/a', access='stream', action='read')
  read(unit) a
  open(newunit=unit, file='transposed/f32/b', access='stream', action='read')
  read(unit) b
  print *, ((a(i, j), j = 1, 5), i = 1, 3), (((b(i, j, k), k = 1, 4), j = 1, 3), i = 1, 2)
end program
"""


def test_fortran_indexes_as_torch_does(tmp_path):
    a, b = torch.arange(15).reshape(3, 5).bfloat16(), -torch.arange(24).reshape(2, 3, 4).half()
    save_file({"a": a, "b": b}, tmp_path / "model.safetensors")
    (tmp_path / "show.f90").write_text(FORTRAN)
    subprocess.run(["gfortran", "show.f90", "-o", "show"], cwd=tmp_path, check=True)
    with mounted(tmp_path / "model.safetensors") as mount:
        printed = subprocess.check_output([tmp_path / "show"], cwd=mount.root)
    assert [float(word) for word in printed.split()] == a.flatten().tolist() + b.flatten().tolist()
