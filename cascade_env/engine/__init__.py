"""The compiled game, and what a seat may know of it. Modules with an underscore hold kernels."""
