"""The algorithms that a config can name, and the agent that it describes."""

from functools import partial

import flax.linen as nn

from experiment.config import arguments, user_code
from experiment.errors import InputError, suggestion
from experiment.rl.agents.a2c import A2CConfig
from experiment.rl.agents.base import Agent, AgentConfig
from experiment.rl.agents.dqn import DQNConfig
from experiment.rl.agents.metagenrl_config import MetaGenRLConfig
from experiment.rl.agents.ppo import PPOConfig
from experiment.rl.agents.qtable import QTableConfig
from experiment.rl.agents.reinforce import ReinforceConfig
from experiment.rl.agents.sac import SACConfig
from experiment.rl.agents.td3 import TD3Config
from experiment.rl.envs.base import Spaces
from experiment.rl.parts.networks import NetConfig

ALGOS: dict[str, type[AgentConfig]] = {
    "ppo": PPOConfig,
    "a2c": A2CConfig,
    "reinforce": ReinforceConfig,
    "dqn": DQNConfig,
    "sac": SACConfig,
    "td3": TD3Config,
    "qtable": QTableConfig,
    "metagenrl": MetaGenRLConfig,
}


def full_algo_name(name: object) -> str:
    if isinstance(name, str) and user_code.is_reference(name):
        return name
    if not isinstance(name, str) or name.lower() not in ALGOS:
        near = suggestion(str(name), ALGOS) or f" Choose from: {', '.join(ALGOS)}."
        raise InputError(f"There is no algorithm {name}.{near}")
    return name.lower()


def algo_config(name: str) -> type[AgentConfig]:
    """A user may name the config class, or a class that has it as `Config`."""
    found = ALGOS.get(name) or user_code.load(name)
    found = getattr(found, "Config", found)
    if not (isinstance(found, type) and issubclass(found, AgentConfig)):
        raise InputError(f"{name} must be a subclass of AgentConfig, or have one as its Config.")
    return found


def build(algo: AgentConfig, net: NetConfig, spaces: Spaces) -> Agent:
    if net.kind == "battle" and algo.normalise_observations:
        raise InputError("net.kind=battle reads ids, so algo.normalise_observations must be false.")
    agent = algo.build(_network(net), spaces)
    if not isinstance(agent, Agent):
        missing = [name for name in vars(Agent) if name[0] != "_" and not hasattr(agent, name)]
        raise InputError(f"The agent of {algo.name} lacks: {', '.join(missing)}.")
    return agent


def _network(config: NetConfig) -> NetConfig:
    if config.kind == "battle":
        from experiment.showdown.network import BattleNetwork

        sizes = arguments.checked(
            partial(BattleNetwork, config, 1, 1.0), config.kwargs, "net.kwargs"
        )
        if not all(isinstance(x, int) and 1 <= x <= 2**16 for x in sizes.values()):
            raise InputError("net.kwargs takes embedding and width, each from 1 to 65,536.")
        return config.with_whole(partial(BattleNetwork, **sizes))
    if not user_code.is_reference(config.kind):
        arguments.refuse_unknown(config.kwargs, [], "net.kwargs")
        return config
    module = user_code.load(config.kind)
    if not (isinstance(module, type) and issubclass(module, nn.Module)):
        raise InputError(f"{config.kind} must be a subclass of flax.linen.Module.")
    return config.with_torso(
        partial(module, **arguments.checked(module, config.kwargs, "net.kwargs"))
    )
