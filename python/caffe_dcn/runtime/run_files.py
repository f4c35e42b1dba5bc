"""The names of the files in a run folder."""

MANIFEST = "run.json"
SOLVER = "solver.prototxt"
TRAIN_NET = "train.prototxt"
DEPLOY_NET = "deploy.prototxt"
INITIAL_WEIGHTS = "initial.caffemodel"
SNAPSHOT_PREFIX = "snapshots/model"
LOG = "train.log"
LOSS_CURVE = "loss.png"
PROPOSER = "proposer"
CRF = "crf.json"


def lmdb_name(split: str) -> str:
    return f"data/{split}.lmdb"
