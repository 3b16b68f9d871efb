"""What the screen can make of an outcome."""

from typing import Final

FALSE: Final = 0
ALSO_FALSE: Final = 1  # And so was the one before, which was believed.
ORDINARY: Final = 2
NEW_LEVEL: Final = 3
OLD_LEVEL: Final = 4  # The outcomes had left the experts, and are back.
NEW_UNIT: Final = 5
UNHEEDED: Final = 6  # A dissenter foresaw it, and was not followed.
