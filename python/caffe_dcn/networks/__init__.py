"""Network definitions, as functions that add named layers to a caffe.NetSpec."""

from caffe_dcn.networks.blocks import deformable_convolution

__all__ = ["deformable_convolution"]
