"""The names that the tensors of a loaded checkpoint should have."""

import torch


def named_tensors(value, name=""):
    if torch.is_tensor(value):
        yield name, value
        return
    if isinstance(value, torch.nn.Module):
        value = value.state_dict()
    if isinstance(value, dict):
        members = value.items()
    elif isinstance(value, list | tuple):
        members = enumerate(value)
    else:
        members = (
            (slot, getattr(value, slot)) for slot in getattr(value, "__slots__", ()) if hasattr(value, slot)
        )
    for key, member in members:
        yield from named_tensors(member, f"{name}.{key}" if name else str(key))
