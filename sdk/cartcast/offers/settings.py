import msgspec


class PushSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass
