from . import arena as arena
from . import search as search
from .engine.batch import BatchEnv as BatchEnv
from .engine.batch import Step as Step
from .engine.policy import Policy as Policy
from .engine.policy import Traits as Traits
from .engine.position import Position as Position
from .engine.scoring import breakdown as breakdown
from .engine.scoring import score as score
from .engine.view import View as View
from .engine.worlds import Worlds as Worlds
from .engine.worlds import sample_worlds as sample_worlds
from .envs.aec import env as env
from .envs.parallel import parallel_env as parallel_env
from .errors import CascadeError as CascadeError
from .game.cards import card_name as card_name
from .game.cards import parse_card as parse_card
from .game.layouts import observation_sections as observation_sections
from .game.layouts import state_sections as state_sections
from .game.rules import Rules as Rules
from .policies import Population as Population
from .policies import Spec as Spec
from .policies import from_function as from_function
from .policies import from_sb3 as from_sb3
from .policies import load_policy as load_policy
from .styles import Style as Style

__version__: str
