"""Games as text, pictures and pages. Drawing libraries load only when something is drawn."""

from cascade_env.display.renderer import RENDER_FPS, RENDER_MODES, Rendered, Renderer

__all__ = ["RENDER_FPS", "RENDER_MODES", "Rendered", "Renderer"]
