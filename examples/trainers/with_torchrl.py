"""PPO with TorchRL. Usage: python with_torchrl.py [STEPS]"""

import gymnasium
import torch
from report import report, steps_wanted
from tensordict.nn import TensorDictModule
from torch import nn
from torchrl.envs import ActionMask, GymWrapper, SerialEnv, TransformedEnv
from torchrl.modules import MaskedCategorical, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

ROWS, LENGTH, BATCH, EPOCHS = 32, 32, 256, 4
steps = steps_wanted(80_000)
torch.manual_seed(0)


def make_env() -> GymWrapper:
    # Around a vector env, GymWrapper first plays a step without masks, which "raise" would refuse.
    keywords = {
        "observation": "lookahead",
        "layout": "dict",
        "auto_draw": True,
        "on_illegal": "raise",
    }
    game = gymnasium.make("canfield_env:Canfield-v0", **keywords)
    return GymWrapper(game, categorical_action_encoding=True)


env = TransformedEnv(SerialEnv(ROWS, make_env), ActionMask())
env.set_seed(0)

logits, value = (nn.Sequential(nn.Linear(598, 128), nn.ReLU(), nn.Linear(128, n)) for n in (27, 1))
actor = ProbabilisticActor(
    TensorDictModule(logits, ["observation"], ["logits"]),
    in_keys={"logits": "logits", "mask": "action_mask"},
    distribution_class=MaskedCategorical,
    return_log_prob=True,
)
critic = ValueOperator(value)
advantage = GAE(gamma=0.999, lmbda=0.85, value_network=critic, average_gae=True)
loss = ClipPPOLoss(actor, critic, entropy_coeff=0.02)
optimiser = torch.optim.Adam(loss.parameters(), 2e-3)

state = env.reset()
for _ in range(0, steps, ROWS * LENGTH):
    with torch.no_grad():
        moves = []
        for _ in range(LENGTH):
            move, state = env.step_and_maybe_reset(actor(state))
            moves.append(move)
        rollout = torch.stack(moves, 1)
        rollout["next", "reward"] *= 0.05
        rollout = advantage(rollout).reshape(-1)
    for rows in torch.cat([torch.randperm(len(rollout)) for _ in range(EPOCHS)]).split(BATCH):
        losses = loss(rollout[rows])
        optimiser.zero_grad()
        (losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]).backward()
        optimiser.step()

report(steps, logits, "lookahead")
