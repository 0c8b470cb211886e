"""Step-by-step guidance for a model that is too small to run a tool loop by itself.

SmolLM2 writes a good call for one plain request, and answers well from text in front of it. It
cannot tell when it is done, and with every tool on offer it overwrites files that it should read.
So each step is put to it as one of the two things that it can do: a choice among the few tools that
fit what is left of the task, or a question with the results so far.
"""

from ferrule.providers.guided.step import first_request, guided

__all__ = ["first_request", "guided"]
