"""Another Caffe's solver, as a run folder needs it."""

from caffe_dcn.recipes.blueprint import make_solver
from caffe_dcn.runtime import run_files
from caffe_dcn.runtime.pycaffe import Message, caffe_pb2

_SCHEDULE = """base_lr lr_policy gamma power stepsize stepvalue max_iter iter_size momentum
momentum2 delta rms_decay weight_decay regularization_type clip_gradients
warmup_iter warmup_lr"""
_TYPES = "SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam"  # by the older solver_type


def moved_solver(theirs: Message) -> Message:
    """All of its settings, for a network that keeps its own data layers."""
    solver = caffe_pb2.SolverParameter()
    solver.CopyFrom(theirs)
    if solver.test_net or solver.test_net_param:
        for name in ("test_net", "test_net_param", "test_iter", "test_state", "test_interval"):
            solver.ClearField(name)
    has_tests = bool(solver.test_iter)
    for name in ("net", "net_param", "train_net", "train_net_param", "weights", "solver_mode"):
        solver.ClearField(name)
    setattr(solver, "net" if has_tests else "train_net", run_files.TRAIN_NET)
    solver.relative_to_solver, solver.snapshot_prefix = True, run_files.SNAPSHOT_PREFIX
    return solver


def run_solver(theirs: Message, usual_iterations: int) -> Message:
    """It takes the same steps. What theirs leaves out has Caffe's default, and not ours."""
    given = {field.name: value for field, value in theirs.ListFields()}
    schedule = {name: given[name] for name in _SCHEDULE.split() if name in given}
    kind = _TYPES[theirs.solver_type] if theirs.HasField("solver_type") else theirs.type
    if kind == "SGD":
        kind = "FineTune"
        if theirs.clip_gradients > 0:  # Caffe's limits the sum over iter_size, and ours the mean
            schedule["clip_gradients"] = theirs.clip_gradients / theirs.iter_size
    usual = {"max_iter": usual_iterations, "momentum": 0, "weight_decay": 0, "type": kind}
    return make_solver(usual | schedule, seed=max(theirs.random_seed, 0))
