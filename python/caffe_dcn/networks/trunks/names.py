"""The trunks that `--backbone` names."""

RESNETS = ("resnet18", "resnet50", "resnet101")
ALIGNED_INCEPTION, VGG = "aligned-inception-resnet", "vgg16"
BACKBONES = (*RESNETS, ALIGNED_INCEPTION, VGG)
