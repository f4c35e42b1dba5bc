"""Network definitions, as functions that add named layers to a caffe.NetSpec."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from caffe_dcn.networks.blocks import deformable_convolution

__all__ = ["deformable_convolution"]


def __getattr__(name: str) -> object:
    """Late, so that the command line can list the trunks without loading Caffe."""
    if name != "deformable_convolution":
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    from caffe_dcn.networks.blocks import deformable_convolution

    return deformable_convolution
