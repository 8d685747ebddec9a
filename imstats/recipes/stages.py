"""The fits that lead up to a named model."""

from typing import NamedTuple

from imstats.recipes.catalogue import RECIPES, Recipe

Widths = dict[str, int | None]  # `start_model`'s filters, units and top_units
LENDING_SHARE = 0.2


class Stage(NamedTuple):
    name: str
    adaptive: bool
    widths: Widths
    share: float = 1  # of a number of steps that is given

    @property
    def recipe(self) -> Recipe:
        return RECIPES[self.name].starting(self.adaptive)


def plan_stages(name: str, adaptive: bool, init: str | None, widths: Widths) -> list[Stage]:
    """In order, each to start from the one before, and the first from the model named `init`.

    A width goes to the stage that makes that layer. The paper's models first meet uniform noise.
    """
    recipe = RECIPES[name].starting(adaptive)
    if init != name and adaptive and not recipe.ours:
        return [*plan_stages(name, False, init, widths), Stage(name, True, {})]
    if not recipe.after or init in (name, recipe.after):
        return [Stage(name, adaptive, widths)]
    lower = ("filters", "units") if recipe.keeps_units else ("filters",)
    earlier = plan_stages(recipe.after, adaptive, init, {key: widths.get(key) for key in lower})
    if not recipe.keeps_units:  # the stage only lends a start, and a rough one does as well
        earlier = [stage._replace(share=LENDING_SHARE) for stage in earlier]
    return [*earlier, Stage(name, adaptive, {k: v for k, v in widths.items() if k not in lower})]
