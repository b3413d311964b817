import msgspec


class TagSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass
