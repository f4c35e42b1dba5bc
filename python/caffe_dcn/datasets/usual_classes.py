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


USUAL_CLASSES = {
    "voc": voc.CLASSES.split(),
    "coco": [BACKGROUND, *(name.replace("_", " ") for name in _COCO.split())],
    "cityscapes": list(cityscapes.CLASSES),
}
