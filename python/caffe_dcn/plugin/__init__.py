"""Adds our layers to a Caffe tree. Standard library only: it runs before anything is built."""
