"""PPO with RLlib and its own action-masking module. Usage: python with_rllib.py [STEPS]"""

import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule
from report import report, steps_wanted

BATCH = 4096
steps = steps_wanted(80_000)

keywords = {"observation": "lookahead", "layout": "rllib", "auto_draw": True, "on_illegal": "raise"}
network = {"fcnet_hiddens": [128], "fcnet_activation": "relu", "vf_share_layers": False}
algorithm = (
    PPOConfig()
    # RLlib's own check of an env plays a random action, which "raise" would refuse.
    .environment("canfield_env:Canfield-v0", env_config=keywords, disable_env_checking=True)
    .env_runners(num_env_runners=0, num_envs_per_env_runner=32)
    .rl_module(rl_module_spec=RLModuleSpec(ActionMaskingTorchRLModule, model_config=network))
    .training(
        train_batch_size_per_learner=BATCH,
        minibatch_size=256,
        num_epochs=2,
        lr=1e-3,
        lambda_=0.85,
        entropy_coeff=0.02,
        vf_clip_param=1000,
    )
    .debugging(seed=0)
    .build_algo()
)
for _ in range(0, steps, BATCH):
    algorithm.train()
module = algorithm.get_module()
algorithm.stop()


def logits(observations: torch.Tensor) -> torch.Tensor:
    seen = {"observations": observations, "action_mask": torch.ones(len(observations), 27)}
    return module.forward_inference({"obs": seen})["action_dist_inputs"]


report(steps, logits, "lookahead")
