"""The class names of the public datasets, for models that come without theirs."""

from caffe_dcn.datasets import cityscapes, voc
from caffe_dcn.datasets.boxes import BACKGROUND

_COCO = """person bicycle car motorcycle airplane bus train truck boat traffic_light fire_hydrant
stop_sign parking_meter bench bird cat dog horse sheep cow elephant bear zebra giraffe backpack
umbrella handbag tie suitcase frisbee skis snowboard sports_ball kite baseball_bat baseball_glove
skateboard surfboard tennis_racket bottle wine_glass cup fork knife spoon bowl banana apple sandwich
orange broccoli carrot hot_dog pizza donut cake chair couch potted_plant bed dining_table toilet tv
laptop mouse remote keyboard cell_phone microwave oven toaster sink refrigerator book clock vase
scissors teddy_bear hair_drier toothbrush"""


def usual_classes(count: int) -> tuple[str, list[str]]:
    """How they were named, and the names."""
    known = {
        "as in VOC": voc.CLASSES.split(),
        "as in COCO": [BACKGROUND, *(name.replace("_", " ") for name in _COCO.split())],
        "as in Cityscapes": list(cityscapes.CLASSES),
        "by number": [f"class {index}" for index in range(count)],
    }
    return next(it for it in known.items() if len(it[1]) == count)
