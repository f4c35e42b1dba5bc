"""What everything stands on: errors, files, images, devices, pycaffe and the kernels."""
