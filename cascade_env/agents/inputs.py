"""`encode`: a view as the shipped networks take it, for a network of one's own."""

from cascade_env.agents.encoders import Encoding
from cascade_env.agents.features import Encoded, encode_view
from cascade_env.engine.view import View, require_view


def encode(
    view: View,
    encoder: str = "kinds",
    observation: str = "memory",
    *,
    informed: bool = False,
    face_up: bool | None = None,
) -> Encoded:
    """The inputs of the shipped networks, and what their outputs stand for, in NumPy.

    Args:
        view: One seat of B games.
        encoder: "kinds", "cards" or "raw".
        observation: "minimal", "memory", "history", "match" or "choices".
        informed: Whether to add the opponents' styles, which the view must then have.
        face_up: Whether to add their piles. The default is to do so in a face-up game.

    Returns:
        The (B, size) `features`, the (B, C) card sets of the `choices`, and which are `legal`.
    """
    require_view(view)
    face_up = view.rules.face_up if face_up is None else face_up
    return encode_view(Encoding.checked(encoder, observation, informed, face_up), view)
