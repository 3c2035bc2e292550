from .recipe import Recipe as Recipe
from .recipe import load_recipe as load_recipe
from .rollout.vec_env import SelfPlayVecEnv as SelfPlayVecEnv
from .run.exploiter import exploit as exploit
from .run.trainer import resume as resume
from .run.trainer import train as train
