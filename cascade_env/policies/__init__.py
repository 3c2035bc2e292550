"""From a name, a path or someone's code to a policy in a seat."""

from cascade_env.engine.policy import check_rules
from cascade_env.policies.adapters import from_function, from_recurrent, from_sb3
from cascade_env.policies.population import Population
from cascade_env.policies.spec import PolicySpec, Spec, load_policy, policy_name

__all__ = [
    "PolicySpec",
    "Population",
    "Spec",
    "check_rules",
    "from_function",
    "from_recurrent",
    "from_sb3",
    "load_policy",
    "policy_name",
]
