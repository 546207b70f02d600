from .base import UserError as UserError
from .catalog import Recipe as Recipe
