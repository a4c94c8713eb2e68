"""Recipes are the ways in which a model is fitted. A task names its recipe in `TaskSpec.recipe`."""

from typing import TYPE_CHECKING

from lenscast.core.registry import Registry
from lenscast.labels.task_spec import RecipeKind

if TYPE_CHECKING:
    from lenscast.training.recipes.base import Recipe

RECIPES: Registry[type["Recipe"]] = Registry(
    "recipe",
    {
        RecipeKind.LINEAR_PROBE: "lenscast.training.recipes.linear_probe:LinearProbeRecipe",
        RecipeKind.CACHED_MAPS: "lenscast.training.recipes.cached_maps:CachedMapsRecipe",
        RecipeKind.END_TO_END: "lenscast.training.recipes.end_to_end:EndToEndRecipe",
        RecipeKind.MEMORY: "lenscast.training.recipes.memory:MemoryRecipe",
    },
)
