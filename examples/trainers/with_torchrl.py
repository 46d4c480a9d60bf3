"""PPO with TorchRL and our network. Usage: python with_torchrl.py [STEPS]"""

import gymnasium
import torch
from report import report, steps_wanted
from tensordict.nn import TensorDictModule
from torchrl.envs import ActionMask, GymWrapper, SerialEnv, TransformedEnv
from torchrl.modules import MaskedCategorical, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

from canfield_train import MovesNetwork

ROWS, LENGTH, BATCH, EPOCHS = 32, 32, 256, 2
steps = steps_wanted(80_000)
torch.manual_seed(0)


def make_env() -> GymWrapper:
    # Around a vector env, GymWrapper first plays a step without masks, which "raise" would refuse.
    game = gymnasium.make("canfield_env:CanfieldMoves-v0", layout="dict", on_illegal="raise")
    return GymWrapper(game, categorical_action_encoding=True)


env = TransformedEnv(SerialEnv(ROWS, make_env), ActionMask())
env.set_seed(0)

game = gymnasium.make("canfield_env:CanfieldMoves-v0")
network = MovesNetwork(game.observation_space, game.action_space)
actor = ProbabilisticActor(
    TensorDictModule(network, ["observation"], ["logits", "_"]),
    in_keys={"logits": "logits", "mask": "action_mask"},
    distribution_class=MaskedCategorical,
    return_log_prob=True,
)
critic = TensorDictModule(network, ["observation"], ["_", "state_value"])
advantage = GAE(gamma=1.0, lmbda=0.8, value_network=critic, average_gae=True, deactivate_vmap=True)
loss = ClipPPOLoss(actor, critic, entropy_coeff=0.04, critic_coeff=6.0, functional=False)
optimiser = torch.optim.Adam(network.parameters(), 3e-3)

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

report(steps, lambda observations: network(observations)[0], "cards")
