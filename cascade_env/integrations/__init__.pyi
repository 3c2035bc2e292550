from ..policies.torch_policy import TorchPolicy as TorchPolicy
from .opponents import with_opponents as with_opponents
from .tianshou_ppo import TianshouPPO as TianshouPPO
