"""What a function takes from shop.toml. It travels in the zip as settings.json."""

import msgspec

SETTINGS_FILE = "settings.json"
MODEL_FOLDER = "model"


class Settings(msgspec.Struct, frozen=True):
    origins: tuple[str, ...] = ()
