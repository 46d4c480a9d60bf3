"""Our network for card actions, as a policy of Stable-Baselines3."""

from typing import Any

from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from torch import Tensor, nn

from canfield_agents.players.networks.compiled import MovesNetwork
from canfield_env.constants import DECK

# The keywords that shape Stable-Baselines3's own MLP, as it leaves them if they are not given.
_OF_THE_MLP = {
    "net_arch": {"pi": [64, 64], "vf": [64, 64]},
    "activation_fn": nn.Tanh,
    "ortho_init": True,
    "features_extractor_class": FlattenExtractor,
    "share_features_extractor": True,
}


class MovesPolicy(MaskableActorCriticPolicy):
    """`MovesNetwork` as a policy for stock MaskablePPO: `MaskablePPO(MovesPolicy, env)`.

    `policy_kwargs` may hold `width`, `layers` and `hidden`, and those of the optimiser. Those that
    shape an MLP, such as `net_arch`, are refused.

    Attributes:
        network: the `MovesNetwork`.
    """

    def __init__(
        self, *arguments: Any, width: int = 16, layers: int = 2, hidden: int = 64, **keywords: Any
    ) -> None:
        self._sizes: dict[str, Any] = {"width": width, "layers": layers, "hidden": hidden}
        super().__init__(*arguments, **keywords)
        self._refuse_ignored()

    def _refuse_ignored(self) -> None:
        for name, default in _OF_THE_MLP.items():
            if getattr(self, name) != default:
                raise ValueError(
                    f"MovesPolicy is no MLP, and would ignore {name}: size it with width, layers "
                    "and hidden in policy_kwargs"
                )

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | self._sizes

    def _build(self, lr_schedule: Any) -> None:
        given: Any = self.observation_space, self.action_space
        self.network = MovesNetwork(*given, **self._sizes)
        heads: Any = _Heads(self.network), nn.Identity(), nn.Identity()
        self.mlp_extractor, self.action_net, self.value_net = heads
        settings = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **settings)


class StoredMovesPolicy(MovesPolicy):
    """The policy in a zip of release 2.0, which may hold keywords that made no difference."""

    def _refuse_ignored(self) -> None:
        pass


class _Heads(nn.Module):
    """Stands where Stable-Baselines3 expects an MLP, which is given flat observations."""

    def __init__(self, network: MovesNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, flat: Tensor) -> Any:
        return self.network(flat.reshape(flat.shape[0], DECK, -1))

    def forward_actor(self, flat: Tensor) -> Any:
        return self(flat)[0]

    def forward_critic(self, flat: Tensor) -> Any:
        return self(flat)[1]
